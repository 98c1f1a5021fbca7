// SPDX-License-Identifier: GPL-2.0

//! Every interleaving of the CPUs that meet at one page of a lazy vmemmap, under loom.
//!
//! The model has a page table entry, a TLB for the CPU that writes, and frames. loom fails on any
//! access to a frame that races with another.

use loom::cell::UnsafeCell;
use loom::sync::atomic::{fence, AtomicU64, Ordering};
use loom::sync::{Arc, Mutex};
use loom::thread;

use fill::{Entry, Pfn};
use pageinit_memmap::fill;

#[allow(dead_code)]
mod base {
    use super::{fence, AtomicU64, Ordering};

    include!("../src/atomic_word.rs");
}

#[allow(dead_code)]
#[path = "../../../src/lazy/states/section.rs"]
mod lazy;
#[path = "../../../src/lazy/states/windows.rs"]
mod windows;

use lazy::{MapError, Section, Slot, State};

/// What a frame holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Bytes {
    #[default]
    Free,
    Blank,
    Recipe,
    Used,
}

struct Cpu(u32);

impl lazy::Cpu for Cpu {
    fn id(&self) -> u32 {
        self.0
    }

    fn relax(&self) {
        thread::yield_now();
    }
}

const FIRST: Pfn = Pfn::new(0);
const SHARED: Pfn = Pfn::new(3);

#[derive(Default)]
struct World {
    section: Section,
    entry: AtomicU64,
    /// The entry that CPU 1 has cached. A flush waits for an access in progress, as an IPI does.
    tlb: Mutex<Option<Entry>>,
    frames: [UnsafeCell<Bytes>; 3],
    allocated: AtomicU64,
    /// The references that DAX faults have to the frame.
    holds: AtomicU64,
    fault: windows::Presence,
    writeback: windows::Presence,
}

impl Slot for World {
    fn get(&self) -> Entry {
        let word = self.entry.load(Ordering::Acquire);
        [
            Entry::Vacant,
            Entry::Shared(Pfn::new(word / 4)),
            Entry::Mapped(Pfn::new(word / 4)),
            Entry::Frozen(Pfn::new(word / 4)),
        ][word as usize % 4]
    }

    fn set(&self, entry: Entry) {
        let word = match entry {
            Entry::Vacant => 0,
            Entry::Shared(frame) => frame.number() * 4 + 1,
            Entry::Mapped(frame) => frame.number() * 4 + 2,
            Entry::Frozen(frame) => frame.number() * 4 + 3,
        };
        self.entry.store(word, Ordering::Release);
    }
}

impl World {
    fn swap(&self, frame: Pfn, bytes: Bytes) -> Bytes {
        // SAFETY: loom checks that the access is exclusive.
        self.frames[frame.raw()].with_mut(|it| unsafe { it.replace(bytes) })
    }

    fn read(&self, frame: Pfn) -> Bytes {
        // SAFETY: loom checks that no write races with it.
        self.frames[frame.raw()].with(|it| unsafe { *it })
    }

    /// What the page holds in the end, unless it has no frame.
    fn contents(&self) -> Option<Bytes> {
        match self.get() {
            Entry::Mapped(frame) => Some(self.read(frame)),
            Entry::Vacant => None,
            entry => panic!("it is left {entry:?}"),
        }
    }

    fn map(&self, cpu: u32, has_memory: bool) -> Result<Pfn, MapError> {
        self.section.hold(&Cpu(cpu), |state| {
            let bytes = if state.is_armed {
                Bytes::Recipe
            } else {
                Bytes::Blank
            };
            state.map(self, || {
                let frame =
                    has_memory.then(|| Pfn::new(self.allocated.fetch_add(1, Ordering::Relaxed)))?;
                assert_eq!(self.swap(frame, bytes), Bytes::Free);
                Some(frame)
            })
        })?
    }

