// SPDX-License-Identifier: GPL-2.0

//! `pin`: long-term pins of device-dax and hugetlbfs memory.

use std::fs::{File, OpenOptions};
use std::process::Command;

use memmap2::MmapOptions;
use pageinit_memmap::text::List;
use pageinit_results::{Measure, Record, Row, RowMethod, Word};
use rustix::fs::{memfd_create, FallocateFlags, MemfdFlags};

use super::batches;
use super::workload::{Pin, Subject, Target};
use crate::event::{Event, Sink};
use crate::failure::{Context, Failure, Result};
use crate::system::module::Module;
use crate::system::nvdimm::Device;
use crate::system::provision::{self, Region};
use crate::system::{entries, environment, page_size, read_number};
use crate::units::Size;

/// Where `memfd_create()` takes the logarithm of the huge page size.
const MFD_HUGE_SHIFT: u32 = 26;

pub fn run(work: &Pin, sink: &mut dyn Sink) -> Result<()> {
    let module = (!work.methods.is_empty())
        .then(Module::require)
        .transpose()?;
    if work.rdma && entries("/sys/class/infiniband", "").is_empty() {
        if !environment::own_guest() {
            return Err(Failure::refused(
                "--rdma with --here needs an RDMA device, and there is none",
            ));
        }
        sink.stage("setting up soft-RoCE");
        provision::soft_roce()?;
    }

    sink.stage("mappings");
    let mut lacks = Vec::new();
    for (done, target) in (0..).zip(&work.targets) {
        sink.send(Event::Progress(done, work.targets.len() as u64));
        crate::interrupt::check()?;
        let (row, file) = match target {
            Target::Devdax(subject) => {
                devdax(subject, work.size).map(|(row, file)| (row, Ok(file)))?
            }
            Target::Hugetlbfs(align) => (
                row("hugetlbfs", work.size, *align),
                hugetlbfs(work.size, *align),
            ),
        };
        match file {
            Ok(file) => {
                if let Some(module) = &module {
                    pin(work, module, &file, &row, sink)?;
                }
                if work.rdma {
                    register(work, file, &row, sink)?;
                }
            }
            Err(reason) => {
                sink.samples(row.skipped(&reason));
                lacks.push(reason);
            }
        }
        if matches!(target, Target::Devdax(Subject::New(_))) {
            Region::find()?.erase()?;
        }
    }
    if lacks.len() == work.targets.len() {
        return Err(Failure::unable(format!(
            "there is nothing to pin: {}",
            lacks.join("; ")
        )));
    }
    Ok(())
}

fn row(target: &str, size: u64, align: u64) -> Row {
    Row {
        target: target.to_owned(),
        size,
        align,
        pages: size / page_size(),
        ..Row::default()
    }
}

fn devdax(subject: &Subject, size: u64) -> Result<(Row, File)> {
    let device = match subject {
        Subject::Existing(name) => Device::find(name)?,
        Subject::New(geometry) => Region::find()?.create(geometry)?,
    };
    let (name, align) = (device.name(), device.geometry.align);
    if !device.is_devdax() {
        return Err(Failure::refused(format!(
            "{name} is fsdax, which cannot be pinned long-term"
        )));
    }
    let capacity = read_number(device.directory.join("size"))?;
    if size > capacity || size % align != 0 {
        let (capacity, align) = (Size(capacity), Size(align));
        return Err(Failure::refused(format!(
            "{name} needs a --size that is a multiple of {align}, up to {capacity}"
        )));
    }
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .open(format!("/dev/{name}"));
    let row = Row {
        map: Word::Known(device.geometry.map),
        ..row("devdax", size, align)
    };
    Ok((row, file.or_cannot(format_args!("open /dev/{name}"))?))
}

/// An unnamed hugetlbfs file from the pool as it is, or why there can be none.
fn hugetlbfs(size: u64, align: u64) -> Result<File, String> {
    let (count, page) = (size / align, Size(align));
    let page_flag = MemfdFlags::from_bits_retain(align.ilog2() << MFD_HUGE_SHIFT);
    let file = memfd_create(
        "pageinit",
        MemfdFlags::CLOEXEC | MemfdFlags::HUGETLB | page_flag,
    )
    .map_err(|_| format!("this kernel has no huge pages of {page}"))?;
    rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, size)
        .map_err(|_| format!("fewer than {count} huge pages of {page} are free"))?;
    Ok(file.into())
}

/// Has the module pin and release a mapping of `file`.
fn pin(work: &Pin, module: &Module, file: &File, row: &Row, sink: &mut dyn Sink) -> Result<()> {
    let mapping = MmapOptions::new()
        .len(work.size as usize)
        .map_raw(file)
        .or_cannot("map the memory")?;
    let range = format!("address={:p} size={}", mapping.as_ptr(), work.size);
    // The first pin also faults the pages in, so it is not kept.
    module
        .run("pin", &format!("{range} method=batched rounds=1"), "pin")?
        .1?;
    let methods = List::new(&work.methods).expect("the module is wanted for some");
    let request = |rounds| format!("{range} method={methods} rounds={rounds}");
    let take = |sample: &Record, round, disturbed: bool| {
        let mut row = with_sample(row, sample.text("method").into(), sample)?;
        row.disturbed.extend(disturbed.then_some(round));
        sink.samples(row);
        Ok(())
    };
    batches::run(module, ["pin", "pin"], work.rounds, request, take)
}

/// Has libibverbs register and release a mapping of `file`.
fn register(work: &Pin, file: File, row: &Row, sink: &mut dyn Sink) -> Result<()> {
    let arguments = [work.size, work.rounds.into()].map(|number| number.to_string());
    let output = provision::output_of(Command::new("pageinit-rdma").args(arguments).stdin(file));
    crate::interrupt::check()?;
    for sample in Record::all(&output?) {
        sink.samples(with_sample(row, RowMethod::Rdma, &sample)?);
    }
    Ok(())
}

fn with_sample(row: &Row, method: RowMethod, sample: &Record) -> Result<Row> {
    let (pin, unpin) = (sample.number("pin_ns")?, sample.number("unpin_ns")?);
    let mut row = row.clone().with(Measure::Samples, pin + unpin);
    row.method = method;
    Ok(row.with(Measure::Pin, pin).with(Measure::Unpin, unpin))
}
