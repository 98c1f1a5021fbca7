// SPDX-License-Identifier: GPL-2.0

//! `bench --mode hugetlb --method kernel`: how long this boot took over its gigantic pages.
//!
//! `hugetlb_bootmem_struct_page_init()` runs before any tracer or module can watch it, and
//! prints nothing. But `page_alloc_init_late()` prints the `Memory:` summary straight after it,
//! so the call fills the silence before that line.

use std::collections::BTreeMap;

use pageinit_memmap::{Geometry, Method};
use pageinit_results::{Row, OWN_REFERENCE};

use super::rows;
use crate::event::Sink;
use crate::failure::{Failure, Result};
use crate::system::kmsg::{Line, Log};
use crate::system::{page_size, read, read_number};

/// Messages that an interrupt or a timer may print at any moment.
const UNRELATED: [&str; 5] = ["random:", "clocksource:", "hrtimer:", "sched:", "tsc:"];

pub fn run(geometry: &Geometry, sink: &mut dyn Sink) -> Result<()> {
    let row = rows::row(geometry, Some(Method::Kernel));
    let pool = format!(
        "/sys/kernel/mm/hugepages/hugepages-{}kB/nr_hugepages",
        row.align / 1024
    );
    let (wanted, found) = (row.size / row.align, read_number(pool).unwrap_or(0));
    if found != wanted {
        return Err(Failure::unable(format!(
            "the guest booted with {found} gigantic pages, not {wanted}: it needs \
             CONFIG_HUGETLBFS and enough --memory"
        )));
    }
    let microseconds = silence(&Log::from_boot()?.drain()).ok_or_else(|| {
        Failure::unable("the kernel's log has no timed \"Memory:\" line to measure the boot by")
    })?;

    let optimized = read("/proc/sys/vm/hugetlb_optimize_vmemmap").is_ok_and(|on| on == "1");
    let pages = row.size / page_size();
    sink.note(
        "kernel is the real boot path, one sample a boot: the time between the log's \"Memory:\" \
         line and the line before it. Besides the tails it covers the heads, the pageblock types \
         and a little unrelated start-up work, and it is the first touch of the vmemmap's \
         memory. Compare it with another kernel's, not with the other methods.",
    );
    sink.samples(Row {
        ran: "boot".to_owned(),
        controls: BTreeMap::from_iter(optimized.then(|| ("hvo".into(), "on".into()))),
        threads: 1,
        pages,
        descriptors: if optimized { 0 } else { pages },
        reason: OWN_REFERENCE.to_owned(),
        samples: vec![microseconds as f64 * 1e3],
        ..row
    });
    Ok(())
}

/// The microseconds before the `Memory:` line in which the boot printed nothing.
fn silence(log: &[Line]) -> Option<u64> {
    let summary = log
        .iter()
        .position(|line| line.text.starts_with("Memory: "))?;
    let related = |line: &&Line| !UNRELATED.iter().any(|prefix| line.text.starts_with(prefix));
    let previous = log[..summary].iter().rfind(related)?;
    log[summary]
        .microseconds
        .checked_sub(previous.microseconds)
        .filter(|time| *time > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measures_back_from_the_summary_past_unrelated_lines() {
        let log = [
            (100, "smp: Brought up 1 node, 1 CPU"),
            (900, "node 0 deferred pages initialised in 0ms"),
            (2000, "random: crng init done"),
            (5900, "Memory: 1K/2K available"),
            (7000, "devtmpfs: initialized"),
        ]
        .map(|(microseconds, text)| Line {
            is_serious: false,
            microseconds,
            text: text.to_owned(),
        });
        assert_eq!(silence(&log), Some(5000));
        assert_eq!(silence(&log[..3]), None);
        assert_eq!(silence(&log[3..]), None);
    }
}
