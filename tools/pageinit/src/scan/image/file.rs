// SPDX-License-Identifier: GPL-2.0

//! The user's image, as the host sees it. It is only ever opened for reading.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::failure::{Context, Failure, Result};
use crate::print;
use crate::scan::{sparse, STEP};

/// DAX needs blocks of one page, and only x86-64 has virtio-pmem.
const DAX_BLOCK: u64 = 4096;
/// Where the superblock of EROFS or ext4 begins. That of XFS is at the start.
const SUPERBLOCK: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileSystem {
    Erofs,
    Ext4,
    Xfs,
}

impl FileSystem {
    /// The name of its driver.
    pub fn name(self) -> &'static str {
        match self {
            Self::Erofs => "erofs",
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
        }
    }

    /// How to make an image that DAX can map.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Erofs => "make it with `mkfs.erofs -b 4096 -E noinline_data`, and without -z",
            Self::Ext4 => "make it with `mkfs.ext4 -b 4096 -O ^inline_data,^encrypt,^verity`",
            Self::Xfs => "make it with `mkfs.xfs -b size=4096`",
        }
    }
}

impl fmt::Display for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Erofs => "EROFS",
            Self::Ext4 => "ext4",
            Self::Xfs => "XFS",
        })
    }
}

struct Superblock {
    file_system: FileSystem,
    block_size: u64,
    blocks: u64,
}

impl Superblock {
    /// Reads the first bytes of an image. Of a number of blocks, the low 32 bits are enough.
    fn parse(start: &[u8; 2 * SUPERBLOCK]) -> Option<Self> {
        let append = |number: u64, byte: &u8| (number << 8) | u64::from(*byte);
        let big = |offset: usize, width: usize| start[offset..][..width].iter().fold(0, append);
        let little = |offset: usize, width: usize| {
            let bytes = start[SUPERBLOCK + offset..][..width].iter();
            bytes.rev().fold(0, append)
        };
        if start.starts_with(b"XFSB") {
            Some(Self {
                file_system: FileSystem::Xfs,
                block_size: big(4, 4),
                blocks: big(8, 8),
            })
        } else if little(0, 4) == sparse::MAGIC {
            Some(Self {
                file_system: FileSystem::Erofs,
                block_size: 1u64.checked_shl(little(12, 1) as u32)?,
                blocks: little(36, 4),
            })
        } else if little(56, 2) == 0xef53 {
            Some(Self {
                file_system: FileSystem::Ext4,
                block_size: 1024u64.checked_shl(little(24, 4) as u32)?,
                blocks: little(4, 4),
            })
        } else {
            None
        }
    }
}

#[derive(Debug)]
pub struct Image {
    pub path: PathBuf,
    pub file_system: FileSystem,
    pub size: u64,
    /// A longer copy, with no name.
    padded: Option<File>,
}

impl Image {
    /// Refuses a file whose superblock already shows that it is of no use.
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |why: String| Failure::refused(format!("--image {}: {why}", path.display()));
        let metadata = path.metadata().map_err(|cause| refuse(cause.to_string()))?;
        if !metadata.is_file() {
            return Err(refuse("it is not a regular file".to_owned()));
        }
        let size = metadata.len();
        let mut start = [0; 2 * SUPERBLOCK];
        let length = size.min(start.len() as u64) as usize;
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start[..length]));
        read.map_err(|cause| refuse(cause.to_string()))?;

        let Some(superblock) = Superblock::parse(&start) else {
            return Err(refuse(format!(
                "it does not begin with an EROFS, ext4 or XFS file system. Of a whole disk, give \
                 the partition. For a new image, {}",
                FileSystem::Erofs.remedy()
            )));
        };
        let file_system = superblock.file_system;
        if superblock.block_size != DAX_BLOCK {
            return Err(refuse(format!(
                "DAX cannot map its blocks of {} bytes; {}",
                superblock.block_size,
                file_system.remedy()
            )));
        }
        let declared = superblock.blocks.saturating_mul(DAX_BLOCK);
        // The last block may lack its padding.
        if declared > size.next_multiple_of(DAX_BLOCK) {
            return Err(refuse(format!(
                "it is cut short: it has {size} bytes of a file system of {declared}"
            )));
        }
        Ok(Self {
            path: path.to_owned(),
            file_system,
            size,
            padded: None,
        })
    }

    /// A file with these contents that QEMU can map, for as long as this lives. QEMU needs a
    /// multiple of 2 MiB, so any other image is copied into `directory`.
    pub fn for_qemu(&mut self, directory: &Path) -> Result<PathBuf> {
        if self.size % STEP == 0 {
            return Ok(self.path.clone());
        }
        print::message("copying the image, to pad it to a multiple of 2M");
        let action = format!("copy the image into {}", directory.display());
        let copy = tempfile::tempfile_in(directory).or_cannot(&action)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), copy.as_raw_fd());
        let mut cp = Command::new("cp");
        cp.args(["--reflink=auto", "--sparse=always", "--"]);
        let output = cp.arg(&self.path).arg(&path).output().or_cannot(&action)?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).trim()).or_cannot(&action);
        }
        let length = self.size.next_multiple_of(STEP);
        copy.set_len(length).or_cannot(&action)?;
        self.padded = Some(copy);
        Ok(path.into())
    }
}