    /// Runs `work` on CPU 1 with the entry that its TLB has or gets, if that is valid.
    fn access<T>(&self, work: impl FnOnce(Entry) -> Option<T>) -> Option<T> {
        let mut tlb = self.tlb.lock().unwrap();
        let entry = tlb.unwrap_or_else(|| self.get());
        let result = work(entry);
        // A fault drops the entry.
        *tlb = result.as_ref().map(|_| entry);
        result
    }

    /// Writes the page on CPU 1, through as many faults as it takes.
    fn write(&self, has_memory: bool) {
        let store = |entry| match entry {
            Entry::Mapped(frame) => Some(self.swap(frame, Bytes::Used)),
            _ => None,
        };
        loop {
            if let Some(old) = self.access(store) {
                return assert_ne!(old, Bytes::Free, "a write to a freed frame");
            }
            self.map(1, has_memory).expect("a fault without memory");
        }
    }

    fn flush(&self) {
        *self.tlb.lock().unwrap() = None;
    }

    fn arm(&self) {
        if self.section.arm_if_unmapped() {
            return;
        }
        let arm = |state: &mut State| {
            if let Entry::Mapped(frame) = self.get() {
                self.swap(frame, Bytes::Recipe);
            }
            state.is_armed = true;
        };
        self.section.hold(&Cpu(0), arm).unwrap();
    }

    fn sweep(&self, flushes: bool, heeds_holds: bool) {
        let _ = self.section.hold(&Cpu(0), |state| state.freeze(self));
        if flushes {
            self.flush();
        }
        let is_idle = |frame| {
            (!heeds_holds || self.holds.load(Ordering::Acquire) == 0)
                && self.read(frame) == Bytes::Recipe
        };
        let release = |state: &mut State| state.release(self, is_idle);
        if let Ok(Some(frame)) = self.section.hold(&Cpu(0), release) {
            self.swap(frame, Bytes::Free);
        }
    }

    /// A DAX fault gets its page while it may sleep, and then writes it with no memory to be had.
    fn dax_fault(&self) {
        let hold = |_: &mut State| {
            let is_mapped = matches!(self.get(), Entry::Mapped(_));
            self.holds.fetch_add(is_mapped.into(), Ordering::Relaxed);
            is_mapped
        };
        while !self.section.hold(&Cpu(1), hold).unwrap() {
            self.map(1, true).unwrap();
        }
        self.write(false);
        self.holds.fetch_sub(1, Ordering::Release);
    }

    /// Reads the page on CPU 1 without memory. Returns what it saw.
    fn read_without_memory(&self) -> Bytes {
        let load = |entry| match entry {
            Entry::Mapped(frame) => Some(self.read(frame)),
            Entry::Shared(_) => Some(Bytes::Recipe),
            _ => None,
        };
        let lend = |state: &mut State| {
            if self.get() == Entry::Vacant {
                state.map_shared();
                self.set(Entry::Shared(SHARED));
            }
        };
        self.access(load).unwrap_or_else(|| {
            self.section.hold(&Cpu(1), lend).unwrap();
            self.access(load).unwrap_or(Bytes::Recipe)
        })
    }

    /// Gives the page a frame of its own on CPU 0, whatever has been lent.
    fn promote(&self) {
        while self.map(0, true) == Err(MapError::SharedPage) {
            let revoke = |state: &mut State| {
                self.set(Entry::Vacant);
                *state
            };
            let cleared = self.section.hold(&Cpu(0), revoke).unwrap();
            self.flush();
            self.section
                .hold(&Cpu(0), |state| state.shared_is_flushed(cleared))
                .unwrap();
        }
    }
}

fn blank(world: &World) {
    world.section.add(State::default());
}

fn armed(world: &World) {
    blank(world);
    world.arm();
}

/// With an idle frame, which CPU 1 has in its TLB.
fn cached(world: &World) {
    armed(world);
    world.map(0, true).unwrap();
    world.access(Some);
}

