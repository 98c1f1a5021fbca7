// SPDX-License-Identifier: GPL-2.0

//! The figures that the authors of the kernel's patches published.

use super::columns::{baseline, gain};
use crate::document::Measure;
use crate::key::Geometry;
use crate::page::{Page, Role};
use crate::quantity::{listed, ratio, Scale};
use crate::series::{Case, Series};

/// An experiment on init.
struct Experiment {
    /// The authors' machine and clock.
    source: &'static str,
    /// Milliseconds under the name of our matching method, the baseline first.
    figures: &'static [(&'static str, f64)],
    more: &'static str,
}

const TEMPLATES: &str = "Li Zhe, \"mm: optimize zone-device memmap initialization\", v11. \
    Machine: Ice Lake. Clock: kvm, read in jiffies; the mean of 30 rebinds of 100 GB.";

const FSDAX: Experiment = Experiment {
    source: TEMPLATES,
    figures: &[
        ("kernel", 221.07),
        ("template", 155.00),
        ("template-flushcache", 150.40),
        ("template-nt", 71.93),
    ],
    more: "That is fsdax with map=dev. In v6, init in the first bind took 1456 ms, 1440 ms with \
        template and 1272 ms with template-nt.",
};

const DEVDAX: Experiment = Experiment {
    source: TEMPLATES,
    figures: &[
        ("kernel", 191.20),
        ("template", 176.87),
        ("template-flushcache", 161.83),
        ("template-nt", 87.37),
    ],
    more: "That is devdax with align=2M.",
};

const HUGETLB_ARM64: Experiment = Experiment {
    source: "Li Zhe, \"mm: optimize HugeTLB bootmem hugepage init\", v2. Machine: the author's \
        arm64. Clock: time during boot, over five boots with 64 pages of 1 GiB.",
    figures: &[("slow", 318.4), ("template", 202.4)],
    more: "Its baseline is the unpatched boot path.",
};

const HUGETLB_X86: Experiment = Experiment {
    source: "Li Zhe, \"mm: optimize HugeTLB bootmem hugepage init\", v3. Machine: the author's \
        x86-64. Clock: time during boot, with gigantic pages and no HVO.",
    figures: &[("slow", 171.0), ("template", 165.0)],
    ..HUGETLB_ARM64
};

const APART: &str = "The machines and clocks differ, so ours does not reproduce these times.";

/// Sets our init figures beside upstream's, if it made this experiment.
pub fn beside_init(page: &mut Page, series: &Series, cases: &[&Case]) {
    let geometry = &cases[0].key.geometry;
    let experiment = match (geometry.mode, series.arch) {
        ("fsdax", _) => FSDAX,
        ("devdax", _) if geometry.align == 2 << 20 => DEVDAX,
        ("hugetlb", "arm64" | "aarch64") => HUGETLB_ARM64,
        ("hugetlb", _) => HUGETLB_X86,
        _ => return,
    };
    let theirs = |method: &str| {
        experiment
            .figures
            .iter()
            .find(|f| f.0 == method)
            .map(|f| f.1)
    };
    let mut rows: Vec<(String, Option<&Case>, Option<f64>)> = cases
        .iter()
        .map(|&case| (case.key.name(), Some(case), theirs(case.key.method)))
        .collect();
    for &(method, ms) in experiment.figures {
        if cases.iter().all(|case| case.key.method != method) {
            rows.push((method.to_owned(), None, Some(ms)));
        }
    }
    let (base, init) = (baseline(cases), Measure::Samples);
    let scale = Scale::of(
        series.unit,
        cases.iter().filter_map(|case| case.median(init)),
    );
    page.heading(listed([&geometry.title(), "init beside upstream's"], ", "));
    page.table(vec![
        Role::Key.column("method", &rows, |row| row.0.clone()),
        Role::Figure.column(format!("ours ({})", series.clock), &rows, |row| {
            let median = row.1.and_then(|case| case.median(init));
            median.map(|median| scale.show(median)).unwrap_or_default()
        }),
        Role::Figure.column("ratio", &rows, |row| {
            let gain = row.1.and_then(|case| gain(base, case, init));
            gain.map(|gain| ratio(gain, 1.0)).unwrap_or_default()
        }),
        Role::Figure.column("upstream", &rows, |row| {
            row.2.map(|ms| format!("{ms:.2} ms")).unwrap_or_default()
        }),
        Role::Figure.column("ratio", &rows, |row| {
            row.2
                .map(|ms| ratio(experiment.figures[0].1, ms))
                .unwrap_or_default()
        }),
    ]);
    page.say(format!(
        "Upstream: {} {} {APART}",
        experiment.source, experiment.more
    ));
}

/// Follows our RDMA table with upstream's.
pub fn beside_rdma(page: &mut Page) {
    let rows = [
        ("devdax", 31_618.0, 16_426.0),
        ("hugetlbfs", 10_748.0, 4_664.0),
    ];
    page.heading("Upstream's RDMA registration and release, µs a round");
    page.table(vec![
        Role::Key.column("mapping", &rows, |row| row.0.to_owned()),
        Role::Figure.column("unpin by page", &rows, |row| row.1.to_string()),
        Role::Figure.column("by compound page", &rows, |row| row.2.to_string()),
        Role::Figure.column("ratio", &rows, |row| ratio(row.1, row.2)),
    ]);
    page.say(format!(
        "Upstream: Joao Martins, \"mm, sparse-vmemmap: Introduce compound pagemaps\". Machine: \
         the author's. Clock: elapsed time in user space. Batching the pin side later brought \
         the two mappings level; today's kernels have both changes. {APART}"
    ));
}

/// Where [`footprint`] comes from.
pub const FOOTPRINT_SOURCE: &str = "Upstream: Joao Martins, \"mm, sparse-vmemmap: Introduce \
    compound pagemaps\" (2021), and Linux 7.4 where named. Those are sizes for x86-64 with \
    4 KiB pages, and depend on no machine or clock.";

/// The vmemmap and page tables that upstream gives for a TiB of this geometry.
pub fn footprint(geometry: &Geometry) -> &'static str {
    const SMALL: u64 = 4 << 10;
    const PMD: u64 = 2 << 20;
    const PUD: u64 = 1 << 30;
    match (geometry.mode, geometry.align, geometry.map, geometry.layout) {
        (_, SMALL, _, _) | ("fsdax" | "private", ..) => "16 GiB",
        ("hugetlb" | "ordinary", ..) => "",
        (_, _, "dev", _) => "16 GiB (an altmap shares nothing)",
        (_, PMD, _, "kernel") => "4 GiB (7.4: 2 GiB) + 2 GB claimed",
        (_, PUD, _, "kernel") => "8 MiB (7.4: 4 MiB) + 2 GB claimed",
        (_, PMD, _, "shared") => "2 GiB in 7.4",
        (_, PUD, _, "shared") => "8 MiB + 12 MiB, proposed",
        _ => "",
    }
}
