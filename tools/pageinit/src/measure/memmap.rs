// SPDX-License-Identifier: GPL-2.0

//! The guest's part of `--same-bytes`: binds a namespace, and says where its `struct page`s lie.

use std::collections::BTreeMap;
use std::time::Duration;

use pageinit_memmap::{Geometry, Map};
use pageinit_results::Record;

use crate::event::{Event, Sink, Vmemmap};
use crate::failure::{Context, Failure, Result};
use crate::system::provision::Region;
use crate::system::tracing::{Instance, TRACEFS};
use crate::system::write;

const PROBE: &str = "p:pageinit/init memmap_init_zone_device first=$arg2 pages=$arg3 pgmap=$arg4";

/// It returns only if it fails.
pub fn run(geometry: &Geometry, sink: &mut dyn Sink) -> Result<()> {
    let region = Region::find()?;
    if geometry.map == Map::Dev {
        // A new NVDIMM holds zeros, which would stand in for a store that a patch forgot.
        sink.stage("scribbling on the altmap");
        region.scribble(geometry.size / 48 + (16 << 20))?;
    }
    sink.stage("binding");
    write(format!("{TRACEFS}/kprobe_events"), PROBE)
        .or_cannot("probe memmap_init_zone_device()")?;
    let instance = Instance::new("memmap")?;
    instance.set("options/hash-ptr", "0")?;
    instance.set("events/pageinit/init/enable", "1")?;
    region.create(geometry)?;

    // Any two allocated pages show where the vmemmap starts, and the size of a `struct page`.
    instance.set("events/kmem/mm_page_alloc/enable", "1")?;
    std::hint::black_box(vec![1u8; 1 << 20]);
    instance.set("tracing_on", "0")?;
    let vmemmap = locate(&instance.trace()?);
    sink.send(Event::Mapped(vmemmap.ok_or_else(|| {
        Failure::unable("the kernel's trace does not show where the struct pages lie")
    })?));
    loop {
        std::thread::sleep(Duration::from_secs(3600));
    }
}

fn locate(trace: &str) -> Option<Vmemmap> {
    let events = Record::all(trace);
    let allocated = events.iter().filter_map(|event| {
        let address = u64::from_str_radix(event.get("page")?, 16).ok()?;
        Some((event.number("pfn").ok().filter(|_| address != 0)?, address))
    });
    let allocated = BTreeMap::from_iter(allocated);
    let (low, high) = (allocated.first_key_value()?, allocated.last_key_value()?);
    let struct_page = (high.1 - low.1).checked_div(high.0 - low.0)?;
    let bind = events.iter().rfind(|event| event.get("pgmap").is_some())?;
    let pfn = bind.number("first").ok()?;
    Some(Vmemmap {
        pfn,
        address: low
            .1
            .wrapping_add(pfn.wrapping_sub(*low.0).wrapping_mul(struct_page)),
        pages: bind.number("pages").ok()?,
        struct_page,
        pgmap: bind.number("pgmap").ok()?,
    })
}
