// SPDX-License-Identifier: GPL-2.0

//! Writes all that is unwritten of a range: on request, or by workers at idle priority.

#![forbid(unsafe_code)]

use super::{allocator::Allocator, range::LazyRange, reclaim::Reach};
use crate::{
    fill::{calibration::cpu_order, Delta, Stopped},
    methods::placement::Placement,
    sys::{
        context::MaySleep,
        kthread::{self, Thread},
        machine,
        mm::{
            frames::{Effort, Frame},
            layout::{PAGE_SIZE, PFNS_IN_PAGE, SECTION_PAGES},
        },
        time,
    },
    text::refusal::{refusal, Cause, Refusal},
};
use kernel::{prelude::*, sync::Arc};

/// Writes the section that is `index` after the first, if there is one.
fn populate_section(
    context: MaySleep<'_>,
    range: &LazyRange,
    index: u64,
    allocate: &mut dyn FnMut() -> Option<Frame>,
) -> Option<bool> {
    let all = &range.geometry().all;
    let first = all.start.align_down(SECTION_PAGES) + index * SECTION_PAGES;
    if first >= all.end {
        return None;
    }
    Some(range.populate(context, first..first + SECTION_PAGES, allocate))
}

/// The frames that it takes to finish `range`.
fn frames_to_finish(range: &LazyRange) -> u64 {
    match (range.is_overcommitted(), range.geometry().shares_tails) {
        (false, _) => 0,
        (true, true) => (2 * range.unwritten()) >> range.geometry().order,
        (true, false) => range.unwritten() / PFNS_IN_PAGE,
    }
}

/// Returns whether there was enough memory.
fn write_all(
    context: MaySleep<'_>,
    allocator: &Allocator,
    range: &LazyRange,
    stopped: &dyn Fn() -> bool,
) -> Result<bool, Stopped> {
    let emergencies = allocator.reclaimer.emergencies.load();
    let allocate = &mut || {
        let is_calm = allocator.reclaimer.emergencies.load() == emergencies;
        Frame::new(context, range.geometry().node, Effort::Reclaim).filter(|_| is_calm)
    };
    // Another round follows if a bind, an unbind, a sweep or another's last write was in progress.
    while !range.seal(context) {
        if range.is_binding() || range.unwritten() == 0 {
            time::pause(Delta::from_millis(1));
        }
        for index in 0.. {
            match populate_section(context, range, index, allocate).filter(|_| !range.is_binding())
            {
                _ if stopped() => return Err(Stopped),
                Some(false) => return Ok(false),
                Some(true) => {}
                None => break,
            }
        }
    }
    Ok(true)
}

/// Finishes `range`. If its frames do not fit, it stays lazy, and those that are idle are given back.
pub(super) fn finish(
    context: MaySleep<'_>,
    allocator: &Allocator,
    range: &LazyRange,
    stopped: &dyn Fn() -> bool,
) -> Result<(), Refusal> {
    let needed = frames_to_finish(range);
    if needed < machine::total_pages() as u64 {
        range.account.finishers.fetch_add(1);
        let result = write_all(context, allocator, range, stopped);
        range.account.finishers.fetch_add(1u64.wrapping_neg());
        if result == Ok(true) {
            return Ok(());
        }
        allocator
            .reclaimer
            .give_back(context, range, Reach::Unmapped);
        result?;
    }
    range.account.refused_finishes.fetch_add(1);
    allocator.refuse(range.name(), Some(&range.account), "finishing it");
    Err(refusal!(
        NoMemory,
        "the unwritten struct pages of {} will not fit in free memory: {} MiB are needed; unbind the device or free memory",
        range.name(),
        (needed * PAGE_SIZE) >> 20
    ))
}

/// The body of a worker. Each takes the next section that no other has, and then whatever one that
/// lost its CPU has left. The range has its memory already.
fn work(context: MaySleep<'_>, range: &LazyRange) {
    /// Even an idle task gets a slice now and then, so it lets the probe end first.
    const DELAY_MS: u32 = 100;
    kthread::sleep(DELAY_MS);
    let write = |index| {
        !kthread::should_stop() && populate_section(context, range, index, &mut || None).is_some()
    };
    while write(range.account.dealt.fetch_add(1)) {}
    let mut index = 0;
    while range.is_unfinished() && write(index) {
        index += 1;
    }
}

/// Starts `count` workers, or as many as suit the machine. Each gets the CPUs of one last-level
/// cache, in the order in which a fill would.
pub(super) fn start_workers(range: &Arc<LazyRange>, count: Option<u32>) -> Result {
    /// An altmap may be persistent memory, which more writers slow down.
    const MOST_UNASKED: u32 = 4;
    let node = range.geometry().node;
    let placement = Placement::near(node);
    let count = count.unwrap_or(cpu_order::nearest_caches(placement.cpus()).min(MOST_UNASKED));
    for cpu in placement.cpus().iter().take(count as usize) {
        let (shared, cpus) = (range.clone(), placement.beside(cpu)?);
        let worker = Thread::spawn(c"pageinit-lazy", node, Some(&cpus), move |context| {
            work(context, &shared)
        })?;
        range.account.workers.lock().push(worker, GFP_KERNEL)?;
    }
    Ok(())
}
