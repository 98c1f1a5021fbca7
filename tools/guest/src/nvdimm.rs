// SPDX-License-Identifier: GPL-2.0

//! A guest's NVDIMMs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::{Failure, Result};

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

/// One NVDIMM.
#[derive(Debug)]
pub struct Nvdimm {
    /// Its bytes, without the labels.
    pub size: u64,
    /// The bytes of labels that follow those.
    pub label_size: u64,
    /// Its backing, unless that is anonymous memory.
    pub file: Option<PathBuf>,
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
        let refuse =
            |why: String| Failure::refused(format!("--pmem-file {}: {why}", path.display()));
        let failed = |cause: std::io::Error| refuse(cause.to_string());
        let metadata = path.metadata().map_err(failed)?;
        if !metadata.is_file() || path.to_str().is_none() {
            return Err(refuse("not a regular file with a UTF-8 name".into()));
        }
        let length = metadata.len();
        if !(MIN_SIZE + LABEL_SIZE..=MAX_SIZE).contains(&length) || length % UNIT != 0 {
            return Err(refuse(format!(
                "its size must be a multiple of 2M, and at least 18M with the labels, \
                 not {length} bytes"
            )));
        }
        let size = length - LABEL_SIZE;
        let mut start = [0; SIGNATURE.len()];
        let file = File::options().read(true).write(overwrite).open(path);
        (file.and_then(|file| file.read_exact_at(&mut start, size))).map_err(failed)?;
        Ok(Self {
            size,
            label_size: LABEL_SIZE,
            file: Some(path.into()),
            blank: &start != SIGNATURE,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
