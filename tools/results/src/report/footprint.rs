// SPDX-License-Identifier: GPL-2.0

//! The tables of `footprint`.

use pageinit_memmap::{Map, Sharing};

use super::{notes, upstream};
use crate::key::Geometry;
use crate::page::{Axis, Bar, Page, Plot, Role};
use crate::quantity::{bytes, decimal, listed, quotient, size, when};
use crate::series::{grouped, Case, Series};
use crate::{Measure, Word};

const TIB: f64 = (1u64 << 40) as f64;
/// The page tables that the mail which introduced compound pagemaps gave for a TiB.
const CLAIMED_TABLES: f64 = (2u64 << 30) as f64;

/// A measured footprint, in bytes.
struct Footprint<'a> {
    geometry: &'a Geometry<'a>,
    vmemmap: f64,
    tables: f64,
}

impl<'a> Footprint<'a> {
    fn of(case: &'a Case) -> Option<Self> {
        Some(Self {
            geometry: &case.key.geometry,
            vmemmap: case.median(Measure::Descriptors)?,
            tables: case.median(Measure::Tables)?,
        })
    }

    fn total(&self) -> f64 {
        self.vmemmap + self.tables
    }

    /// `amount` for `whole` bytes of memory instead of the measured size.
    fn scaled(&self, amount: f64, whole: f64) -> Option<f64> {
        quotient(amount * whole, self.geometry.size as f64)
    }

    fn per_tib(&self, amount: f64) -> String {
        self.scaled(amount, TIB).map(bytes).unwrap_or_default()
    }

    fn bar(&self) -> Option<Bar> {
        let [whole, align] = [self.geometry.size, self.geometry.align].map(size);
        Some(Bar {
            name: format!("{whole} align={align} layout={}", self.geometry.layout),
            value: self.scaled(self.total(), 1024.0)?,
            interval: None,
            note: self.per_tib(self.total()),
            colour: usize::from(!self.geometry.layout.is(Sharing::Kernel)),
        })
    }

    /// Whether the kernel shared tails: 64 bytes for each 4 KiB would be twice this or more.
    fn shares_tails(&self) -> bool {
        self.geometry.align >= 2 << 20
            && !self.geometry.map.is(Map::Dev)
            && self.vmemmap < self.geometry.size as f64 / 128.0
    }
}

pub fn add(page: &mut Page, series: &Series) {
    let all: Vec<Footprint> = series.cases.iter().filter_map(Footprint::of).collect();
    for ((mode, map), rows) in grouped(&all, |row| (row.geometry.mode, row.geometry.map)) {
        let map = when(*map != Word::None, format_args!("map={map}"));
        let title = listed([mode.name(), &map], " ");
        let keys = || {
            let align = |row: &&Footprint| when(row.geometry.align > 0, size(row.geometry.align));
            vec![
                Role::Key.column("align", &rows, align),
                Role::Key.column("layout", &rows, |row| row.geometry.layout.to_string()),
                Role::Key.column("size", &rows, |row| size(row.geometry.size)),
            ]
        };
        let clock = format!("clock {}", series.run.clock);
        page.heading(listed([&title, "as measured", &clock], ", "));
        let mut measured = keys();
        measured.extend([
            Role::Figure.column("struct pages", &rows, |row| bytes(row.vmemmap)),
            Role::Figure.column("page tables", &rows, |row| bytes(row.tables)),
            Role::Figure.column("share of memory", &rows, |row| {
                let share = row.scaled(row.total(), 100.0);
                share.map(|share| decimal(share) + "%").unwrap_or_default()
            }),
        ]);
        page.table(measured);

        page.heading(listed([&title, "per TiB, beside upstream's figures"], ", "));
        let mut scaled = keys();
        scaled.extend([
            Role::Figure.column("struct pages", &rows, |row| row.per_tib(row.vmemmap)),
            Role::Figure.column("page tables", &rows, |row| row.per_tib(row.tables)),
            Role::Figure.column("total", &rows, |row| row.per_tib(row.total())),
            Role::Remark.column("upstream: struct pages + tables", &rows, |row| {
                upstream::footprint(row.geometry).to_owned()
            }),
        ]);
        page.table(scaled);
        let title = listed(["footprint", &series.run.label, &title], ", ");
        let caption =
            "The vmemmap and its page tables; less is better. Counted, so no clock applies.";
        let bars = Plot::Bars(rows.iter().filter_map(|row| row.bar()).collect());
        page.chart(&title, caption, Axis::Named("GiB per TiB", 1.0), bars);
    }
    if !all.is_empty() {
        page.say(upstream::FOOTPRINT_SOURCE);
    }
    page.say(claim(&all));
    if all
        .iter()
        .any(|row| row.geometry.layout.is(Sharing::Shared))
    {
        page.say("The shared layout is experimental, and in no released kernel.");
    }
    let cases: Vec<&Case> = series.cases.iter().collect();
    notes::reasons(page, &cases, |case| case.key.geometry.title());
    for case in cases {
        if Footprint::of(case).is_none() && case.rows.iter().all(|row| row.reason.is_empty()) {
            page.say(format!("{}: not measured.", case.key.geometry.title()));
        }
    }
}

/// Judges the 2 GB of page tables by the largest namespace that it speaks of.
fn claim(all: &[Footprint]) -> String {
    let apt = all
        .iter()
        .filter(|row| row.geometry.layout.is(Sharing::Kernel) && row.shares_tails());
    let Some(row) =
        apt.max_by_key(|row| (row.geometry.size, std::cmp::Reverse(row.geometry.align)))
    else {
        return String::new();
    };
    let measured = row.scaled(row.tables, TIB).unwrap_or(0.0);
    let finding = match quotient(CLAIMED_TABLES, measured) {
        Some(times) if times >= 2.0 => format!("does not hold: it is {times:.0} times the"),
        Some(times) if times > 0.5 => "holds: it is near the".to_owned(),
        Some(_) => "falls short of the".to_owned(),
        None => return String::new(),
    };
    format!(
        "The claim of 2 GB of page tables per TiB {finding} {} measured with the kernel's layout, \
         at align={} on {}.",
        bytes(measured),
        size(row.geometry.align),
        size(row.geometry.size),
    )
}
