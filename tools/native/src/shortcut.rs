// SPDX-License-Identifier: GPL-2.0

//! What the floors tell about the CPU.

use pageinit_memmap::Method;
use pageinit_results::{statistics::Sample, Row};

/// By how much one time must exceed another to count as longer.
const MARGIN: f64 = 1.1;

/// Says so if `floor` owes its speed to writing zeros, which no initializer can.
pub(crate) fn zero_shortcut(rows: &[&Row]) -> Option<String> {
    let summary = |method: Method| {
        let row = rows.iter().find(|row| row.is(method))?;
        Some(Sample::new(row.samples.clone())?.summary())
    };
    let zeros = summary(Method::Floor)?;
    let other = summary(Method::FloorNonzero)?;
    let stream = summary(Method::Stream);
    let doubtful = [zeros, other]
        .iter()
        .chain(&stream)
        .any(|it| it.doubt().is_some());
    // `stream` writes no zeros either, so it can show that the other fill is not the limit.
    let outrun = stream.is_some_and(|stream| other.median > MARGIN * stream.median);
    if doubtful || outrun || other.low <= MARGIN * zeros.high {
        return None;
    }
    let share = stream.map(|stream| 100.0 * other.median / stream.median);
    let reached = share.map(|share| format!(", and stream reaches {share:.0}% of that"));
    Some(format!(
        "This CPU has a shortcut for lines of zeros, which floor takes and a struct page cannot. \
         For {}, the fastest fill with another constant (floor-nonzero) takes {:.2} times as long{}.",
        rows[0].mode,
        other.median / zeros.median,
        reached.unwrap_or_default()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(floor: &[f64], other: &[f64], stream: &[f64]) -> Option<String> {
        let rows = [
            ("floor", floor),
            ("floor-nonzero", other),
            ("stream", stream),
        ];
        let rows = rows.map(|(method, samples)| Row {
            method: method.into(),
            samples: samples.to_vec(),
            ..Row::default()
        });
        zero_shortcut(&rows.each_ref())
    }

    #[test]
    fn only_enough_steady_samples_make_a_claim() {
        let (fast, slow) = (&[10.0; 6], &[20.0; 6]);
        let said = claim(fast, slow, slow).unwrap();
        assert!(said.ends_with("2.00 times as long, and stream reaches 100% of that."));
        assert_eq!(claim(fast, fast, fast), None);
        assert_eq!(claim(&[10.0], &[20.0], &[20.0]), None);
        assert_eq!(
            claim(fast, &[20.0, 20.0, 20.0, 20.0, 20.0, 50.0], slow),
            None
        );
        assert_eq!(claim(fast, slow, fast), None);
    }
}
