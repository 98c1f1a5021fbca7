// SPDX-License-Identifier: GPL-2.0

//! `pageinit pin`.

use clap::{Args, ValueEnum};
use pageinit_memmap::geometry::huge_page;
use pageinit_memmap::request::{PinMethod, MAX_PIN};
use pageinit_memmap::{Geometry, Map, Mode, Named, Sharing};

use super::values::{idle, list, named, Idle};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::measure::workload::{Pin, Subject, Target, Workload};
use crate::units::{self, Size, GIB};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Backing {
    Devdax,
    #[value(alias = "hugetlbfs")]
    Hugetlb,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Geometry")]
pub struct PinArgs {
    /// What to pin [default: both; with --here, --device or else hugetlb]
    #[arg(long, value_name = "A,B", value_delimiter = ',', ignore_case = true)]
    mode: Vec<Backing>,
    /// How much to pin
    #[arg(long, default_value = "1G", value_parser = units::size)]
    size: u64,
    /// The page sizes [default: those of 4K,2M,1G that fit]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = units::size)]
    align: Vec<u64>,
    /// Where device-dax keeps its struct pages: in RAM, or in the namespace
    #[arg(long, default_value = "mem", value_parser = named::<Map>("map"))]
    map: Map,
    /// Use this existing device-dax namespace as it is: namespaceX.Y or daxX.Y
    #[arg(long, value_name = "NAME", conflicts_with_all = ["align", "map"])]
    device: Option<String>,

    /// The module's ways to pin [default: both, unless --rdma is given]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = named::<PinMethod>("method"))]
    #[arg(help_heading = "Measuring")]
    method: Vec<PinMethod>,
    /// Time memory registration and release through libibverbs, on soft-RoCE in a guest
    #[arg(long, help_heading = "Measuring")]
    rdma: bool,
    /// The samples of each method in each boot
    #[arg(long, value_name = "N", default_value = "10", value_parser = units::rounds)]
    #[arg(help_heading = "Measuring")]
    rounds: u32,

    #[command(flatten)]
    pub job: Job,
}

impl PinArgs {
    pub fn workloads(&self) -> Result<Vec<Workload>> {
        self.job.check_device(self.device.as_deref())?;
        if self.size > MAX_PIN {
            let most = Size(MAX_PIN);
            return Err(Failure::refused(format!("at most {most} can be pinned")));
        }
        let default = if self.rdma { &[] } else { PinMethod::ALL };
        let methods = list("--method", &self.method, default)?;
        let work = Workload::Pin(Pin {
            targets: self.targets()?,
            size: self.size,
            methods,
            rdma: self.rdma,
            rounds: self.rounds,
        });
        Ok(vec![work; self.job.boots() as usize])
    }

    pub fn idle_options(&self) -> Vec<Idle> {
        let only_huge = !self.wants(Backing::Devdax);
        let page_size = self.job.page_size(self.align.iter().copied().min());
        idle([
            (
                only_huge && self.map == Map::Dev,
                "--map dev",
                "it is for device-dax",
            ),
            (
                only_huge && self.align.contains(&page_size),
                "--align",
                "hugetlbfs has no pages of its smallest size",
            ),
            (
                only_huge && self.device.is_some(),
                "--mode hugetlb",
                "it does not leave --device out, which is pinned too",
            ),
        ])
    }

    fn wants(&self, backing: Backing) -> bool {
        match backing {
            _ if !self.mode.is_empty() => self.mode.contains(&backing),
            Backing::Devdax => self.device.is_some() || !self.job.here,
            Backing::Hugetlb => self.device.is_none(),
        }
    }

    fn targets(&self) -> Result<Vec<Target>> {
        let page_size = self.job.page_size(self.align.iter().copied().min());
        let mut fitting = vec![page_size, huge_page(page_size)];
        fitting.extend((self.size % GIB == 0).then_some(GIB));
        let aligns = list("--align", &self.align, &fitting)?;

        let mut targets = Vec::new();
        for &align in &aligns {
            let geometry = Geometry {
                mode: Mode::Devdax,
                size: self.size,
                align,
                map: self.map,
                layout: Sharing::Kernel,
            };
            geometry.check(page_size)?;
            if self.wants(Backing::Devdax) && self.device.is_none() {
                // The info block and the memmap come out of the namespace.
                let size = (self.size + self.size / 32).next_multiple_of(GIB) + GIB;
                targets.push(Target::Devdax(Subject::New(Geometry { size, ..geometry })));
            }
        }
        if self.job.here && !targets.is_empty() {
            return Err(Failure::refused(
                "pin --here creates no namespace: name one with --device",
            ));
        }
        if let Some(name) = &self.device {
            targets.push(Target::Devdax(Subject::Existing(name.clone())));
        }
        if self.wants(Backing::Hugetlb) {
            let huge = aligns.into_iter().filter(|align| *align > page_size);
            targets.extend(huge.map(Target::Hugetlbfs));
        }
        if targets.is_empty() {
            return Err(Failure::refused("hugetlbfs needs --align 2M or 1G"));
        }
        Ok(targets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_targets_that_fit() {
        let pin = |line| match &crate::cli::tests::workloads(line).unwrap()[..] {
            [Workload::Pin(work)] => (work.targets.len(), work.methods.len()),
            other => panic!("{other:?}"),
        };
        assert_eq!(pin("pin"), (5, 2));
        assert_eq!(pin("pin --size 64M --rdma"), (3, 0));
        assert_eq!(pin("pin --here"), (2, 2));
        assert_eq!(pin("pin --here --device dax0.0 --method page"), (1, 1));
    }
}
