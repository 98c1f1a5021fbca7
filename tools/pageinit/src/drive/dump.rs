// SPDX-License-Identifier: GPL-2.0

//! Every `struct page` of a namespace, in a form that can be compared between boots.

use std::fmt;

use super::pageblocks::{Flags, Pageblocks};
use crate::event::Vmemmap;

/// Stand for the two kinds of address that move between boots. No CPU has such addresses.
const PGMAP: u64 = 0x5047_4d41_5000_0000;
const VMEMMAP: u64 = 0x564d_0000_0000_0000;

/// `struct page`s of which each is `step` more than the one before, word by word.
struct Stretch {
    count: u64,
    step: Vec<u64>,
}

/// Its memory grows with the compound pages, and not with the `struct page`s.
pub struct Dump {
    pub at: Vmemmap,
    /// Its pageblocks, if they could be read.
    pub pageblocks: Option<Pageblocks>,
    stretches: Vec<Stretch>,
    last: Vec<u64>,
}

/// A word of a dump.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Word(pub u64);

/// The bytes in a [`Word`].
pub const WORD: u64 = 8;

impl Word {
    /// Its `size` bytes from `start`. A small number is taken for a signed count.
    pub fn part(self, start: u64, size: u64) -> String {
        if size == WORD {
            return self.to_string();
        }
        let unused = 8 * (WORD - size);
        let topmost = self.0 >> (8 * start) << unused;
        match i16::try_from(topmost as i64 >> unused) {
            Ok(count) => count.to_string(),
            Err(_) => format!("{:#x}", topmost >> unused),
        }
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            PGMAP => f.write_str("the pagemap"),
            word if word >> 48 == VMEMMAP >> 48 => write!(f, "the memmap + {:#x}", word - VMEMMAP),
            word => write!(f, "{word:#x}"),
        }
    }
}

/// Where a dump first differs from another.
#[derive(Debug, PartialEq)]
pub enum Difference {
    /// They have so many `struct page`s of so many bytes.
    Extent([(u64, u64); 2]),
    /// The first byte that differs, and the words that it is in.
    Byte {
        pfn: u64,
        offset: u64,
        words: [Word; 2],
    },
    /// The `struct page`s are equal, and this is the first pageblock that is not.
    Pageblock { pfn: u64, flags: [Flags; 2] },
}

impl Dump {
    pub fn new(at: Vmemmap) -> Self {
        let last = vec![0; at.struct_page as usize / 8];
        Self {
            at,
            pageblocks: None,
            stretches: Vec::new(),
            last,
        }
    }

    /// Appends whole `struct page`s.
    pub fn extend(&mut self, bytes: &[u8]) {
        let (at, mut step) = (&self.at, self.last.clone());
        for page in bytes.chunks_exact(at.struct_page as usize) {
            for ((word, last), step) in page.chunks_exact(8).zip(&mut self.last).zip(&mut step) {
                let word = u64::from_le_bytes(word.try_into().expect("it has eight bytes"));
                let word = match word.wrapping_sub(at.address) {
                    _ if word == at.pgmap => PGMAP,
                    offset if offset < at.pages * at.struct_page => VMEMMAP + offset,
                    _ => word,
                };
                (*step, *last) = (word.wrapping_sub(*last), word);
            }
            match self.stretches.last_mut() {
                Some(stretch) if stretch.step == step => stretch.count += 1,
                _ => self.stretches.push(Stretch {
                    count: 1,
                    step: step.clone(),
                }),
            }
        }
    }

    fn steps(&self) -> impl Iterator<Item = &[u64]> {
        self.stretches
            .iter()
            .flat_map(|it| (0..it.count).map(|_| &it.step[..]))
    }

    /// Where it first differs from `base`. Each pair has its own value first.
    pub fn against(&self, base: &Self) -> Option<Difference> {
        let extents = [self, base].map(|dump| (dump.at.pages, dump.at.struct_page));
        if extents[0] != extents[1] {
            return Some(Difference::Extent(extents));
        }
        self.first_byte(base).or_else(|| self.first_pageblock(base))
    }

    fn first_pageblock(&self, base: &Self) -> Option<Difference> {
        let (own, other) = (self.pageblocks.as_ref()?, base.pageblocks.as_ref()?);
        let (own, other) = own
            .iter()
            .zip(other)
            .find(|(own, other)| own.1 != other.1)?;
        Some(Difference::Pageblock {
            pfn: own.0,
            flags: [own.1, other.1],
        })
    }

    fn first_byte(&self, base: &Self) -> Option<Difference> {
        let mut pairs = (0..).zip(self.steps().zip(base.steps()));
        let (index, (own, other)) = pairs.find(|(_, (own, other))| own != other)?;
        let word = (0..own.len()).find(|&at| own[at] != other[at])?;
        let [own, other] = [self, base].map(|dump| {
            let steps = dump.steps().take(index as usize + 1);
            steps.fold(0u64, |sum, step| sum.wrapping_add(step[word]))
        });
        Some(Difference::Byte {
            pfn: self.at.pfn + index,
            offset: word as u64 * 8 + u64::from((own ^ other).trailing_zeros() / 8),
            words: [Word(own), Word(other)],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A hundred `struct page`s of a flag, a pagemap and a pointer to themselves, after `change`.
    fn dump(address: u64, pgmap: u64, change: impl Fn(&mut [u64])) -> Dump {
        let mut words =
            Vec::from_iter((0..100).flat_map(|page| [0x2000, pgmap, address + page * 24]));
        change(&mut words);
        let mut dump = Dump::new(Vmemmap {
            pfn: 0x1000,
            address,
            pages: 100,
            struct_page: 24,
            pgmap,
            ..Vmemmap::default()
        });
        dump.extend(&Vec::from_iter(
            words.iter().flat_map(|word| word.to_le_bytes()),
        ));
        dump
    }

    #[test]
    fn only_the_addresses_that_move_may_differ() {
        let base = dump(0xffff_ea00_0000_0000, 0xffff_8880_0000_1000, |_| ());
        let against = |change: fn(&mut [u64])| {
            dump(0xffff_f000_0000_0000, 0xffff_9000_0000_2040, change).against(&base)
        };
        assert_eq!((against(|_| ()), base.stretches.len()), (None, 2));
        let place = |change| match against(change) {
            Some(Difference::Byte { pfn, offset, words }) => {
                format!("{pfn:#x} {offset} {} {}", words[0], words[1])
            }
            other => panic!("{other:?}"),
        };
        assert_eq!(place(|words| words[297] = 0), "0x1063 1 0x0 0x2000");
        assert_eq!(
            place(|words| words[5] += 24),
            "0x1001 16 the memmap + 0x30 the memmap + 0x18"
        );
        assert!(place(|words| words[1] += 8).ends_with("0xffff900000002048 the pagemap"));
    }
}
