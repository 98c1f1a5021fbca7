// SPDX-License-Identifier: GPL-2.0

//! The guest's part of `--same-bytes`: binds namespaces, and says where their `struct page`s lie.

use std::collections::BTreeMap;
use std::time::Duration;

use pageinit_memmap::{Geometry, Map, Mode, Sharing};
use pageinit_results::Record;

use crate::event::{Event, Sections, Sink, Vmemmap};
use crate::failure::{Context, Failure, Result};
use crate::system::provision::Region;
use crate::system::tracing::{Instance, TRACEFS};
use crate::system::{read, write};
use crate::units::{GIB, MIB};

const PROBE: &str = "p:pageinit/init memmap_init_zone_device first=$arg2 pages=$arg3 pgmap=$arg4";

/// The most that [`every_kind`] takes of the NVDIMM.
pub const ROOM: u64 = 20 * GIB;

/// A small namespace of each mode, alignment and `map` that the kernel has. Each holds at least
/// two compound pages.
fn every_kind(region: &Region) -> Vec<Geometry> {
    let mut all = Vec::new();
    for mode in [Mode::Fsdax, Mode::Devdax] {
        for align in region.alignments(mode) {
            let size = (3 * align).max(256 * MIB);
            let layout = Sharing::Kernel;
            all.extend([Map::Mem, Map::Dev].map(|map| Geometry {
                mode,
                size,
                align,
                map,
                layout,
            }));
        }
    }
    all
}

/// It returns only if it fails.
pub fn run(timed: &[Geometry], sink: &mut dyn Sink) -> Result<()> {
    let region = Region::find()?;
    let mut all = every_kind(&region);
    all.retain(|it| !timed.contains(it));
    all.extend(timed);
    // With the largest alignment first, each starts where the one before ends.
    all.sort_by_key(|it| std::cmp::Reverse(it.align));
    // A new NVDIMM holds zeros, which would stand in for a store that a patch forgot.
    sink.stage("scribbling on the altmaps");
    region.scribble(&all)?;
    sink.stage("binding");
    write(format!("{TRACEFS}/kprobe_events"), PROBE)
        .or_cannot("probe memmap_init_zone_device()")?;
    let instance = Instance::new("memmap")?;
    instance.set("options/hash-ptr", "0")?;
    instance.set("events/pageinit/init/enable", "1")?;
    for (done, geometry) in (0..).zip(&all) {
        sink.send(Event::Progress(done, all.len() as u64));
        region.create(geometry)?;
    }

    // Any two allocated pages show where the vmemmap starts, and the size of a `struct page`.
    instance.set("events/kmem/mm_page_alloc/enable", "1")?;
    std::hint::black_box(vec![1u8; 1 << 20]);
    instance.set("tracing_on", "0")?;
    let vmemmap = locate(&instance.trace()?, &all);
    sink.stage("reading the struct pages");
    sink.send(Event::Mapped(vmemmap.ok_or_else(|| {
        Failure::unable("the kernel's trace does not show where the struct pages lie")
    })?));
    loop {
        std::thread::sleep(Duration::from_secs(3600));
    }
}

fn sections() -> Option<Sections> {
    let symbols = read("/proc/kallsyms").ok()?;
    let line = symbols.lines().find(|it| it.ends_with(" mem_section"))?;
    let types = read("/proc/pagetypeinfo").ok()?;
    let (_, rest) = types.split_once("Pages per block:")?;
    Some(Sections {
        address: u64::from_str_radix(line.split(' ').next()?, 16).ok()?,
        pageblock_pages: rest.split_whitespace().next()?.parse().ok()?,
    })
}

fn locate(trace: &str, all: &[Geometry]) -> Option<Vec<Vmemmap>> {
    let events = Record::all(trace);
    let allocated = events.iter().filter_map(|event| {
        let address = u64::from_str_radix(event.get("page")?, 16).ok()?;
        Some((event.number("pfn").ok().filter(|_| address != 0)?, address))
    });
    let allocated = BTreeMap::from_iter(allocated);
    let (low, high) = (allocated.first_key_value()?, allocated.last_key_value()?);
    let struct_page = (high.1 - low.1).checked_div(high.0 - low.0)?;
    let binds = Vec::from_iter(events.iter().filter(|event| event.get("pgmap").is_some()));
    if binds.len() != all.len() {
        return None;
    }
    let sections = sections();
    let vmemmap = |(bind, geometry): (&Record, &Geometry)| {
        let pfn = bind.number("first").ok()?;
        Some(Vmemmap {
            geometry: geometry.to_string(),
            pfn,
            address: low
                .1
                .wrapping_add(pfn.wrapping_sub(*low.0).wrapping_mul(struct_page)),
            pages: bind.number("pages").ok()?,
            struct_page,
            pgmap: bind.number("pgmap").ok()?,
            sections,
        })
    };
    binds.into_iter().zip(all).map(vmemmap).collect()
}
