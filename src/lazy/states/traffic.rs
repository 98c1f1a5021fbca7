// SPDX-License-Identifier: GPL-2.0

//! Keeps reclaim away from what DAX faults are working on.
//!
//! A fault passes through the gate of its *window* of the file, and then through the gate of the
//! *chunk* of the device that it maps. Reclaim closes a gate only if nobody is inside, and never
//! waits for one, since the fault inside may itself be waiting for memory. Many windows and chunks
//! share a gate, which at worst delays reclaim.

use crate::base::AtomicWord;

const CLOSED: u64 = 1 << 63;

/// Spreads keys over `count` places, which is a power of two.
#[inline]
pub fn place_of(key: u64, count: usize) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (key.wrapping_mul(GOLDEN_RATIO) >> 40) as usize & (count - 1)
}

/// Counts the faults that are inside, unless it is closed.
#[derive(Default)]
pub struct Gate(AtomicWord);

impl Gate {
    #[inline]
    fn change(&self, change: impl Fn(u64) -> u64) -> bool {
        let mut word = self.0.load();
        while word != CLOSED {
            match self.0.cmpxchg(word, change(word)) {
                Ok(_) => return true,
                Err(found) => word = found,
            }
        }
        false
    }

    /// Goes in, unless it is closed.
    #[inline]
    pub fn enter(&self) -> bool {
        self.change(|inside| inside.wrapping_add(1))
    }

    /// Comes out again.
    #[inline]
    pub fn leave(&self) {
        self.change(|inside| inside.wrapping_sub(1));
    }

    /// Whether nobody is inside.
    pub fn is_empty(&self) -> bool {
        self.0.load() & !CLOSED == 0
    }

    /// Closes it, if it is open and empty.
    pub fn close(&self) -> bool {
        self.0.cmpxchg(0, CLOSED).is_ok()
    }

    /// Opens it and empties it.
    pub fn open(&self) {
        self.0.store(0);
    }
}

/// The gates that one task is inside. Only that task reads them.
#[derive(Default)]
pub struct Visit {
    task: AtomicWord,
    /// The number of a gate, plus one.
    window: AtomicWord,
    chunk: AtomicWord,
}

impl Visit {
    /// Whether it is a fault on a file, and not on device-dax.
    #[inline]
    pub fn has_window(&self) -> bool {
        self.window.load() != 0
    }
}

/// `GATES` gates of each kind, and as many visits.
pub struct Traffic<const GATES: usize> {
    /// By [`place_of`] a file and an offset.
    pub windows: [Gate; GATES],
    /// By [`place_of`] a chunk's number.
    pub chunks: [Gate; GATES],
    /// By [`place_of`] a task, or a little further on.
    pub visits: [Visit; GATES],
}

impl<const GATES: usize> Traffic<GATES> {
    #[inline]
    fn visits_near(&self, task: u64) -> impl Iterator<Item = &Visit> {
        const REACH: usize = 8;
        let first = place_of(task, GATES);
        (0..REACH).map(move |step| &self.visits[first.wrapping_add(step) % GATES])
    }

    /// The gate of a chunk.
    pub fn chunk(&self, chunk: u64) -> &Gate {
        &self.chunks[place_of(chunk, GATES)]
    }

    /// Notes that `task` is in a fault, unless too many others are. If it has entered the gate
    /// numbered `window`, the visit takes that over.
    pub fn begin(&self, task: u64, window: Option<usize>) -> Option<&Visit> {
        let mut visits = self.visits_near(task);
        let visit = visits.find(|it| it.task.cmpxchg(0, task).is_ok())?;
        visit.window.store(window.map_or(0, |gate| gate as u64 + 1));
        Some(visit)
    }

    /// The visit of `task`.
    pub fn find(&self, task: u64) -> Option<&Visit> {
        self.visits_near(task).find(|it| it.task.load() == task)
    }

    /// Moves `visit` into the gate of `chunk`, unless that is closed.
    pub fn enter_chunk(&self, visit: &Visit, chunk: u64) -> bool {
        let gate = place_of(chunk, GATES);
        if !self.chunks[gate].enter() {
            return false;
        }
        Self::leave(&self.chunks, &visit.chunk);
        visit.chunk.store(gate as u64 + 1);
        true
    }

    fn leave(gates: &[Gate], number: &AtomicWord) {
        if let Some(gate) = number.load().checked_sub(1) {
            gates[gate as usize].leave();
            number.store(0);
        }
    }

    /// Leaves the gates of `visit`, and frees it.
    pub fn end(&self, visit: &Visit) {
        Self::leave(&self.chunks, &visit.chunk);
        Self::leave(&self.windows, &visit.window);
        visit.task.store(0);
    }
}
