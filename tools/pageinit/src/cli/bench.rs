// SPDX-License-Identifier: GPL-2.0

//! `pageinit bench`.

use std::path::PathBuf;

use clap::{ArgAction, Args};
use pageinit_memmap::request::{NamespaceRequest, RunRequest};
use pageinit_memmap::round::{Before, Cache};
use pageinit_memmap::text::List;
use pageinit_memmap::{Geometry, Map, Method, Mode, Sharing};

use super::values::{idle, list, named, offering, Idle, Stores};
use crate::failure::{Failure, Result};
use crate::job::{Job, SAMPLE_BOOTS};
use crate::measure::workload::{Bench, Workload};
use crate::system::environment;
use crate::units;

#[derive(Args, Debug)]
#[command(next_help_heading = "Geometry")]
pub struct BenchArgs {
    /// The kind of memory whose struct pages are written
    #[arg(long, default_value = "fsdax", value_parser = named::<Mode>("mode"))]
    mode: Mode,
    /// Namespace sizes [default: 16G; hugetlb: 64G]
    #[arg(long, value_name = "A,B", value_delimiter = ',', action = ArgAction::Set)]
    #[arg(value_parser = units::size)]
    size: Vec<u64>,
    /// The size of a compound page: 4K, 2M or 1G [default: one page; hugetlb: 1G]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    align: Option<u64>,
    /// Where the struct pages are kept: in RAM, or in the range itself
    #[arg(long, default_value = "mem", value_parser = named::<Map>("map"))]
    map: Map,
    /// How far compound pages share their vmemmap; shared is experimental
    #[arg(long, default_value = "kernel", value_parser = named::<Sharing>("layout"))]
    layout: Sharing,
    /// The physical start. With --map dev it needs --overwrite; guests bring their own
    #[arg(long, value_name = "ADDRESS", value_parser = units::size)]
    base: Option<u64>,

    /// The methods [default: kernel,slow,template,template-flushcache,template-nt,stream; kernel
    /// alone to compare kernels]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = offering("method", |it: Method| it != Method::Lazy))]
    #[arg(help_heading = "Measuring")]
    method: Vec<Method>,
    /// Add the method custom: a C file that defines pageinit_copy(), as examples/prefetch.c does
    #[arg(long, value_name = "FILE.c", value_parser = c_file, conflicts_with_all = ["here", "no_module"])]
    #[arg(help_heading = "Measuring")]
    custom: Option<PathBuf>,
    /// The thread counts to sweep [default: 1; auto chooses]
    #[arg(long, value_name = "N,M", value_delimiter = ',', value_parser = units::threads)]
    #[arg(help_heading = "Measuring")]
    threads: Vec<u32>,
    /// The samples of each method in each boot [default: 10]
    #[arg(long, value_name = "N", value_parser = units::rounds)]
    #[arg(help_heading = "Measuring")]
    rounds: Option<u32>,

    /// What the memmap holds when a round starts [default: poison]
    #[arg(long, value_parser = named::<Before>("before"), help_heading = "Controls")]
    before: Option<Before>,
    /// Flush the memmap from the caches, or read it in, before each round
    #[arg(long, value_parser = named::<Cache>("cache"), help_heading = "Controls")]
    cache: Option<Cache>,
    /// Have another CPU check the last struct pages as soon as the fill ends
    #[arg(long, help_heading = "Controls")]
    reader: bool,
    #[command(flatten)]
    stores: Stores,

    #[command(flatten)]
    pub job: Job,
}

/// A guest gets the same arguments, but only the module that was built from the file.
fn c_file(path: &str) -> std::io::Result<PathBuf> {
    if !environment::own_guest() {
        std::fs::read(path)?;
    }
    Ok(path.into())
}

impl BenchArgs {
    pub fn workloads(&self) -> Result<Vec<Workload>> {
        let mut methods = self.methods()?;
        let boot_path = self.mode == Mode::Hugetlb && methods.contains(&Method::Kernel);
        if boot_path && self.job.here {
            return Err(Failure::refused(
                "the kernel initializes gigantic pages only at boot, so --method kernel cannot \
                 be measured --here",
            ));
        }
        methods.retain(|method| !(boot_path && *method == Method::Kernel));

        let threads = list("--threads", &self.threads, &[])?;
        if threads.len() > List::<u32>::CAPACITY {
            return Err(Failure::refused("--threads lists more than 16 values"));
        }
        let work = |size| {
            Ok(Workload::Bench(Bench {
                geometry: self.geometry(size)?,
                base: self.base,
                boot_path,
                custom: self.custom.clone(),
                run: RunRequest {
                    methods: List::new(&methods),
                    rounds: self.rounds.unwrap_or(10),
                    threads: List::new(&threads),
                    store: self.stores.store,
                    before: self.before.unwrap_or(Before::Poison),
                    cache: self.cache,
                    reader: self.reader,
                    force: self.stores.force,
                    corrupt: self.stores.corrupt,
                    stray: None,
                },
            }))
        };
        let sizes = list("--size", &self.size, &[self.mode.default_size()])?;
        let default = boot_path.then_some(SAMPLE_BOOTS);
        let boots = self.job.boots.or(default).unwrap_or(self.job.boots());
        sizes.repeat(boots as usize).into_iter().map(work).collect()
    }

