// SPDX-License-Identifier: GPL-2.0

//! How much of an image DAX can map. The kernel decides that for each file, and says nothing.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::Path;

use rustix::fs::{statx, AtFlags, StatxAttributes, StatxFlags, CWD};
use serde::{Deserialize, Serialize};

use super::file::FileSystem;

/// No further directory is read once this many files have been seen.
const ENOUGH_FILES: usize = 20_000;

/// Bytes of regular files.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub bytes: u64,
    pub dax_bytes: u64,
    pub compressed_bytes: u64,
}

impl Survey {
    /// Looks at the files under `root`, which is mounted with `dax=always`.
    pub fn of(root: &Path) -> io::Result<Self> {
        let mut survey = Self::default();
        let mut files = 0;
        let mut directories = VecDeque::from([root.to_owned()]);
        while let Some(directory) = directories.pop_front() {
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                let kind = entry.file_type()?;
                if kind.is_dir() {
                    directories.push_back(entry.path());
                } else if kind.is_file() {
                    survey.add(&entry.path())?;
                    files += 1;
                }
            }
            if files >= ENOUGH_FILES {
                break;
            }
        }
        Ok(survey)
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let file = statx(CWD, path, AtFlags::empty(), StatxFlags::SIZE)?;
        self.bytes += file.stx_size;
        if file.stx_attributes.contains(StatxAttributes::DAX) {
            self.dax_bytes += file.stx_size;
        } else if file.stx_attributes.contains(StatxAttributes::COMPRESSED) {
            self.compressed_bytes += file.stx_size;
        }
        Ok(())
    }

    /// Why the image is not worth measuring, if it is not.
    pub fn obstacle(&self, file_system: FileSystem) -> Option<String> {
        let remedy = file_system.remedy();
        if self.compressed_bytes > self.dax_bytes {
            Some(format!("DAX cannot map compressed files; {remedy}"))
        } else if self.bytes > 0 && self.dax_bytes == 0 {
            Some(format!("DAX can map none of its files; {remedy}"))
        } else {
            None
        }
    }

    /// A warning, if much of the image goes through the page cache.
    pub fn warning(&self, file_system: FileSystem) -> Option<String> {
        let percent = 100.0 * self.dax_bytes as f64 / self.bytes as f64;
        if self.bytes == 0 || percent >= 90.0 {
            return None;
        }
        Some(format!(
            "DAX can map only {percent:.0}% of the image's bytes, and the rest takes page cache. \
             To mend that, {}.",
            file_system.remedy()
        ))
    }
}
