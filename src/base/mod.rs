// SPDX-License-Identifier: GPL-2.0

//! The two types that the code without the kernel crate needs. User space has its own.

mod atomic_word;
mod message;

pub(crate) use {atomic_word::AtomicWord, message::Message};