/// Runs `first` and `second` on two CPUs, between `start` and `check`, in every possible order.
fn model(start: fn(&World), first: fn(&World), second: fn(&World), check: fn(&World)) {
    loom::model(move || {
        let world = Arc::new(World::default());
        start(&world);
        let shared = world.clone();
        let other = thread::spawn(move || second(&shared));
        first(&world);
        other.join().unwrap();
        check(&world);
    });
}

fn is_used(world: &World) {
    assert_eq!(world.contents(), Some(Bytes::Used), "a write is lost");
    assert_eq!(world.section.peek().unwrap().mapped, 1);
}

#[test]
fn both_of_two_faults_find_the_same_frame() {
    let same = |world: &World| assert_eq!(world.allocated.load(Ordering::Relaxed), 1);
    model(
        armed,
        |it| assert_eq!(it.map(0, true), Ok(FIRST)),
        |it| assert_eq!(it.map(1, true), Ok(FIRST)),
        same,
    );
}

#[test]
fn a_fault_during_the_bind_does_not_leave_it_blank() {
    let written = |world: &World| assert_eq!(world.contents(), Some(Bytes::Recipe));
    model(
        blank,
        World::arm,
        |it| _ = it.map(1, true).unwrap(),
        written,
    );
}

#[test]
fn nothing_is_mapped_behind_an_unbind() {
    let remove = |world: &World| {
        let seen = world.section.remove(&Cpu(0), |state| state.mapped).unwrap();
        assert_eq!(world.contents().is_some(), seen == 1);
    };
    model(
        armed,
        remove,
        |it| _ = it.map(1, true),
        |it| assert_eq!(it.map(0, true), Err(MapError::Absent)),
    );
}

#[test]
fn a_cpu_never_waits_for_itself() {
    let interrupted = |world: &World| {
        let nmi = world.section.hold(&Cpu(0), |_| world.map(0, true));
        assert_eq!(nmi, Ok(Err(MapError::Nested)));
    };
    model(armed, interrupted, |it| it.write(true), is_used);
}

#[test]
fn an_idle_page_is_freed() {
    model(
        cached,
        |it| it.sweep(true, true),
        |_| (),
        |it| assert_eq!((it.contents(), it.read(FIRST)), (None, Bytes::Free)),
    );
}

#[test]
fn no_write_is_lost_to_a_sweep() {
    model(
        cached,
        |it| it.sweep(true, true),
        |it| it.write(true),
        is_used,
    );
}

#[test]
#[should_panic]
fn a_sweep_without_its_flush_loses_one() {
    model(
        cached,
        |it| it.sweep(false, true),
        |it| it.write(true),
        is_used,
    );
}

#[test]
fn a_dax_fault_needs_no_memory_once_it_has_its_page() {
    model(cached, |it| it.sweep(true, true), World::dax_fault, is_used);
}

#[test]
#[should_panic(expected = "a fault without memory")]
fn without_its_hold_it_does() {
    model(
        cached,
        |it| it.sweep(true, false),
        World::dax_fault,
        is_used,
    );
}

#[test]
fn no_tlb_keeps_the_shared_page_beside_a_private_one() {
    let is_current =
        |world: &World| assert!(world.tlb.lock().unwrap().is_none_or(|it| it == world.get()));
    let lent = |world: &World| {
        armed(world);
        world.read_without_memory();
    };
    model(
        lent,
        World::promote,
        |it| assert_eq!(it.read_without_memory(), Bytes::Recipe),
        is_current,
    );
}

#[test]
fn a_window_is_never_written_back_with_a_fault_inside() {
    const WINDOW: u64 = 7;
    let write_back = |world: &World| {
        let work = || _ = world.swap(FIRST, Bytes::Used);
        world
            .writeback
            .alone(WINDOW, [&world.fault].into_iter(), work);
    };
    let fault = |world: &World| {
        assert!(world.fault.enter(WINDOW));
        while world.writeback.is_in(WINDOW) {
            thread::yield_now();
        }
        world.swap(FIRST, Bytes::Used);
        world.fault.leave();
    };
    model(blank, write_back, fault, |it| {
        assert!(it.writeback.enter(WINDOW))
    });
}
