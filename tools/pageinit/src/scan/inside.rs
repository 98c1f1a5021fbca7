// SPDX-License-Identifier: GPL-2.0

//! The guest's part of a scan. It prints each row as a line of JSON.

use std::fs::File;
use std::time::{Duration, Instant};

use memmap2::{Advice, Mmap};

use super::guest::{does_not_fit, execute, require_own_guest, settle};
use super::setting::{check_lazy, Setting};
use super::{sparse, Row, Sample, STEP};
use crate::failure::{Context, Result};
use crate::print;
use crate::system::free_memory;
use crate::system::module::Module;
use crate::system::nvdimm::Device;
use crate::units::MIB;

/// The most samples that are taken while the file is mapped.
const SAMPLES: usize = 256;

pub fn run(caps: &[u64]) -> Result<()> {
    require_own_guest()?;
    let module = Module::find()?
        .ok_or("it is not loaded")
        .or_cannot("use the module")?;
    let device = Device::find("pmem0")?;
    execute("modprobe", &["erofs"])?;

    for setting in Setting::all(caps) {
        print::message(format_args!("scanning: {setting}"));
        if device.is_bound() {
            device.unbind()?;
        }
        module.ask("hook", &Setting::KernelAlone.request())?;
        let mut row = Row {
            name: setting.to_string(),
            hook: setting.request(),
            samples: Vec::with_capacity(SAMPLES + 1),
            ..Row::default()
        };
        row.error = scan(&module, &device, setting, &mut row)
            .err()
            .map(|it| it.message);
        print::output(serde_json::to_string(&row).or_cannot("write JSON")? + "\n")?;
    }
    Ok(())
}

/// A stopwatch that runs only during the work, and the free memory from before it.
struct Meter {
    free: u64,
    elapsed: Duration,
}

impl Meter {
    fn after(&mut self, mapped: usize, work: impl FnOnce() -> Result<()>) -> Result<Sample> {
        let start = Instant::now();
        work()?;
        self.elapsed += start.elapsed();
        Ok(Sample {
            time: self.elapsed.as_nanos() as u64,
            mapped_bytes: mapped as u64,
            ram_bytes: self.free as i64 - free_memory()? as i64,
        })
    }
}

fn scan(module: &Module, device: &Device, setting: Setting, row: &mut Row) -> Result<()> {
    settle()?;
    let free = free_memory()?;
    if setting == Setting::KernelAlone {
        row.does_not_fit = does_not_fit(device, free);
        if row.does_not_fit.is_some() {
            return Ok(());
        }
    }
    module.ask("hook", &row.hook)?;
    let mut meter = Meter {
        free,
        elapsed: Duration::ZERO,
    };
    row.samples.push(meter.after(0, || {
        device.bind()?;
        execute(
            "mount",
            &["-t", "erofs", "-o", "ro,dax=always", "/dev/pmem0", "/mnt"],
        )
    })?);
    let checked = match setting {
        Setting::KernelAlone => Ok(()),
        _ => check_lazy(&module.record("binds")?),
    };
    let outcome = checked.and_then(|()| map_all(&mut meter, row));
    execute("umount", &["/mnt"])?;
    outcome
}

fn map_all(meter: &mut Meter, row: &mut Row) -> Result<()> {
    let file = File::open(format!("/mnt/{}", sparse::FILE)).or_cannot("open the image's file")?;
    // SAFETY: The file system is read-only, and no byte of the mapping is read.
    let mapping = unsafe { Mmap::map(&file) }.or_cannot("map the image's file")?;
    let (length, step) = (mapping.len(), STEP as usize);
    let stretch = length.div_ceil(SAMPLES).next_multiple_of(step);
    for start in (0..length).step_by(stretch) {
        let end = length.min(start + stretch);
        row.samples.push(meter.after(end, || {
            // This takes the page fault of a read, and leaves the host's copy of the hole alone.
            for offset in (start..end).step_by(step) {
                let mapped = mapping.advise_range(Advice::PopulateRead, offset, step);
                mapped.or_cannot(format_args!("map more than {} MiB", offset as u64 / MIB))?;
            }
            Ok(())
        })?);
    }
    drop((mapping, file));
    settle()?;
    row.after_drop_caches = Some(meter.after(0, || Ok(()))?);
    Ok(())
}
