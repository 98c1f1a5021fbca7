// SPDX-License-Identifier: GPL-2.0

//! The options and value parsers that several subcommands share.

use std::fmt::Display;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, Args, Command};
use pageinit_memmap::{Named, Store};

use crate::failure::{Failure, Result};
use crate::units;

/// The controls that `run` and `hook` both take.
#[derive(Args, Clone, Debug)]
#[command(about = None, next_help_heading = "Controls")]
pub struct Stores {
    /// Store instructions for the stream method [default: the widest]
    #[arg(long, value_parser = named::<Store>("store"))]
    pub store: Option<Store>,
    /// Under KASAN, use stores that it cannot see
    #[arg(long)]
    pub force: bool,
    /// Flip the byte at this offset into the memmap, to see verification fail
    #[arg(long, value_name = "OFFSET", value_parser = units::size)]
    pub corrupt: Option<u64>,
}

/// An option that was given and changes nothing, and why.
pub type Idle = (&'static str, &'static str);

/// Those of `options` whose condition holds.
pub fn idle<const N: usize>(options: [(bool, &'static str, &'static str); N]) -> Vec<Idle> {
    let holding = options.into_iter().filter(|(holds, ..)| *holds);
    holding.map(|(_, option, why)| (option, why)).collect()
}

/// The values of a list option, or `default` if it was not given. Refuses a repeated value.
pub fn list<T: Clone + PartialEq + Display>(
    option: &str,
    given: &[T],
    default: &[T],
) -> Result<Vec<T>> {
    match (1..given.len()).find(|&index| given[..index].contains(&given[index])) {
        Some(index) => Err(Failure::refused(format!(
            "{option} lists {} twice",
            given[index]
        ))),
        None => Ok(if given.is_empty() { default } else { given }.to_vec()),
    }
}

/// Reads one of the module's enumerations, as the module does.
pub fn named<T: Named>(what: &'static str) -> NamedParser<T> {
    offering(what, |_| true)
}

/// The same, where only some values will do. Others parse too, so that a refusal can say why.
pub fn offering<T: Named>(what: &'static str, offered: fn(T) -> bool) -> NamedParser<T> {
    let offered = T::ALL.iter().copied().filter(|&value| offered(value));
    NamedParser(what, offered.collect())
}

/// See [`named`].
#[derive(Clone)]
pub struct NamedParser<T>(&'static str, Vec<T>);

impl<T: Named + Send + Sync> TypedValueParser for NamedParser<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        let what = self.0;
        let names = Vec::from_iter(self.1.iter().map(|value| value.name())).join(", ");
        let unknown = move |text: &str| format!("unknown {what} '{text}'; use one of {names}");
        let parse = move |text: String| T::parse(what, text.trim()).map_err(|_| unknown(&text));
        StringValueParser::new()
            .try_map(parse)
            .parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(
            self.1.iter().map(|value| PossibleValue::new(value.name())),
        ))
    }
}
