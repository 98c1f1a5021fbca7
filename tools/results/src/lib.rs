// SPDX-License-Identifier: GPL-2.0

//! pageinit's saved results: the document, its reports, and the comparison of two.
//!
//! Data goes one way. A [`Document`] is pooled into series of cases; a report or a
//! [`Comparison`] turns those into a page of plain text, tables and charts; and each
//! [`Format`] writes that page with its own escaping.

mod change;
mod clock;
mod compare;
mod document;
mod environment;
mod file;
mod join;
mod key;
mod lenient;
mod measure;
mod method;
mod output;
mod page;
mod quantity;
mod record;
mod report;
mod series;
pub mod statistics;
mod view;
mod word;

pub use clock::{Clock, Unit};
pub use compare::{compare, compare_kernels, compare_labels, Comparison};
pub use document::{Document, Environment, Row, Run, Verify, FORMAT};
pub use file::{check_writable, load, parse, save, write_atomic};
pub use measure::Measure;
pub use method::RowMethod;
pub use output::{draw_curves, Curve, Format};
pub use record::Record;
pub use report::render;
pub use word::Word;

/// The note of each `rebind` on `icount`, which [`Format::Brief`] leaves out.
pub const SLEEP_NOTE: &str =
    "Where a bind or an unbind sleeps, each nanosecond counts as an instruction.";

/// The reason of the kernel's own rows in a `rebind`, which it also leaves out.
pub const OWN_REFERENCE: &str = "not verified, since it is the reference";
