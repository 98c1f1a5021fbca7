// SPDX-License-Identifier: GPL-2.0

//! `pageinit rebind`.

use clap::{ArgAction, Args};
use pageinit_memmap::geometry::huge_page;
use pageinit_memmap::request::Replacement;
use pageinit_memmap::{Geometry, Map, Method, Mode, Sharing};

use super::values::{idle, list, named, offering, Idle, Stores};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::measure::workload::{Rebind, Subject, Workload};
use crate::units::{self, Size, MIB};

/// The unit in which libnvdimm divides a region.
const REGION_ALIGN: u64 = 16 * MIB;

fn can_be_bound(mode: Mode) -> bool {
    matches!(mode, Mode::Fsdax | Mode::Devdax)
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Geometry")]
pub struct RebindArgs {
    /// The kinds of namespace [default: fsdax]
    #[arg(long, value_name = "A,B", value_delimiter = ',', action = ArgAction::Set)]
    #[arg(value_parser = offering("mode", can_be_bound))]
    pub mode: Vec<Mode>,
    /// Namespace sizes
    #[arg(long, value_name = "A,B", value_delimiter = ',', action = ArgAction::Set)]
    #[arg(default_value = "100G", value_parser = units::size)]
    size: Vec<u64>,
    /// Namespace alignment: 4K, 2M or 1G [default: one page; devdax: one huge page]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    align: Option<u64>,
    /// Where the struct pages are kept: in RAM, or in the namespace
    #[arg(long, default_value = "dev", value_parser = named::<Map>("map"))]
    map: Map,
    /// Use this existing namespace as it is: namespaceX.Y, pmemN or daxX.Y
    #[arg(long, value_name = "NAME", conflicts_with_all = ["mode", "size", "align", "map"])]
    device: Option<String>,

    /// The methods [default: kernel,stream; kernel alone without the module, or to compare kernels]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = offering("method", |it: Method| it.floor().is_none() && it != Method::Custom))]
    #[arg(help_heading = "Measuring")]
    pub method: Vec<Method>,
    /// The thread counts to sweep [default: 1; auto and lazy choose]
    #[arg(long, value_name = "N,M", value_delimiter = ',', value_parser = units::threads)]
    #[arg(help_heading = "Measuring")]
    threads: Vec<u32>,
    /// The rebinds of each method in each boot [default: 30]
    #[arg(long, value_name = "N", value_parser = units::rounds)]
    #[arg(help_heading = "Measuring")]
    pub rounds: Option<u32>,
    /// Also split bind and unbind by kernel function, in further, traced rounds
    #[arg(long, help_heading = "Measuring")]
    phases: bool,
    /// Compare every struct page with the first kernel's, as series always does
    #[arg(long, help_heading = "Measuring")]
    pub same_bytes: bool,

    /// With lazy, whether workers write what nobody has touched [default: yes]
    #[arg(long, value_name = "yes|no", value_parser = units::switch, help_heading = "Controls")]
    background: Option<bool>,
    /// With lazy and --map mem, take RAM for struct pages only when they are used
    #[arg(long, help_heading = "Controls")]
    overcommit: bool,
    #[command(flatten)]
    stores: Stores,
    #[command(flatten)]
    pub job: Job,
}

impl RebindArgs {
    pub fn workloads(&self) -> Result<Vec<Workload>> {
        let subjects = self.subjects()?;
        let contenders = self.contenders()?;
        let work = |subject: &Subject, contenders: &[Replacement]| {
            Workload::Rebind(Rebind {
                subject: subject.clone(),
                contenders: contenders.to_vec(),
                named: !self.method.is_empty(),
                phases: self.phases,
                rounds: self.rounds.unwrap_or(30),
            })
        };
        // A guest has only one first bind, so --boots gives each contender guests of its own.
        let together = self.job.boots.map_or(contenders.len(), |_| 1);
        let boots = (0..self.job.boots()).flat_map(|_| &subjects);
        let boots =
            boots.flat_map(|subject| contenders.chunks(together).map(|some| work(subject, some)));
        let memmap = self.same_bytes.then(|| self.memmap(&subjects, &contenders));
        Ok(memmap.transpose()?.into_iter().chain(boots).collect())
    }

    pub fn idle_options(&self) -> Result<Vec<Idle>> {
        let contenders = self.contenders()?;
        let none = |uses: fn(&Replacement) -> bool| !contenders.iter().any(uses);
        let only_kernel = none(|it| it.method != Method::Kernel);
        let Stores {
            store,
            force,
            corrupt,
        } = self.stores;
        Ok(idle([
            (
                !self.threads.is_empty() && none(|it| it.threads.is_some()),
                "--threads",
                "kernel uses one thread, and so does lazy without workers",
            ),
            (
                store.is_some() && none(|it| it.store.is_some()),
                "--store",
                "it is for stream and lazy",
            ),
            (
                force && only_kernel,
                "--force",
                "it is for the module's methods",
            ),
            (
                corrupt.is_some() && only_kernel,
                "--corrupt",
                "kernel is not verified",
            ),
            (
                self.overcommit && self.background == Some(true),
                "--background yes",
                "no worker writes an overcommitted range",
            ),
        ]))
    }

    /// The boot of `--same-bytes`.
    fn memmap(&self, subjects: &[Subject], contenders: &[Replacement]) -> Result<Workload> {
        let refusal = if !self.job.compares() {
            "--same-bytes compares kernels, so it needs --kernel at least twice"
        } else if contenders.iter().all(|it| it.method != Method::Kernel) {
            "--same-bytes is about the kernel's own routine, so it needs --method kernel"
        } else if let Some(timed) = subjects.iter().map(Subject::geometry).collect() {
            return Ok(Workload::Memmap(timed));
        } else {
            "comparing bytes needs a new namespace, and so no --device"
        };
        Err(Failure::refused(refusal))
    }

    fn subjects(&self) -> Result<Vec<Subject>> {
        self.job.check_device(self.device.as_deref())?;
        if let Some(name) = &self.device {
            return Ok(vec![Subject::Existing(name.clone())]);
        }
        if self.job.here {
            return Err(Failure::refused(
                "rebind --here creates no namespace: name an idle one with --device",
            ));
        }
        let mut subjects = Vec::new();
        for mode in list("--mode", &self.mode, &[Mode::Fsdax])? {
            for size in list("--size", &self.size, &[])? {
                subjects.push(Subject::New(self.geometry(mode, size)?));
            }
        }
        Ok(subjects)
    }

    fn geometry(&self, mode: Mode, size: u64) -> Result<Geometry> {
        let page_size = self.job.page_size(self.align);
        let align = self.align.unwrap_or(match mode {
            Mode::Devdax => huge_page(page_size),
            _ => page_size,
        });
        let geometry = Geometry {
            mode,
            size,
            align,
            map: self.map,
            layout: Sharing::Kernel,
        };
        let (shown, unit) = (Size(size), Size(REGION_ALIGN));
        let refusal = if !can_be_bound(mode) {
            format!("only fsdax and devdax can be rebound, not {mode}")
        } else if let Err(refusal) = geometry.check(page_size) {
            refusal.to_string()
        } else if size % REGION_ALIGN != 0 {
            format!("size {shown} must be a multiple of {unit}")
        } else if size < 2 * align {
            let (least, align) = (Size(2 * align), Size(align));
            format!("size {shown} must be at least {least}: the info block takes the first {align}")
        } else {
            return Ok(geometry);
        };
        Err(Failure::refused(refusal))
    }

    fn contenders(&self) -> Result<Vec<Replacement>> {
        let mut default = vec![Method::Kernel];
        default.extend((!self.job.compares()).then_some(Method::Stream));
        let threads = list("--threads", &self.threads, &[])?;
        if (self.background.is_some() || self.overcommit) && !self.method.contains(&Method::Lazy) {
            return Err(Failure::refused(
                "--background and --overcommit need --method lazy",
            ));
        }
        if self.overcommit && self.device.is_none() && self.map == Map::Dev {
            return Err(Failure::refused(
                "--overcommit needs --map mem: with --map dev the struct pages take no RAM",
            ));
        }
        let has_workers = self.background != Some(false) && !self.overcommit;
        let mut contenders = Vec::new();
        for method in list("--method", &self.method, &default)? {
            let takes_store = matches!(method, Method::Stream | Method::Lazy);
            let with = |threads| Replacement {
                threads,
                store: if takes_store { self.stores.store } else { None },
                force: self.stores.force,
                corrupt: self.stores.corrupt,
                background: method != Method::Lazy || self.background != Some(false),
                overcommit: method == Method::Lazy && self.overcommit,
                ..Replacement::new(method)
            };
            match method {
                Method::Floor | Method::FloorNonzero => {
                    return Err(Failure::refused(
                        "floor writes no struct page, so it cannot serve a bind",
                    ))
                }
                Method::Custom => {
                    return Err(Failure::refused(
                        "custom is a method of pageinit bench --custom",
                    ))
                }
                Method::Kernel => contenders.push(Replacement::new(method)),
                Method::Lazy if !has_workers => contenders.push(with(None)),
                _ if threads.is_empty() => contenders.push(with(None)),
                _ => contenders.extend(threads.iter().copied().map(Some).map(with)),
            }
        }
        Ok(contenders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The contenders of each boot, as text.
    fn boots(line: &str) -> Vec<String> {
        let name = |c: &Replacement| format!("{}{}", c.method, c.threads.unwrap_or(0));
        let names = |work| match work {
            Workload::Rebind(work) => work
                .contenders
                .iter()
                .map(name)
                .collect::<Vec<_>>()
                .join(" "),
            other => panic!("{other:?}"),
        };
        crate::cli::tests::workloads(line)
            .unwrap()
            .into_iter()
            .map(names)
            .collect()
    }

    #[test]
    fn methods_share_a_guest_unless_boots_are_asked_for() {
        assert_eq!(
            boots("rebind --size 9G --size 1G,2G"),
            ["kernel0 stream0"; 2]
        );
        assert_eq!(boots("rebind --threads 1,2"), ["kernel0 stream1 stream2"]);
        assert_eq!(boots("rebind --method lazy --threads 2"), ["lazy2"]);
        assert_eq!(
            boots("rebind --method lazy --threads 2 --background no"),
            ["lazy0"]
        );
        assert_eq!(
            boots("rebind --boots 2"),
            ["kernel0", "stream0", "kernel0", "stream0"]
        );
    }
}
