// SPDX-License-Identifier: GPL-2.0

//! What the floors tell about the CPU.

use pageinit_memmap::{Method, Named};
use pageinit_results::{statistics::Sample, Row};

/// Says so if `floor` owes its speed to writing zeros, which no initializer can.
pub(crate) fn zero_shortcut(rows: &[&Row]) -> Option<String> {
    let first = |method: Method| rows.iter().find(|row| row.method == method.name());
    let median = |method| Some(Sample::new(first(method)?.samples.clone())?.median());
    let (zeros, other) = (median(Method::Floor)?, median(Method::FloorNonzero)?);
    let reached = median(Method::Stream).map(|stream| {
        format!(
            ", and stream reaches {:.0}% of that",
            100.0 * other / stream
        )
    });
    (other > 1.1 * zeros).then(|| {
        format!(
            "This CPU has a shortcut for lines of zeros, which floor takes and descriptors cannot. For {}, \
             the fastest fill with another constant (floor-nonzero) takes {:.2} times as long{}.",
            rows[0].mode,
            other / zeros,
            reached.unwrap_or_default()
        )
    })
}
