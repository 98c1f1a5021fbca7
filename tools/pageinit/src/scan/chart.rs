// SPDX-License-Identifier: GPL-2.0

//! A scan as an SVG chart.

use pageinit_results::{draw_curves, Curve};

use super::{mib, Row, Sample, Scan};

fn point(sample: &Sample) -> (f64, f64) {
    (sample.time as f64 / 1e6, mib(sample.ram_bytes).max(0.0))
}

fn curve(row: &Row) -> Curve {
    let mut points = vec![(0.0, 0.0)];
    points.extend(row.samples.iter().map(point));
    Curve {
        name: match (&row.does_not_fit, &row.error) {
            (Some(_), _) => format!("{}: does not fit", row.name),
            (_, Some(_)) => format!("{}: failed", row.name),
            _ => row.name.clone(),
        },
        points,
        afterwards: row.after_drop_caches.as_ref().map(point),
    }
}

impl Scan {
    pub fn chart(&self) -> String {
        let caption = format!(
            "Linux {}. Each line ends when all is mapped. Its dot is the RAM after drop_caches.",
            self.kernel
        );
        let time = format!(
            "{} since the bind began (clock {})",
            self.millions(),
            self.clock
        );
        let curves = Vec::from_iter(self.rows.iter().map(curve));
        let axes = [&*time, "fall in free memory, MiB"];
        draw_curves(&self.title(), &caption, axes, &curves)
    }
}
