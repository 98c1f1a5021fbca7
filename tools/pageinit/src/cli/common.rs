// SPDX-License-Identifier: GPL-2.0

//! The options and value parsers that several subcommands share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, Args, Command};
use pageinit_guest::Arch;
use pageinit_memmap::{Geometry, Named, Store};

use crate::failure::{Failure, Result};
use crate::job::Shape;
use crate::units;

/// The guest's options, except `--overwrite`, which also guards `--base`.
const GUEST_ONLY: [&str; 18] = [
    "accel",
    "arch",
    "kernel",
    "cpus",
    "memory",
    "numa",
    "append",
    "timeout",
    "dry_run",
    "pmem",
    "pmem_file",
    "virtio_pmem",
    "qemu_arg",
    "copy",
    "module_args",
    "no_load",
    "no_module",
    "console",
];

/// The boots of each kernel where a boot gives one sample. Fewer than four show no difference.
pub const SAMPLE_BOOTS: u64 = 5;

/// Where to measure.
#[derive(Args, Debug)]
#[command(about = None, next_help_heading = "Guest")]
pub struct Place {
    /// Use the running kernel, and boot no guest
    #[arg(long, conflicts_with_all = GUEST_ONLY)]
    pub here: bool,
    /// Repeat in this many fresh guests [default: 1; 5 to compare two kernels]
    #[arg(long, value_name = "N", value_parser = units::boots, conflicts_with = "here")]
    pub boots: Option<u64>,
    #[command(flatten)]
    pub guest: pageinit_guest::Options,
}

impl Place {
    /// Whether two kernels are to be compared.
    pub fn compares(&self) -> bool {
        self.guest.kernel.len() > 1
    }

    /// How often each kernel boots.
    pub fn boots(&self) -> u64 {
        self.boots
            .unwrap_or(if self.compares() { SAMPLE_BOOTS } else { 1 })
    }

    /// The page size to check a geometry against before there is a kernel to ask.
    pub fn page_size(&self, align: Option<u64>) -> u64 {
        let may_be_arm64 =
            self.guest.arch.unwrap_or(Arch::HOST) == Arch::Arm64 || !self.guest.kernel.is_empty();
        match align {
            _ if self.here => crate::system::page_size(),
            Some(page @ (0x4000 | 0x1_0000)) if may_be_arm64 => page,
            _ => 0x1000,
        }
    }

    /// Refuses a `--device` that will not exist.
    pub fn check_device(&self, device: Option<&str>) -> Result<()> {
        if device.is_some()
            && !self.here
            && self.guest.pmem_file.is_empty()
            && self.guest.virtio_pmem.is_empty()
        {
            return Err(Failure::refused(
                "--device names an existing namespace, so it needs --here, --pmem-file or --virtio-pmem",
            ));
        }
        Ok(())
    }
}

/// What becomes of the results.
#[derive(Args, Debug)]
#[command(about = None, next_help_heading = "Results")]
pub struct Output {
    /// Print the result document, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
    /// Save the result document
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// How kernels are told apart and judged.
#[derive(Args, Debug)]
#[command(about = None, next_help_heading = "Results")]
pub struct Comparing {
    /// The kernel's name in the results; once for each --kernel
    #[arg(long, value_name = "NAME")]
    pub label: Vec<String>,
    /// With two kernels, exit with 3 if the second is slower by more than this
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    pub fail_above: Option<f64>,
}

/// The controls that `run` and `hook` both take.
#[derive(Args, Debug)]
#[command(about = None, next_help_heading = "Controls")]
pub struct Stores {
    /// The stores of stream [default: the widest]
    #[arg(long, value_parser = named::<Store>("store"))]
    store: Option<Store>,
    /// Under KASAN, use stores that it cannot see
    #[arg(long)]
    force: bool,
    /// Flip the byte at this offset into the descriptors, to see verification fail
    #[arg(long, value_name = "OFFSET", value_parser = units::size)]
    corrupt: Option<u64>,
}

impl Stores {
    /// These controls and `more`, as the keys of a request. Those not given are left out.
    pub fn with(&self, more: &[(&str, Option<&str>)]) -> BTreeMap<String, String> {
        let corrupt = self.corrupt.map(|offset| offset.to_string());
        let own = [
            ("store", self.store.map(Named::name)),
            ("force", self.force.then_some("yes")),
            ("corrupt", corrupt.as_deref()),
        ];
        let given =
            |(key, value): &(&str, Option<&str>)| Some((key.to_string(), (*value)?.to_owned()));
        own.iter().chain(more).filter_map(given).collect()
    }
}

/// The shape of `geometry`, with "one page" left for the measured kernel to decide.
pub fn shape(geometry: &Geometry, align_given: bool) -> Shape {
    Shape {
        mode: geometry.mode.to_string(),
        size: geometry.size,
        align: (align_given || geometry.align >= 2 * units::MIB).then_some(geometry.align),
        map: geometry.map.to_string(),
        layout: geometry.layout.to_string(),
        base: None,
        overwrite: false,
    }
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
pub fn named<T>(what: &'static str) -> NamedParser<T> {
    NamedParser(what, PhantomData)
}

/// See [`named`].
#[derive(Clone)]
pub struct NamedParser<T>(&'static str, PhantomData<T>);

impl<T: Named + Send + Sync> TypedValueParser for NamedParser<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        let what = self.0;
        let parse = move |text: String| T::parse(what, text.trim()).map_err(Box::new);
        StringValueParser::new()
            .try_map(parse)
            .parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(
            T::ALL.iter().map(|value| PossibleValue::new(value.name())),
        ))
    }
}
