// SPDX-License-Identifier: GPL-2.0

//! Every interleaving of the CPUs that meet at one section of a lazy range, under loom.

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use loom::sync::Arc;
use loom::thread;

include!("../src/atomic_word.rs");

#[allow(dead_code)]
#[path = "../../../src/memmap/lazy.rs"]
mod lazy;

use lazy::{Section, Unavailable};

struct Cpu(u32);

impl lazy::Cpu for Cpu {
    fn id(&self) -> u32 {
        self.0
    }

    fn relax(&self) {
        thread::yield_now();
    }
}

/// A section of one page. loom fails on any access to `writes` that races with another.
#[derive(Default)]
struct World {
    section: Section<1>,
    writes: UnsafeCell<u32>,
    is_mapped: AtomicBool,
    finished: AtomicU64,
}

impl World {
    fn write(&self) {
        // SAFETY: loom checks that the access is exclusive.
        self.writes.with_mut(|writes| unsafe { *writes += 1 });
    }

    fn writes(&self) -> u32 {
        // SAFETY: loom checks that no write races with it.
        self.writes.with(|writes| unsafe { *writes })
    }

    fn count(&self, result: Result<bool, Unavailable>) -> bool {
        self.finished
            .fetch_add((result == Ok(true)).into(), Ordering::Relaxed);
        result.is_ok()
    }

    fn touch(&self, cpu: u32) -> bool {
        self.count(self.section.touch(&Cpu(cpu), |state| {
            if state.is_armed {
                self.write();
            }
            assert!(
                !self.is_mapped.swap(true, Ordering::Release),
                "mapped twice"
            );
            1
        }))
    }

    fn arm(&self) {
        if !self.section.arm_if_unmapped() {
            self.count(self.section.arm(&Cpu(0), || self.write()));
        }
    }
}

/// Runs `first` and `second` on two CPUs, and then `check`, in every possible order.
fn model(armed: bool, first: fn(&World), second: fn(&World), check: fn(&World)) {
    loom::model(move || {
        let world = Arc::new(World::default());
        world.section.add(0);
        if armed {
            world.arm();
        }
        let shared = world.clone();
        let other = thread::spawn(move || second(&shared));
        first(&world);
        other.join().unwrap();
        check(&world);
        assert_eq!(world.finished.load(Ordering::Relaxed), 1);
    });
}

#[test]
fn both_of_two_faults_find_it_written_once() {
    model(
        true,
        |world| assert!(world.touch(0) && world.writes() == 1),
        |world| assert!(world.touch(1) && world.writes() == 1),
        |_| (),
    );
}

#[test]
fn a_fault_during_the_bind_does_not_leave_it_blank() {
    model(
        false,
        World::arm,
        |world| assert!(world.touch(1)),
        |world| assert_eq!(world.writes(), 1),
    );
}

#[test]
fn nothing_is_mapped_behind_an_unbind() {
    let remove = |world: &World| {
        let mut seen = 0;
        world.count(world.section.remove(&Cpu(0), |state| seen = state.mapped));
        // The memory is the kernel's again.
        world.write();
        assert_eq!(world.is_mapped.load(Ordering::Relaxed), seen == 1);
    };
    model(
        true,
        remove,
        |world| _ = world.touch(1),
        |world| assert!(!world.touch(0)),
    );
}

#[test]
fn a_cpu_never_waits_for_itself() {
    let interrupted = |world: &World| {
        let nmi = || {
            assert_eq!(
                world.section.touch(&Cpu(0), |_| 1),
                Err(Unavailable::Nested)
            )
        };
        world.count(world.section.hold(&Cpu(0), nmi));
    };
    model(true, interrupted, |world| assert!(world.touch(1)), |_| ());
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_sees_a_write_outside_the_lock() {
    model(true, World::write, |world| _ = world.touch(1), |_| ());
}
