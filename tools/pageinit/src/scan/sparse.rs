// SPDX-License-Identifier: GPL-2.0

//! An EROFS image whose one file is a hole. mkfs.erofs would write every byte of it.

use std::os::unix::fs::FileExt;

use tempfile::NamedTempFile;

use super::STEP;
use crate::failure::{Context, Result};

/// The file, which fills the image from [`STEP`] on.
pub const FILE: &str = "data";

const BLOCK: u64 = 4096;
const SUPERBLOCK: u64 = 1024;
pub const MAGIC: u64 = 0xe0f5_e1e2;
const INODE_BLOCK: u64 = 1;
const DIRECTORY_BLOCK: u64 = 2;
/// An inode's number is its offset in units of 32 bytes.
const ROOT_INODE: u64 = 2;
const FILE_INODE: u64 = 4;
const ENTRY_SIZE: u64 = 12;

/// The first blocks of the image.
struct Metadata([u8; 3 * BLOCK as usize]);

impl Metadata {
    /// Stores a little-endian number of `width` bytes.
    fn put(&mut self, offset: u64, width: usize, value: u64) {
        self.0[offset as usize..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
    }

    fn superblock(&mut self, size: u64) {
        self.put(SUPERBLOCK, 4, MAGIC);
        self.put(SUPERBLOCK + 12, 1, BLOCK.ilog2().into());
        self.put(SUPERBLOCK + 14, 2, ROOT_INODE);
        self.put(SUPERBLOCK + 36, 4, size / BLOCK);
        self.put(SUPERBLOCK + 40, 4, INODE_BLOCK);
    }

    /// An extended inode with one link, whose data is contiguous from `block`.
    fn inode(&mut self, number: u64, mode: u64, size: u64, block: u64) {
        let start = INODE_BLOCK * BLOCK + 32 * number;
        self.put(start, 2, 1);
        self.put(start + 4, 2, mode);
        self.put(start + 8, 8, size);
        self.put(start + 16, 4, block);
        self.put(start + 44, 4, 1);
    }

    /// The root: an entry for each name in order, and then the names.
    fn root(&mut self, entries: &[(&str, u64)]) {
        let start = DIRECTORY_BLOCK * BLOCK;
        let mut end = ENTRY_SIZE * entries.len() as u64;
        for (index, (name, inode)) in (0..).zip(entries) {
            self.put(start + index * ENTRY_SIZE, 8, *inode);
            self.put(start + index * ENTRY_SIZE + 8, 2, end);
            self.0[(start + end) as usize..][..name.len()].copy_from_slice(name.as_bytes());
            end += name.len() as u64;
        }
        self.inode(ROOT_INODE, 0o040_555, end, DIRECTORY_BLOCK);
    }
}

/// A temporary image of `size` bytes.
pub fn create(size: u64) -> Result<NamedTempFile> {
    let mut metadata = Metadata([0; 3 * BLOCK as usize]);
    metadata.superblock(size);
    metadata.root(&[(".", ROOT_INODE), ("..", ROOT_INODE), (FILE, FILE_INODE)]);
    metadata.inode(FILE_INODE, 0o100_444, size - STEP, STEP / BLOCK);

    let action = format!("make a sparse image in {}", std::env::temp_dir().display());
    let image = NamedTempFile::with_prefix("pageinit-scan.").or_cannot(&action)?;
    let file = image.as_file();
    file.set_len(size).or_cannot(&action)?;
    file.write_all_at(&metadata.0, 0).or_cannot(&action)?;
    Ok(image)
}
