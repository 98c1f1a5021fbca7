// SPDX-License-Identifier: GPL-2.0

//! `pageinit bench`.

use clap::Args;
use pageinit_memmap::request::NamespaceRequest;
use pageinit_memmap::round::{Before, Cache};
use pageinit_memmap::{Geometry, Map, Method, Mode, Named, Sharing};

use super::common::{list, named, shape, Stores, SAMPLE_BOOTS};
use super::{Comparing, Output, Place};
use crate::drive::Experiment;
use crate::failure::{Failure, Result};
use crate::job::{self, Job, Shape};
use crate::units;

#[derive(Args, Debug)]
#[command(next_help_heading = "Geometry")]
pub struct Bench {
    /// Which descriptors to write
    #[arg(long, default_value = "fsdax", value_parser = named::<Mode>("mode"))]
    mode: Mode,
    /// The memory that they describe [default: 16G; hugetlb: 64G]
    #[arg(long, value_parser = units::size)]
    size: Option<u64>,
    /// The size of a compound page: 4K, 2M or 1G [default: one page; hugetlb: 1G]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    align: Option<u64>,
    /// Where the descriptors are kept: in RAM, or in the range itself
    #[arg(long, default_value = "mem", value_parser = named::<Map>("map"))]
    map: Map,
    /// How far compound pages share their vmemmap; shared is experimental
    #[arg(long, default_value = "kernel", value_parser = named::<Sharing>("layout"))]
    layout: Sharing,
    /// The physical start. With --map dev it needs --overwrite; guests bring their own
    #[arg(long, value_name = "ADDRESS", value_parser = units::size)]
    base: Option<u64>,

    /// The methods [default: kernel to stream; kernel alone to compare two kernels]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = named::<Method>("method"))]
    #[arg(help_heading = "Measuring")]
    method: Vec<Method>,
    /// The thread counts to sweep [default: 1; auto chooses]
    #[arg(long, value_name = "N,M", value_delimiter = ',', value_parser = units::threads)]
    #[arg(help_heading = "Measuring")]
    threads: Vec<u64>,
    /// The samples of each method in each boot
    #[arg(long, value_name = "N", default_value = "10", value_parser = units::rounds)]
    #[arg(help_heading = "Measuring")]
    rounds: u64,

    /// What the descriptors hold when a round starts [default: poison]
    #[arg(long, value_parser = named::<Before>("before"), help_heading = "Controls")]
    before: Option<Before>,
    /// Flush the descriptors from the caches, or read them in, before each round
    #[arg(long, value_parser = named::<Cache>("cache"), help_heading = "Controls")]
    cache: Option<Cache>,
    /// Have another CPU check the last descriptors as soon as the fill ends
    #[arg(long, help_heading = "Controls")]
    reader: bool,
    #[command(flatten)]
    stores: Stores,

    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    comparing: Comparing,
    #[command(flatten)]
    place: Place,
}

impl Bench {
    pub fn experiment(&self) -> Result<Experiment<'_>> {
        let mut methods = self.methods()?;
        let boot_path = self.mode == Mode::Hugetlb && methods.contains(&Method::Kernel);
        if boot_path && self.place.here {
            return Err(Failure::refused(
                "the kernel initializes gigantic pages only at boot, so --method kernel cannot \
                 be measured --here",
            ));
        }
        methods.retain(|method| !(boot_path && *method == Method::Kernel));

        let job = Job::Bench(job::Bench {
            shape: self.shape()?,
            boot_path,
            methods: methods.iter().map(Method::to_string).collect(),
            threads: list("--threads", &self.threads, &[])?,
            rounds: self.rounds,
            controls: self.stores.with(&[
                (
                    "before",
                    self.before
                        .filter(|before| *before != Before::Poison)
                        .map(Named::name),
                ),
                ("cache", self.cache.map(Named::name)),
                ("reader", self.reader.then_some("yes")),
            ]),
        });
        let boots = if boot_path {
            self.place.boots.unwrap_or(SAMPLE_BOOTS)
        } else {
            self.place.boots()
        };
        Ok(Experiment {
            jobs: vec![job; boots as usize],
            place: &self.place,
            output: &self.output,
            comparing: &self.comparing,
        })
    }

    fn methods(&self) -> Result<Vec<Method>> {
        let mut default = Method::DEFAULT.to_vec();
        default.retain(|method| match method {
            Method::Kernel => self.mode.is_device(),
            _ => !(self.mode.is_device() && self.place.compares()),
        });
        let methods = list("--method", &self.method, &default)?;
        if self.mode == Mode::Ordinary && methods.contains(&Method::Kernel) {
            return Err(Failure::refused(
                "the kernel's routine for ordinary pages is gone after boot; slow is the baseline",
            ));
        }
        if self.place.compares() && !self.mode.is_device() && methods != [Method::Kernel] {
            return Err(Failure::refused(format!(
                "with --mode {} the module's own methods run the same code on both kernels, so \
                 they cannot compare them; --mode hugetlb --method kernel measures the boot path",
                self.mode
            )));
        }
        Ok(methods)
    }

    fn shape(&self) -> Result<Shape> {
        let page_size = self.place.page_size(self.align);
        let geometry = Geometry {
            mode: self.mode,
            size: self.size.unwrap_or(self.mode.default_size()),
            align: self.align.unwrap_or(self.mode.default_align(page_size)),
            map: self.map,
            layout: self.layout,
        };
        geometry.check(page_size)?;
        let overwrite = self.place.guest.overwrite && self.base.is_some();
        let shape = Shape {
            base: self.base,
            overwrite,
            ..shape(&geometry, self.align.is_some())
        };
        if self.map == Map::Dev && !overwrite && (self.place.here || self.base.is_some()) {
            return Err(Failure::refused(
                "--map dev keeps the descriptors in real memory and destroys what that holds: \
                 name it with --base, and allow it with --overwrite",
            ));
        }
        if self.base.is_some() {
            NamespaceRequest::parse(shape.request().as_bytes(), page_size)?;
        }
        Ok(shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bench(line: &str) -> (job::Bench, usize) {
        let jobs = crate::cli::tests::jobs(line).unwrap();
        let Job::Bench(job) = &jobs[0] else {
            panic!("{jobs:?}")
        };
        (job.clone(), jobs.len())
    }

    #[test]
    fn the_defaults_are_the_modules() {
        let (job, boots) = bench("bench");
        assert_eq!(
            job.shape.request(),
            "mode=fsdax size=17179869184 map=mem layout=kernel"
        );
        assert_eq!((job.methods.len(), job.rounds, boots), (6, 10, 1));
        assert!(job.controls.is_empty() && job.threads.is_empty());
    }

    #[test]
    fn two_kernels_are_compared_on_their_own_routine() {
        let (job, boots) = bench("bench --kernel a --kernel b");
        assert_eq!((job.methods, boots), (vec!["kernel".to_owned()], 5));
    }

    #[test]
    fn hugetlb_has_the_kernel_only_by_name_and_then_over_boots() {
        let (job, boots) = bench("bench --mode HugeTLB");
        assert_eq!(
            (job.boot_path, job.methods[0].as_str(), boots),
            (false, "slow", 1)
        );
        assert_eq!(
            (job.shape.size, job.shape.align),
            (64 * units::GIB, Some(units::GIB))
        );
        let (job, boots) = bench("bench --mode hugetlb --method kernel");
        assert_eq!((job.boot_path, job.methods.len(), boots), (true, 0, 5));
    }
}
