// SPDX-License-Identifier: GPL-2.0

//! A guest's clock, and what is remembered about KVM on this machine.

use std::fs::{self, OpenOptions};
use std::path::PathBuf;

use crate::{project, Arch};

/// What a guest's nanosecond means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// Real time on the real CPU.
    Kvm,
    /// The emulator's time.
    Tcg,
    /// One instruction.
    Icount,
}

impl Clock {
    /// Its name in result files, and after `pageinit_guest.clock=` on the guest's command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
            Self::Icount => "icount",
        }
    }
}

/// `Ok` if guests boot under KVM, or else why not.
pub type KvmStatus = Result<(), String>;

/// What is known about KVM for `arch` without booting anything.
pub fn known_kvm_status(arch: Arch) -> Option<KvmStatus> {
    if arch != Arch::HOST {
        return Some(Err(format!("this machine is not {}", arch.name())));
    }
    if let Err(cause) = OpenOptions::new().read(true).write(true).open("/dev/kvm") {
        return Some(Err(format!("cannot open /dev/kvm: {cause}")));
    }
    let text = fs::read_to_string(kvm_status_path()).ok()?;
    match text.strip_prefix(&machine_identity())?.trim() {
        "" => None,
        "works" => Some(Ok(())),
        reason => Some(Err(reason.into())),
    }
}

/// Keeps the outcome of a trial boot. If that fails, the trial is just repeated.
pub fn remember(status: &KvmStatus) {
    let word = status.as_ref().err().map_or("works", String::as_str);
    let _ = fs::write(kvm_status_path(), format!("{}{word}\n", machine_identity()));
}

/// The file that holds the outcome of the trial boot.
pub fn kvm_status_path() -> PathBuf {
    project::cache().join("kvm")
}

/// A cache may be shared between machines, and a new kernel may mend KVM.
fn machine_identity() -> String {
    let read = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default();
    ["hostname", "osrelease", "version"].map(read).concat()
}
