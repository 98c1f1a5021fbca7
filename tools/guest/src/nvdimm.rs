// SPDX-License-Identifier: GPL-2.0

//! A guest's NVDIMMs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{flock, FlockOperation};
use rustix::io::Errno;

use crate::{Context, Failure, Result};

/// The label area at the end of a file.
const LABEL_SIZE: u64 = 2 << 20;
/// The label area of an empty NVDIMM. It holds 500 namespaces, and ACPI reads it slowly.
const SMALL_LABEL_SIZE: u64 = 128 << 10;
/// Linux maps NVDIMMs in units of this.
const UNIT: u64 = 2 << 20;
/// The smallest namespace, and so the smallest useful NVDIMM.
const MIN_SIZE: u64 = 16 << 20;
const MAX_SIZE: u64 = 64 << 40;
/// How an initialized label area begins.
const SIGNATURE: &[u8; 16] = b"NAMESPACE_INDEX\0";

/// A file that backs a guest's memory. No other guest writes it while this exists, and none
/// reads it if this one may write.
#[derive(Debug)]
pub struct Image {
    pub path: PathBuf,
    pub size: u64,
    locked: File,
}

impl Image {
    /// Opens the file that `option` names, which must hold at least `least` bytes.
    pub fn open(option: &str, path: &Path, least: u64, overwrite: bool) -> Result<Self> {
        let refuse = |why: String| Failure::refused(format!("{option} {}: {why}", path.display()));
        let failed = |cause: std::io::Error| refuse(cause.to_string());
        let metadata = path.metadata().map_err(failed)?;
        if !metadata.is_file() || path.to_str().is_none() {
            return Err(refuse("not a regular file with a UTF-8 name".into()));
        }
        let size = metadata.len();
        if !(least..=MAX_SIZE).contains(&size) || size % UNIT != 0 {
            return Err(refuse(format!(
                "its size must be a multiple of 2M, and at least {}M, not {size} bytes; \
                 `truncate -s %2M` rounds it up",
                least >> 20
            )));
        }
        let locked = File::options().read(true).write(overwrite).open(path);
        let locked = locked.map_err(failed)?;
        let (lock, conflict) = if overwrite {
            let conflict = "another guest uses it, or it is given twice";
            (FlockOperation::NonBlockingLockExclusive, conflict)
        } else {
            (
                FlockOperation::NonBlockingLockShared,
                "another guest writes it",
            )
        };
        match flock(&locked, lock) {
            Ok(()) => Ok(Self {
                path: path.into(),
                size,
                locked,
            }),
            Err(Errno::WOULDBLOCK) => Err(refuse(conflict.into())),
            Err(cause) => Err(refuse(format!("cannot lock it: {cause}"))),
        }
    }
}

/// One NVDIMM.
#[derive(Debug)]
pub struct Nvdimm {
    /// Its bytes, without the labels.
    pub size: u64,
    /// The bytes of labels that follow those.
    pub label_size: u64,
    /// Its backing, unless that is anonymous memory.
    pub file: Option<Image>,
    /// Whether the guest must initialize the labels.
    pub blank: bool,
}

impl Nvdimm {
    /// An NVDIMM that costs the host only what the guest writes.
    pub fn empty(size: u64) -> Result<Self> {
        if !(MIN_SIZE..=MAX_SIZE).contains(&size) || size % UNIT != 0 {
            return Err(Failure::refused(format!(
                "--pmem must be a multiple of 2M from 16M to 64T, not {size} bytes"
            )));
        }
        Ok(Self {
            size,
            label_size: SMALL_LABEL_SIZE,
            file: None,
            blank: true,
        })
    }

    /// An NVDIMM on an existing file.
    pub fn on_file(path: &Path, overwrite: bool) -> Result<Self> {
        let image = Image::open("--pmem-file", path, MIN_SIZE + LABEL_SIZE, overwrite)?;
        let size = image.size - LABEL_SIZE;
        let mut start = [0; SIGNATURE.len()];
        let read = image.locked.read_exact_at(&mut start, size);
        read.or_cannot(format_args!("read {}", path.display()))?;
        Ok(Self {
            size,
            label_size: LABEL_SIZE,
            file: Some(image),
            blank: &start != SIGNATURE,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_has_its_file_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MIN_SIZE + LABEL_SIZE).unwrap();
        let open = |overwrite| Nvdimm::on_file(file.path(), overwrite);
        for (first, second) in [(true, true), (true, false), (false, true)] {
            let _held = open(first).unwrap();
            let failure = open(second).unwrap_err();
            assert_eq!(failure.status, Failure::REFUSED);
            assert!(failure.message.contains("another guest"), "{failure}");
        }
        let _held = open(false).unwrap();
        open(false).unwrap();
    }

    #[test]
    fn existing_labels_are_recognized() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open = || Nvdimm::on_file(file.path(), false);
        assert_eq!(open().err().map(|it| it.status), Some(Failure::REFUSED));
        file.as_file().set_len(MIN_SIZE + LABEL_SIZE).unwrap();
        assert!(open().unwrap().blank);
        file.as_file().write_all_at(SIGNATURE, MIN_SIZE).unwrap();
        assert!(!open().unwrap().blank);
    }
}
