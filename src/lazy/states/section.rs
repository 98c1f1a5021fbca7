// SPDX-License-Identifier: GPL-2.0

//! The states of a section of a lazy range, and of each page of its vmemmap.
//!
//! ```text
//! section:  absent --add--> blank --arm--> armed --remove--> absent
//!
//! page:     shared <--map_shared-- vacant --map--> mapped --freeze--> frozen
//!              '---unmap_shared------^ ^              ^------map--------|
//!                                      '------------release-------------'
//! ```
//!
//! While a section is *blank* the recipe is not known, and a page is mapped unwritten, as the
//! kernel has it at that point of a bind. Arming writes those pages. From then on a page is
//! written before it is mapped.
//!
//! A *frozen* page keeps its frame, but any access faults. Once every TLB has been flushed, a page
//! that is still frozen cannot change, so it can be compared with the recipe and freed.

#![forbid(unsafe_code)]

use crate::{
    base::AtomicWord,
    fill::{Entry, Pfn},
};

const ADDED: u64 = 1 << 0;
const ARMED: u64 = 1 << 1;
const SHOWS_SHARED: u64 = 1 << 2;
const MAPPED_SHIFT: u32 = 4;
const MAPPED_MASK: u64 = 0xfff;
const SHARED_COUNT_SHIFT: u32 = 16;
const OWNER_SHIFT: u32 = 32;

/// The place of an [`Entry`], for the holder of its section.
pub trait Slot {
    /// Reads it.
    fn get(&self) -> Entry;
    /// Writes it.
    fn set(&self, entry: Entry);
}

/// Why a page was not mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapError {
    /// There was no frame for it.
    NoMemory,
    /// A TLB may still hold the shared page, so that must be unmapped and flushed first.
    SharedPage,
    /// Its section has not been added yet, or has been removed.
    Absent,
    /// The caller has interrupted the holder of its section, and so can never wait for it.
    Nested,
}

/// A section, as its holder sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Whether what is mapped has been written, and what is mapped next must be.
    pub is_armed: bool,
    /// How many pages of its vmemmap have memory.
    pub mapped: u64,
    /// Whether an entry or a TLB may show the shared page.
    pub shows_shared: bool,
    /// Counts the mappings of the shared page, so that one made during a flush is noticed.
    pub shared_count: u16,
}

impl State {
    /// Makes a page writable, and returns its frame. `frame` is asked only for a vacant page, and
    /// must have written it if the section is armed.
    pub fn map(
        &mut self,
        slot: &impl Slot,
        frame: impl FnOnce() -> Option<Pfn>,
    ) -> Result<Pfn, MapError> {
        let frame = match slot.get() {
            Entry::Mapped(frame) => return Ok(frame),
            Entry::Frozen(frame) => frame,
            _ if self.shows_shared => return Err(MapError::SharedPage),
            Entry::Vacant | Entry::Shared(_) => {
                let frame = frame().ok_or(MapError::NoMemory)?;
                self.mapped += 1;
                frame
            }
        };
        slot.set(Entry::Mapped(frame));
        Ok(frame)
    }

    /// Notes that an entry is about to show the shared page.
    pub fn map_shared(&mut self) {
        self.shows_shared = true;
        self.shared_count = self.shared_count.wrapping_add(1);
    }

    /// Notes that every TLB has been flushed since the shared page was unmapped, with the section
    /// in `cleared`. That counts unless it has been mapped again since.
    pub fn shared_is_flushed(&mut self, cleared: State) {
        self.shows_shared &= self.shared_count != cleared.shared_count;
    }

    /// Freezes a page, if it is mapped.
    pub fn freeze(&self, slot: &impl Slot) {
        if let Entry::Mapped(frame) = slot.get() {
            slot.set(Entry::Frozen(frame));
        }
    }

    /// Takes the frame of a page that is still frozen and is idle, or else thaws it. Every TLB
    /// must have been flushed since it was frozen.
    pub fn release(&mut self, slot: &impl Slot, is_idle: impl FnOnce(Pfn) -> bool) -> Option<Pfn> {
        let Entry::Frozen(frame) = slot.get() else {
            return None;
        };
        if !is_idle(frame) {
            slot.set(Entry::Mapped(frame));
            return None;
        }
        slot.set(Entry::Vacant);
        self.mapped -= 1;
        Some(frame)
    }

    fn decode(word: u64) -> Option<Self> {
        if word & ADDED == 0 {
            return None;
        }
        Some(Self {
            is_armed: word & ARMED != 0,
            mapped: (word >> MAPPED_SHIFT) & MAPPED_MASK,
            shows_shared: word & SHOWS_SHARED != 0,
            shared_count: (word >> SHARED_COUNT_SHIFT) as u16,
        })
    }

    fn encode(self) -> u64 {
        ADDED
            | (u64::from(self.is_armed) * ARMED)
            | (u64::from(self.shows_shared) * SHOWS_SHARED)
            | (self.mapped << MAPPED_SHIFT)
            | (u64::from(self.shared_count) << SHARED_COUNT_SHIFT)
    }
}

/// The CPU of a caller, which must not be switched out while it holds a section.
pub trait Cpu {
    /// Its number.
    fn id(&self) -> u32;
    /// Pauses while another holds the section.
    fn relax(&self);
}

/// The state and the lock of one section, in a word.
#[derive(Default)]
pub struct Section(AtomicWord);

impl Section {
    /// Its state a moment ago, unless it was absent.
    pub fn peek(&self) -> Option<State> {
        State::decode(self.0.load())
    }

    /// Gives an absent section its first state.
    pub fn add(&self, state: State) {
        self.0.store(state.encode());
    }

    /// Arms a blank section that nobody holds and that has nothing mapped, in one step.
    /// Returns whether it was such a section.
    pub fn arm_if_unmapped(&self) -> bool {
        self.0.cmpxchg(ADDED, ADDED | ARMED).is_ok()
    }

    #[inline(always)]
    fn lock(&self, cpu: &impl Cpu) -> Result<State, MapError> {
        let owner = u64::from(cpu.id()) + 1;
        loop {
            let word = self.0.load();
            let state = State::decode(word).ok_or(MapError::Absent)?;
            match word >> OWNER_SHIFT {
                0 if self.0.cmpxchg(word, word | (owner << OWNER_SHIFT)).is_ok() => {
                    return Ok(state)
                }
                holder if holder == owner => return Err(MapError::Nested),
                _ => cpu.relax(),
            }
        }
    }

    /// Runs `work` while nobody else can change the section.
    #[inline(always)]
    pub fn hold<T>(
        &self,
        cpu: &impl Cpu,
        work: impl FnOnce(&mut State) -> T,
    ) -> Result<T, MapError> {
        let mut state = self.lock(cpu)?;
        let result = work(&mut state);
        self.0.store(state.encode());
        Ok(result)
    }

    /// The same, after which the section is absent.
    pub fn remove<T>(
        &self,
        cpu: &impl Cpu,
        work: impl FnOnce(&mut State) -> T,
    ) -> Result<T, MapError> {
        let result = work(&mut self.lock(cpu)?);
        self.0.store(0);
        Ok(result)
    }
}
