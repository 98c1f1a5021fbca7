// SPDX-License-Identifier: GPL-2.0

//! The module's files, and guards that put its state back.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use pageinit_memmap::Map;
use pageinit_results::Record;
use rustix::fs::{flock, FlockOperation};
use rustix::io::Errno;

use crate::failure::{Context, Failure, Result};

/// The directory of all the module's files.
pub const DEBUGFS: &str = "/sys/kernel/debug/pageinit";
/// The directory that has the hook's files too, and stays open under lockdown.
pub const SYSFS: &str = "/sys/kernel/pageinit";

/// The version of the debugfs interface that this command speaks.
const INTERFACE: u64 = 1;

/// The loaded module, which no other `pageinit` uses for as long as this lives.
pub struct Module {
    directory: &'static Path,
    info: Vec<Record>,
    _lock: File,
}

/// Whether the running kernel has the module, loaded or built in.
pub fn is_loaded() -> bool {
    Path::new("/sys/module/pageinit").exists()
}

/// Locks the module's directory against other instances of this command.
fn wait_for_turn(directory: &File) -> Result<()> {
    let taken =
        || flock(directory, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
    if taken() {
        crate::print::message("waiting for another pageinit that is measuring on this kernel");
        while taken() {
            crate::interrupt::check()?;
            std::thread::sleep(Duration::from_secs(1));
        }
    }
    Ok(())
}

impl Module {
    /// The module, if it is loaded or built in. Without debugfs it has only the hook's files.
    pub fn find() -> Result<Option<Self>> {
        let (directory, lock) = match (File::open(DEBUGFS), File::open(SYSFS)) {
            (Ok(lock), _) => (Path::new(DEBUGFS), lock),
            (Err(error), _) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(Failure::unable(format!(
                    "cannot open {DEBUGFS}: --here needs root, on a kernel that is not locked down"
                )))
            }
            (_, Ok(lock)) => (Path::new(SYSFS), lock),
            _ => return Ok(None),
        };
        wait_for_turn(&lock)?;
        let info = Record::all(&super::read(directory.join("info"))?);
        match info
            .first()
            .cloned()
            .unwrap_or_default()
            .number("interface")?
        {
            INTERFACE => Ok(Some(Self {
                directory,
                info,
                _lock: lock,
            })),
            other => Err(Failure::unable(format!(
                "the loaded module has interface {other}, and this pageinit needs {INTERFACE}"
            ))),
        }
    }

    /// The module with its benchmark, which must be loaded.
    pub fn require() -> Result<Self> {
        let why = match Self::find()? {
            Some(module) if module.directory.join("run").exists() => return Ok(module),
            Some(_) if !Path::new("/sys/module/pageinit/initstate").exists() => {
                "pageinit is built into this kernel, and so has no benchmark; rebind works"
            }
            Some(module) if module.directory == Path::new(SYSFS) => {
                "debugfs is not mounted: mount -t debugfs none /sys/kernel/debug"
            }
            Some(_) => "the loaded module was built without its benchmark; rebind works",
            None => {
                "the pageinit module is not loaded in the running kernel: load it with insmod \
                 or modprobe, or leave out --here to measure in a guest"
            }
        };
        Err(Failure::unable(why))
    }

    /// The text of one of its files.
    fn read(&self, file: &str) -> Result<String> {
        super::read(self.directory.join(file))
    }

    /// Why the `method`, `store` or `feature` of this name is unavailable, if it is.
    pub fn lacks(&self, kind: &str, name: &str) -> Option<String> {
        let line = self.info.iter().find(|line| line.get(kind) == Some(name))?;
        (line.get("available") == Some("no")).then(|| line.text("reason"))
    }

    /// Writes one request to `file`.
    pub fn ask(&self, file: &str, request: &str) -> Result<()> {
        self.ask_if_supported(file, request)?
            .map_or(Ok(()), |why| Err(Failure::refused(why)))
    }

    /// Like [`Self::ask`], but returns the reason if this kernel, CPU or mode lacks what it takes.
    pub fn ask_if_supported(&self, file: &str, request: &str) -> Result<Option<String>> {
        let Err(error) = super::write(self.directory.join(file), request) else {
            return Ok(None);
        };
        let message = match self.read("error") {
            Ok(text) if text.starts_with(file) => text,
            _ => format!("{file}: {error}"),
        };
        match Errno::from_io_error(&error) {
            Some(Errno::OPNOTSUPP) => Ok(Some(message)),
            Some(Errno::IO) => Err(Failure::wrong(message)),
            Some(Errno::INTR | Errno::FAULT) | None => Err(Failure::unable(message)),
            Some(_) => Err(Failure::refused(message)),
        }
    }

    /// The records of `file`.
    pub fn records(&self, file: &str) -> Result<Vec<Record>> {
        Ok(Record::all(&self.read(file)?))
    }

    /// The one record of `file`.
    pub fn record(&self, file: &str) -> Result<Record> {
        self.records(file)?
            .pop()
            .ok_or("it has no record")
            .or_cannot(format_args!("read {file}"))
    }

    /// Writes a request that adds one run's samples to `log`, and returns those, even if the
    /// request then failed. Clears `log` afterwards unless it holds the samples of others.
    pub fn run(&self, file: &str, request: &str, log: &str) -> Result<(Vec<Record>, Result<()>)> {
        let before = self.records(log)?.len();
        let outcome = self.ask(file, request);
        let mut added = self.records(log)?;
        added.drain(..before.min(added.len()));
        let ours = added.last().map(|sample| sample.text("run"));
        let all = added.len();
        added.retain(|sample| sample.get("run") == ours.as_deref());
        if before == 0 && added.len() == all {
            self.ask(log, "clear")?;
        }
        Ok((added, outcome))
    }

    /// Puts the present namespace back when the guard is dropped.
    pub fn keep_namespace(&self) -> Result<Restore<'_>> {
        let Some(found) = self.records("namespace")?.pop() else {
            return Ok(self.restore("namespace", "none".to_owned()));
        };
        let mut request = found.words(&["mode", "size", "align", "map", "layout", "base", "guard"]);
        // Whoever mapped it has already given up what the range held.
        if found.is("map", Map::Dev) {
            request += " overwrite=yes";
        }
        Ok(self.restore("namespace", request))
    }

    /// Puts the present setting of the hook back when the guard is dropped.
    pub fn keep_hook(&self) -> Result<Restore<'_>> {
        let found = self.read("hook")?;
        let words = found
            .split_whitespace()
            .filter(|word| !word.starts_with("reason="));
        Ok(self.restore("hook", words.collect::<Vec<_>>().join(" ")))
    }

    fn restore(&self, file: &'static str, request: String) -> Restore<'_> {
        Restore {
            module: self,
            file,
            request,
        }
    }
}

/// Makes a request when it is dropped.
#[must_use]
pub struct Restore<'a> {
    module: &'a Module,
    file: &'static str,
    request: String,
}

impl Restore<'_> {
    /// Replaces the request.
    pub fn instead(&mut self, request: &str) {
        request.clone_into(&mut self.request);
    }
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        if let Err(failure) = self.module.ask(self.file, &self.request) {
            crate::print::message(format_args!(
                "could not restore \"{}\": {failure}",
                self.request
            ));
        }
    }
}