    pub fn idle_options(&self) -> Result<Vec<Idle>> {
        const AT_BOOT: &str = "the kernel initializes gigantic pages once, at boot";
        let methods = self.methods()?;
        let only_kernel = methods == [Method::Kernel];
        let only_boot = only_kernel && self.mode == Mode::Hugetlb;
        let only_floors = methods.iter().all(|it| it.floor().is_some());
        let is_unverified = only_boot || only_floors || self.before == Some(Before::Untouched);
        let Stores {
            store,
            force,
            corrupt,
        } = self.stores;
        Ok(idle([
            (
                only_kernel && !self.threads.is_empty(),
                "--threads",
                "kernel uses one thread",
            ),
            (
                store.is_some() && !methods.contains(&Method::Stream),
                "--store",
                "it is for stream",
            ),
            (
                only_kernel && force,
                "--force",
                "it is for the module's methods",
            ),
            (
                is_unverified && corrupt.is_some(),
                "--corrupt",
                "nothing is verified",
            ),
            (only_boot && self.rounds.is_some(), "--rounds", AT_BOOT),
            (only_boot && self.before.is_some(), "--before", AT_BOOT),
            (only_boot && self.cache.is_some(), "--cache", AT_BOOT),
            (only_boot && self.base.is_some(), "--base", AT_BOOT),
            (only_boot && self.reader, "--reader", AT_BOOT),
        ]))
    }

    fn methods(&self) -> Result<Vec<Method>> {
        let mut default = Method::DEFAULT.to_vec();
        default.retain(|method| match method {
            Method::Kernel => self.mode.is_device(),
            _ => !(self.mode.is_device() && self.job.compares()),
        });
        let mut methods = list("--method", &self.method, &default)?;
        match (methods.contains(&Method::Custom), &self.custom) {
            (false, Some(_)) => methods.push(Method::Custom),
            (true, None) if !self.job.here => {
                return Err(Failure::refused("method custom needs --custom FILE.c"))
            }
            _ => {}
        }
        if methods.contains(&Method::Lazy) {
            return Err(Failure::refused(
                "lazy needs a real bind; use pageinit rebind --method lazy",
            ));
        }
        if self.mode == Mode::Ordinary && methods.contains(&Method::Kernel) {
            return Err(Failure::refused(
                "the kernel's routine for ordinary pages is gone after boot; slow is the baseline",
            ));
        }
        if self.job.compares() && !self.mode.is_device() && methods != [Method::Kernel] {
            return Err(Failure::refused(format!(
                "with --mode {} the module's own methods run the same code on both kernels, so \
                 they cannot compare them; --mode hugetlb --method kernel measures the boot path",
                self.mode
            )));
        }
        Ok(methods)
    }

    fn geometry(&self, size: u64) -> Result<Geometry> {
        let page_size = self.job.page_size(self.align);
        let geometry = Geometry {
            mode: self.mode,
            size,
            align: self.align.unwrap_or(self.mode.default_align(page_size)),
            map: self.map,
            layout: self.layout,
        };
        geometry.check(page_size)?;
        let overwrite = self.job.guest.overwrite && self.base.is_some();
        if self.map == Map::Dev && !overwrite && (self.job.here || self.base.is_some()) {
            return Err(Failure::refused(
                "--map dev keeps the memmap in real memory and destroys what that holds: \
                 name it with --base, and allow it with --overwrite",
            ));
        }
        if self.base.is_some() {
            let (base, guard) = (self.base, None);
            let request = NamespaceRequest {
                geometry,
                base,
                guard,
            }
            .to_string();
            NamespaceRequest::parse(request.as_bytes(), page_size)?;
        }
        Ok(geometry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The namespace and the run that a command line asks for, with the boot path, and its boots.
    fn bench(line: &str) -> (String, bool, usize) {
        let all = crate::cli::tests::workloads(line).unwrap();
        let Workload::Bench(work) = &all[0] else {
            panic!("{all:?}")
        };
        (
            format!("{} {}", work.geometry, work.run),
            work.boot_path,
            all.len(),
        )
    }

    #[test]
    fn the_defaults_are_the_modules() {
        let requests = "mode=fsdax size=17179869184 align=4096 map=mem layout=kernel rounds=10 \
            method=kernel,slow,template,template-flushcache,template-nt,stream";
        assert_eq!(bench("bench"), (requests.into(), false, 1));
    }

    #[test]
    fn two_kernels_are_compared_on_their_own_routine() {
        let (requests, _, boots) = bench("bench --kernel a --kernel b");
        assert!(requests.ends_with("method=kernel") && boots == 5);
    }

    #[test]
    fn hugetlb_has_the_kernel_only_by_name_and_then_over_boots() {
        let (requests, boot_path, boots) = bench("bench --mode HugeTLB");
        assert!(requests.contains("size=68719476736 align=1073741824"));
        assert!(requests.contains("method=slow,") && !boot_path && boots == 1);
        let (requests, boot_path, boots) = bench("bench --mode hugetlb --method kernel");
        assert!(!requests.contains("method") && boot_path && boots == 5);
    }
}
