// SPDX-License-Identifier: GPL-2.0

//! The command-line options that describe a guest.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use pageinit_memmap::option::size;

use crate::Arch;

/// How QEMU runs the guest's instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Accel {
    /// kvm where a guest really boots under it, else tcg
    #[default]
    Auto,
    /// Hardware virtualization: real time
    Kvm,
    /// Emulation: shows that it works, but is not hardware time
    Tcg,
    /// Emulation in which a nanosecond is one instruction
    Icount,
}

/// A file or directory of the host, and where the guest sees its copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileCopy {
    /// The path on the host.
    pub host: PathBuf,
    /// The path in the guest.
    pub guest: PathBuf,
}

// A doc comment here would become the help of each subcommand that flattens this.
#[allow(missing_docs)]
#[derive(Args, Clone, Debug, Default)]
#[group(id = "guest")]
#[command(next_help_heading = "Guest")]
pub struct Options {
    /// How the guest runs, which decides the clock
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub accel: Accel,
    /// The guest's architecture [default: the kernel's, or this machine's]
    #[arg(long, value_enum, ignore_case = true)]
    pub arch: Option<Arch>,
    /// stock, stock:VERSION, debug, debug:VERSION, or a built kernel tree; several, to compare them
    #[arg(long, value_name = "KERNEL")]
    pub kernel: Vec<String>,
    /// The guest's CPUs [default: what the job needs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=255))]
    pub cpus: Option<u32>,
    /// The guest's RAM [default: what the job needs]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// NUMA nodes to divide the CPUs and the RAM among
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    pub numa: Option<u32>,
    /// More kernel arguments
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub append: Vec<String>,
    /// Add one word to the end of QEMU's command line; repeatable
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub qemu_arg: Vec<String>,
    /// Stop each guest after this long: seconds, or a number with s, m or h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Print QEMU's command line instead of running it
    #[arg(long)]
    pub dry_run: bool,
    /// Add an empty NVDIMM with a label area; repeatable
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub pmem: Vec<u64>,
    /// Add an NVDIMM on an existing file, whose last 2 MiB are the labels; repeatable
    #[arg(long, value_name = "PATH")]
    pub pmem_file: Vec<PathBuf>,
    /// Add a virtio-pmem device on an existing file, such as an EROFS image; repeatable
    #[arg(long, value_name = "FILE")]
    pub virtio_pmem: Vec<PathBuf>,
    /// Let the guest's writes reach the files of --pmem-file and --virtio-pmem
    #[arg(long)]
    pub overwrite: bool,
    /// Copy a file or directory into the guest, by default to /NAME; repeatable
    #[arg(long, value_name = "HOST[:GUEST]", value_parser = copy)]
    pub copy: Vec<FileCopy>,
    /// Parameters for the module, such as hook=auto
    #[arg(long, value_name = "ARGS")]
    pub module_args: Vec<String>,
    /// Put the module at /pageinit.ko, but do not load it
    #[arg(long, conflicts_with = "module_args")]
    pub no_load: bool,
    /// Neither build nor load the module
    #[arg(long, conflicts_with_all = ["module_args", "no_load"])]
    pub no_module: bool,
    /// Append the guest's console to this file
    #[arg(long, value_name = "FILE")]
    pub console: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration, String> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = match &*text.trim()[number.len()..].to_lowercase() {
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        _ => 0.0,
    };
    let seconds = number.trim_end().parse::<f64>().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds * unit).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a time above zero, such as 90, 90s, 10m or 1h".into())
}

fn copy(text: &str) -> Result<FileCopy, String> {
    let (host, guest) = match text.rsplit_once(':') {
        Some((host, guest)) if !std::path::Path::new(text).exists() => (host, guest),
        _ => (text, "/"),
    };
    let host = PathBuf::from(host);
    let mut path = PathBuf::from("/").join(guest);
    if guest.ends_with('/') || guest.is_empty() {
        path.push(host.file_name().ok_or("name the copy, as HOST:GUEST")?);
    }
    Ok(FileCopy { host, guest: path })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_units_and_are_positive() {
        assert_eq!(duration("90"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("1.5m"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("5min"), Ok(Duration::from_secs(300)));
        for bad in ["0", "5ms", "-1", "", "nan", "1e99", "5d"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_copy_keeps_its_name_unless_given_one() {
        let guest = |text| copy(text).unwrap().guest;
        assert_eq!(guest("a/b"), PathBuf::from("/b"));
        assert_eq!(guest("a/b:/usr/bin/"), PathBuf::from("/usr/bin/b"));
        assert_eq!(guest("a/b:c"), PathBuf::from("/c"));
        assert!(copy("..").is_err());
    }
}
