// SPDX-License-Identifier: GPL-2.0

//! A guest's root file system: cached archives, then the files of this boot.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::FileType;

use crate::{Failure, FileCopy, Result};

const FILE: u32 = FileType::RegularFile.as_raw_mode() | 0o644;
const LINK: u32 = FileType::Symlink.as_raw_mode() | 0o777;
const DIRECTORY: u32 = FileType::Directory.as_raw_mode() | 0o755;

/// The guest's own files, and the file systems that `qemu/init` mounts.
const TAKEN: [&str; 5] = ["/.pageinit", "/init", "/dev", "/proc", "/sys"];

/// Directories of the guest that a user may name. A file cannot take their place.
const DIRECTORIES: [&str; 14] = [
    "/",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/etc",
    "/tmp",
    "/root",
    "/mnt",
    "/run",
];

/// Refuses a copy whose source cannot be read, or that the guest would not see.
pub fn check(copy: &FileCopy) -> Result<()> {
    let refuse = |why: String| Failure::refused(format!("--copy {}: {why}", copy.host.display()));
    let metadata = copy.host.metadata().map_err(|e| refuse(e.to_string()))?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(refuse("neither a file nor a directory".into()));
    }
    if copy.guest.components().any(|c| c == Component::ParentDir) {
        return Err(refuse("the path in the guest must not hold `..`".into()));
    }
    let is_directory = DIRECTORIES.iter().any(|it| copy.guest == Path::new(it));
    if is_directory && metadata.is_file() {
        return Err(refuse(format!(
            "{} is a directory in the guest; end it with / to copy into it",
            copy.guest.display()
        )));
    }
    // A directory that is copied to the root lands there entry by entry.
    let mut places = vec![copy.guest.clone()];
    if copy.guest == Path::new("/") {
        let entries = fs::read_dir(&copy.host).map_err(|e| refuse(e.to_string()))?;
        places.extend(entries.flatten().map(|it| copy.guest.join(it.file_name())));
    }
    for taken in TAKEN {
        if places.iter().any(|place| place.starts_with(taken)) {
            return Err(refuse(format!(
                "the guest needs {taken} for itself; name another place, as HOST:GUEST"
            )));
        }
    }
    Ok(())
}

/// An initramfs that is being written to a file with no name.
pub struct Initramfs {
    file: BufWriter<File>,
    directories: BTreeSet<PathBuf>,
}

impl Initramfs {
    /// Starts with existing archives. The kernel unpacks them all, in order.
    pub fn new(archives: &[PathBuf]) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        for archive in archives {
            io::copy(&mut File::open(archive)?, &mut file)?;
        }
        // These exist already, some as links that a directory's entry would replace.
        let existing = ["/", "/bin", "/sbin", "/lib", "/lib64", "/tmp"];
        Ok(Self {
            file: BufWriter::new(file),
            directories: existing.map(PathBuf::from).into(),
        })
    }

    /// Adds a file with these contents.
    pub fn add(&mut self, path: &str, data: &[u8]) -> io::Result<()> {
        self.entry(path.as_ref(), FILE, data.len() as u64, data)
    }

    /// Adds a file, or a directory with all that it holds. Links inside one stay links.
    pub fn copy(&mut self, host: &Path, guest: &Path) -> io::Result<()> {
        let metadata = host.metadata()?;
        if metadata.is_file() {
            return self.entry(guest, metadata.mode(), metadata.len(), File::open(host)?);
        }
        self.directory(guest)?;
        for entry in fs::read_dir(host)? {
            let entry = entry?;
            let (kind, guest) = (entry.file_type()?, guest.join(entry.file_name()));
            if kind.is_symlink() {
                let target = fs::read_link(entry.path())?;
                let target = target.as_os_str().as_encoded_bytes();
                self.entry(&guest, LINK, target.len() as u64, target)?;
            } else if kind.is_file() || kind.is_dir() {
                self.copy(&entry.path(), &guest)?;
            }
        }
        Ok(())
    }

    /// Ends the archive.
    pub fn finish(self) -> io::Result<File> {
        Ok(cpio::newc::trailer(self.file)?.into_inner()?)
    }

    fn directory(&mut self, path: &Path) -> io::Result<()> {
        if !self.directories.insert(path.into()) {
            return Ok(());
        }
        self.entry(path, DIRECTORY, 0, io::empty())
    }

    fn entry(&mut self, path: &Path, mode: u32, size: u64, data: impl Read) -> io::Result<()> {
        if let Some(parent) = path.parent() {
            self.directory(parent)?;
        }
        let length = u32::try_from(size).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let header = cpio::NewcBuilder::new(&path.to_string_lossy()).mode(mode);
        let mut body = header.write(&mut self.file, length);
        if io::copy(&mut data.take(size), &mut body)? != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        body.finish()?.flush()
    }
}
