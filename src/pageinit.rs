// SPDX-License-Identifier: GPL-2.0

//! Measures and speeds up the initialization of `struct page`.
//!
//! A request goes one way: text, checked geometry, mapped namespace, fill,
//! verification, samples. `docs/debugfs.md` has the interface.

mod atomic_word;
mod auto_cache;
mod bench;
mod files;
mod footprint;
mod hook;
mod info;
mod lazy;
// User space builds this source as a library, and uses a little more of it.
#[allow(dead_code, unreachable_pub, unused_imports)]
mod memmap;
mod message;
mod namespace;
mod pin;
mod policy;
mod requests;
mod samples;
mod state;
mod sys;

use atomic_word::AtomicWord;
use kernel::prelude::*;
use message::Message;
use state::State;
use sys::{
    compat::{self, parameter},
    debugfs::Directory,
    machine,
};

module! {
    type: PageInit,
    name: "pageinit",
    authors: ["The pageinit contributors"],
    description: "Measures and speeds up struct page initialization",
    license: "GPL",
    params: {
        hook: u32 {
            default: 0,
            description: "0: off, 1: method=auto, 2: observe, 3: method=stream, 4: method=lazy, 5: the same with overcommit=yes",
        },
        hook_threads: u32 {
            default: 0,
            description: "The most threads for one bind; 0 leaves it to the method",
        },
        bare_metal: u32 {
            default: 0,
            description: "1 applies the bare-metal rules in a guest too",
        },
        untried: u32 {
            default: 0,
            description: "1 applies the rules for an untested series of Linux on any kernel",
        },
    },
}

struct PageInit {
    _directory: Directory<State>,
}

impl kernel::Module for PageInit {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let forced = parameter(module_parameters::bare_metal.value()) != 0;
        let is_tried = compat::is_tried() && parameter(module_parameters::untried.value()) == 0;
        let request = hook::Hook::request_at_load(
            parameter(module_parameters::hook.value()),
            parameter(module_parameters::hook_threads.value()),
        )?;
        let state = State::new(forced || !machine::in_guest(), is_tried)?;
        // Nothing may fail from here on: neither an open file nor a lazy range can hold
        // a module whose load fails.
        let directory = Directory::new(c"pageinit", state.clone())?;
        state.hook.arm_at_load(request);
        Ok(Self {
            _directory: directory,
        })
    }
}
