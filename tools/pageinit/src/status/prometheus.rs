// SPDX-License-Identifier: GPL-2.0

//! The status, in Prometheus's text format.

use std::collections::BTreeMap;

use super::{Bind, Status};

type Reading = fn(&Bind) -> Option<u64>;

/// The name, the help and the value of each metric of a device.
const OF_DEVICES: [(&str, &str, Reading); 8] = [
    ("pages", "Pages that are bound.", |it| Some(it.pages)),
    (
        "unwritten_pages",
        "Pages whose struct page is not written.",
        |it| it.unwritten_pages,
    ),
    ("ram_bytes", "RAM that the struct pages take.", |it| {
        it.ram_bytes
    }),
    ("peak_bytes", "The most RAM that they have taken.", |it| {
        it.peak_bytes
    }),
    ("reclaimed_bytes_total", "RAM given back.", |it| {
        it.reclaimed_bytes
    }),
    (
        "faults_total",
        "Page faults on unwritten struct pages.",
        |it| it.faults,
    ),
    (
        "refaults_total",
        "Pages of vmemmap that were needed again soon after reclaim took them.",
        |it| it.refaults,
    ),
    (
        "refused_total",
        "Refusals of memory for struct pages.",
        |it| it.refused,
    ),
];

pub fn render(status: &Status) -> String {
    let healthy = status.problems().is_empty();
    let mut text = String::new();
    for (name, help, value) in [
        (
            "loaded",
            "Whether the module is loaded.",
            status.loaded.into(),
        ),
        ("healthy", "Whether status --check passes.", healthy.into()),
        (
            "mismatches_total",
            "Results that differed from the kernel's.",
            status.mismatches,
        ),
        (
            "missed_binds",
            "Binds that the hook should have served.",
            status.missed,
        ),
        (
            "refused_total",
            "Refusals of memory for struct pages.",
            status.refused,
        ),
    ] {
        text += &header(name, help);
        text += &format!("pageinit_{name} {value}\n");
    }
    for (name, help, reading) in OF_DEVICES {
        // A series may appear only once, and a device can have several ranges.
        let mut sums = BTreeMap::<&str, u64>::new();
        for bind in status.devices.iter().filter(|it| it.bound != Some(false)) {
            if let Some(value) = reading(bind) {
                *sums.entry(&bind.device).or_default() += value;
            }
        }
        if !sums.is_empty() {
            text += &header(&format!("device_{name}"), help);
        }
        for (device, sum) in sums {
            let device = device.replace('\\', r"\\").replace('"', "\\\"");
            text += &format!("pageinit_device_{name}{{device=\"{device}\"}} {sum}\n");
        }
    }
    text
}

fn header(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    format!("# HELP pageinit_{name} {help}\n# TYPE pageinit_{name} {kind}\n")
}
