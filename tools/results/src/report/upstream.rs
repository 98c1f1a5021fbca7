// SPDX-License-Identifier: GPL-2.0

//! The figures that the authors of the kernel's patches published.

use pageinit_memmap::Method::{self, Kernel, Slow, Template, TemplateFlushcache, TemplateNt};
use pageinit_memmap::{Map, Mode, Sharing};

use crate::key::Geometry;
use crate::page::{Page, Role};
use crate::quantity::{listed, ratio};
use crate::view::View;

/// An experiment on init.
struct Experiment {
    /// The authors' machine and clock.
    source: &'static str,
    /// Milliseconds under our matching method, the baseline first.
    figures: &'static [(Method, f64)],
    more: &'static str,
}

const TEMPLATES: &str = "Li Zhe, \"mm: optimize zone-device memmap initialization\", v11. \
    Machine: Ice Lake. Clock: kvm, read in jiffies; the mean of 30 rebinds of 100 GB.";

const FSDAX: Experiment = Experiment {
    source: TEMPLATES,
    figures: &[
        (Kernel, 221.07),
        (Template, 155.00),
        (TemplateFlushcache, 150.40),
        (TemplateNt, 71.93),
    ],
    more: "That is fsdax with map=dev. In v6, init in the first bind took 1456 ms, 1440 ms with \
        template and 1272 ms with template-nt.",
};

const DEVDAX: Experiment = Experiment {
    source: TEMPLATES,
    figures: &[
        (Kernel, 191.20),
        (Template, 176.87),
        (TemplateFlushcache, 161.83),
        (TemplateNt, 87.37),
    ],
    more: "That is devdax with align=2M.",
};

const HUGETLB_ARM64: Experiment = Experiment {
    source: "Li Zhe, \"mm: optimize HugeTLB bootmem hugepage init\", v2. Machine: the author's \
        arm64. Clock: time during boot, over five boots with 64 pages of 1 GiB.",
    figures: &[(Slow, 318.4), (Template, 202.4)],
    more: "Its baseline is the unpatched boot path.",
};

const HUGETLB_X86: Experiment = Experiment {
    source: "Li Zhe, \"mm: optimize HugeTLB bootmem hugepage init\", v3. Machine: the author's \
        x86-64. Clock: time during boot, with gigantic pages and no HVO.",
    figures: &[(Slow, 171.0), (Template, 165.0)],
    ..HUGETLB_ARM64
};

const APART: &str = "The machines and clocks differ, so ours does not reproduce these times.";

/// Sets our init figures beside upstream's, if it made this experiment.
pub fn beside_init(page: &mut Page, view: &View) {
    let geometry = &view.cases[0].key.geometry;
    let experiment = match (geometry.mode.known(), &*view.run.environment.arch) {
        (Some(Mode::Fsdax), _) => FSDAX,
        (Some(Mode::Devdax), _) if geometry.align == 2 << 20 => DEVDAX,
        (Some(Mode::Hugetlb), "arm64" | "aarch64") => HUGETLB_ARM64,
        (Some(Mode::Hugetlb), _) => HUGETLB_X86,
        _ => return,
    };
    // Each row has the name, our median and ratio, and upstream's milliseconds.
    let (scale, mut rows) = (view.scale(), Vec::new());
    for case in &view.cases {
        let ours = case.median(view.measure).map(|median| scale.show(median));
        let theirs = experiment.figures.iter().find(|it| case.is(it.0));
        rows.push((case.key.name(), ours, view.ratio(case), theirs));
    }
    for theirs in experiment.figures {
        if !view.cases.iter().any(|case| case.is(theirs.0)) {
            rows.push((theirs.0.to_string(), None, String::new(), Some(theirs)));
        }
    }
    let upstream = |header, cell: &dyn Fn(f64) -> String| {
        Role::Figure.column(header, &rows, |row| {
            row.3.map_or(String::new(), |it| cell(it.1))
        })
    };
    let ours = format!("ours ({})", view.run.clock);
    page.heading(listed([&geometry.title(), "init beside upstream's"], ", "));
    page.table(vec![
        Role::Key.column("method", &rows, |row| row.0.clone()),
        Role::Figure.column(ours, &rows, |row| row.1.clone().unwrap_or_default()),
        Role::Figure.column("ratio", &rows, |row| row.2.clone()),
        upstream("upstream", &|ms| format!("{ms:.2} ms")),
        upstream("ratio", &|ms| ratio(experiment.figures[0].1, ms)),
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
    match geometry.mode.known() {
        _ if geometry.align == SMALL => "16 GiB",
        Some(Mode::Fsdax | Mode::Private) => "16 GiB",
        Some(Mode::Hugetlb | Mode::Ordinary) => "",
        _ if geometry.map.is(Map::Dev) => "16 GiB (an altmap shares nothing)",
        _ => match (geometry.align, geometry.layout.known()) {
            (PMD, Some(Sharing::Kernel)) => "4 GiB (7.4: 2 GiB) + 2 GB claimed",
            (PUD, Some(Sharing::Kernel)) => "8 MiB (7.4: 4 MiB) + 2 GB claimed",
            (PMD, Some(Sharing::Shared)) => "2 GiB in 7.4",
            (PUD, Some(Sharing::Shared)) => "8 MiB + 12 MiB, proposed",
            _ => "",
        },
    }
}
