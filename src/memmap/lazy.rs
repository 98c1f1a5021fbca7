// SPDX-License-Identifier: GPL-2.0

//! The state of one section of a lazy range.
//!
//! ```text
//!            add          arm            touch or finish
//!   absent -------> blank ------> pending ---------------> complete
//!      ^______________|______________|________________________|  remove
//! ```
//!
//! While it is *blank* the recipe is not known, and whatever is touched is mapped
//! unwritten, as the kernel has it at that point of a bind. Arming writes those parts.
//! From then on a part is written before it is mapped, and never again.

use crate::AtomicWord;

const ADDED: u64 = 1 << 0;
const ARMED: u64 = 1 << 1;
const MAPPED_SHIFT: u32 = 8;
const OWNER_SHIFT: u32 = 32;

/// A section, as its holder sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Whether what is mapped has been written, and what is mapped next must be.
    pub is_armed: bool,
    /// How many pages of its vmemmap are mapped.
    pub mapped: u64,
}

/// Why a section was left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// It has not been added yet, or has been removed.
    Absent,
    /// The caller has interrupted its holder, and so can never wait for it.
    Nested,
}

/// The CPU of a caller, which must not be switched out while it holds a section.
pub trait Cpu {
    /// Its number.
    fn id(&self) -> u32;
    /// Pauses while another holds the section.
    fn relax(&self);
}

/// One section with `PAGES` pages of vmemmap: its state and its lock, in a word.
///
/// A method that takes the lock returns whether the section has just stopped needing its range, by
/// becoming complete or by being removed before that. That happens exactly once.
#[derive(Default)]
pub struct Section<const PAGES: u64>(AtomicWord);

impl<const PAGES: u64> Section<PAGES> {
    fn decode(word: u64) -> Option<State> {
        (word & ADDED != 0).then_some(State {
            is_armed: word & ARMED != 0,
            mapped: (word & ((1 << OWNER_SHIFT) - 1)) >> MAPPED_SHIFT,
        })
    }

    fn encode(state: Option<State>) -> u64 {
        state.map_or(0, |it| {
            ADDED | (u64::from(it.is_armed) * ARMED) | (it.mapped << MAPPED_SHIFT)
        })
    }

    fn is_unfinished(state: Option<State>) -> bool {
        state.is_some_and(|it| !it.is_armed || it.mapped < PAGES)
    }

    /// Its state a moment ago, unless it was absent.
    pub fn peek(&self) -> Option<State> {
        Self::decode(self.0.load())
    }

    /// Makes an absent section blank, with `mapped` pages mapped already.
    pub fn add(&self, mapped: u64) {
        self.0.store(Self::encode(Some(State {
            is_armed: false,
            mapped,
        })));
    }

    fn change(
        &self,
        cpu: &impl Cpu,
        change: impl FnOnce(State) -> Option<State>,
    ) -> Result<bool, Unavailable> {
        let owner = u64::from(cpu.id()) + 1;
        let old = loop {
            let word = self.0.load();
            let state = Self::decode(word).ok_or(Unavailable::Absent)?;
            match word >> OWNER_SHIFT {
                0 if self.0.cmpxchg(word, word | (owner << OWNER_SHIFT)).is_ok() => break state,
                holder if holder == owner => return Err(Unavailable::Nested),
                _ => cpu.relax(),
            }
        };
        let new = change(old);
        self.0.store(Self::encode(new));
        Ok(Self::is_unfinished(Some(old)) && !Self::is_unfinished(new))
    }

    /// Calls `map`, unless all is mapped. It returns how many more pages it has mapped,
    /// and must have written them first if the section is armed.
    pub fn touch(
        &self,
        cpu: &impl Cpu,
        map: impl FnOnce(State) -> u64,
    ) -> Result<bool, Unavailable> {
        self.change(cpu, |mut state| {
            if state.mapped < PAGES {
                state.mapped += map(state);
            }
            Some(state)
        })
    }

    /// Arms a blank section. If some of it is mapped, `write` must write that.
    pub fn arm(&self, cpu: &impl Cpu, write: impl FnOnce()) -> Result<bool, Unavailable> {
        self.change(cpu, |state| {
            if !state.is_armed && state.mapped > 0 {
                write();
            }
            Some(State {
                is_armed: true,
                ..state
            })
        })
    }

    /// Arms a blank section that nobody holds and that has nothing mapped, in one step.
    /// Returns whether it was such a section.
    pub fn arm_if_unmapped(&self) -> bool {
        self.0.cmpxchg(ADDED, ADDED | ARMED).is_ok()
    }

    /// Runs `work` while nobody else can change the section.
    pub fn hold(&self, cpu: &impl Cpu, work: impl FnOnce()) -> Result<bool, Unavailable> {
        self.change(cpu, |state| {
            work();
            Some(state)
        })
    }

    /// Makes it absent, after `release` has seen its last state.
    pub fn remove(&self, cpu: &impl Cpu, release: impl FnOnce(State)) -> Result<bool, Unavailable> {
        self.change(cpu, |state| {
            release(state);
            None
        })
    }
}
