// SPDX-License-Identifier: GPL-2.0

//! The types of a namespace's pageblocks, which the kernel keeps beside its `struct page`s.
//!
//! No file shows them for ZONE_DEVICE, so the host follows `mem_section` through the guest's memory.

use std::fmt;

use pageinit_guest::Kernel;

use crate::event::Vmemmap;
use crate::failure::Result;
use crate::units::MIB;

/// What one bit of a section's `subsection_map` stands for.
const SUBSECTION: u64 = 2 * MIB;
const POINTER: u64 = 8;

/// The flags of one pageblock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags(u8);

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("unmovable"),
            1 => f.write_str("movable"),
            2 => f.write_str("reclaimable"),
            other => write!(f, "flagged {other:#x}"),
        }
    }
}

/// The first PFN and the flags of each pageblock of a namespace.
pub type Pageblocks = Vec<(u64, Flags)>;

/// How a kernel lays out its sections. Sizes and offsets are in bytes.
pub struct Layout {
    page_size: u64,
    section_pages: u64,
    /// The size of a `struct mem_section`, and the offset of its `usage`.
    entry_size: u64,
    usage: u64,
    /// The offset of `pageblock_flags` in `struct mem_section_usage`.
    flags: u64,
    bits_per_block: u64,
}

impl Layout {
    /// That of `kernel`, if it has type information.
    pub fn of(kernel: &Kernel) -> Result<Option<Self>> {
        let types = kernel.types()?;
        let (Some(usage), Some(flags), Some(subsections)) = (
            types.member("mem_section", "usage"),
            types.member("mem_section_usage", "pageblock_flags"),
            types.member("mem_section_usage", "subsection_map"),
        ) else {
            return Ok(None);
        };
        let page_size = kernel.config.page_size();
        Ok(Some(Self {
            page_size,
            section_pages: subsections.size * 8 * SUBSECTION / page_size,
            entry_size: types.size("mem_section"),
            usage: usage.offset,
            flags: flags.offset,
            // Linux 6.17 gave isolation a bit of its own, and so doubled the four.
            bits_per_block: if kernel.version() < (6, 17) { 4 } else { 8 },
        }))
    }

    /// The pageblocks that start in a namespace, if the guest knows where `mem_section` is.
    /// `read` gives so many bytes from an address.
    pub fn read(
        &self,
        at: &Vmemmap,
        mut read: impl FnMut(u64, u64) -> Result<Vec<u8>>,
    ) -> Result<Option<Pageblocks>> {
        let Some(sections) = at.sections else {
            return Ok(None);
        };
        let (end, block) = (at.pfn + at.pages, sections.pageblock_pages);
        let roots = pointer(&read(sections.address, POINTER)?);
        let per_root = self.page_size / self.entry_size;
        let flag_bytes = (self.section_pages / block * self.bits_per_block).div_ceil(8);
        let mask = u8::MAX >> (8 - self.bits_per_block);

        let (mut blocks, mut root, mut flags) = (Vec::new(), Vec::new(), Vec::new());
        for pfn in (at.pfn.next_multiple_of(block)..end).step_by(block as usize) {
            let (section, within) = (pfn / self.section_pages, pfn % self.section_pages);
            if blocks.is_empty() || within == 0 {
                if blocks.is_empty() || section % per_root == 0 {
                    let address = pointer(&read(roots + section / per_root * POINTER, POINTER)?);
                    root = read(address, self.page_size)?;
                }
                let offset = section % per_root * self.entry_size + self.usage;
                flags = read(pointer(&root[offset as usize..]) + self.flags, flag_bytes)?;
            }
            let bit = within / block * self.bits_per_block;
            blocks.push((pfn, Flags((flags[bit as usize / 8] >> (bit % 8)) & mask)));
        }
        Ok(Some(blocks))
    }
}

/// The pointer that `bytes` start with.
fn pointer(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().expect("a whole pointer was read"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Sections;

    /// Two roots of two sections, each of four pageblocks. The namespace starts in the second.
    #[test]
    fn blocks_are_found_across_sections_and_roots() {
        let mut memory = [0u64; 20];
        memory[..3].copy_from_slice(&[8, 32, 64]);
        (memory[7], memory[9]) = (96, 112);
        let at = Vmemmap {
            pfn: 11,
            pages: 9,
            sections: Some(Sections {
                address: 0,
                pageblock_pages: 2,
            }),
            ..Vmemmap::default()
        };
        for (bits_per_block, second, third) in [(8, 0x0201_0909, 0x0909_0100), (4, 0x2199, 0x9910)]
        {
            (memory[13], memory[15]) = (second, third);
            let bytes = memory.map(u64::to_le_bytes).concat();
            let layout = Layout {
                page_size: 32,
                section_pages: 8,
                entry_size: 16,
                usage: 8,
                flags: 8,
                bits_per_block,
            };
            let read = |from, size| Ok(bytes[from as usize..][..size as usize].to_vec());
            let expected = [(12, 1), (14, 2), (16, 0), (18, 1)].map(|(pfn, it)| (pfn, Flags(it)));
            assert_eq!(layout.read(&at, read).unwrap().unwrap(), expected);
        }
    }
}
