// SPDX-License-Identifier: GPL-2.0

//! What the guests of both kinds of scan do.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::failure::{Context, Failure, Result};
use crate::system::nvdimm::Device;
use crate::system::{self, environment, page_size, STRUCT_PAGE};
use crate::units::MIB;

/// The free memory that a bind cannot have, or that the scan itself needs.
const HEADROOM: u64 = 32 * MIB;

/// A scan unbinds a device, which is harmless only there.
pub fn require_own_guest() -> Result<()> {
    if !environment::own_guest() {
        return Err(Failure::refused(
            "this runs only in a guest of `pageinit scan`",
        ));
    }
    Ok(())
}

/// Why the kernel alone must not bind `device` with `free` bytes of RAM, if it must not.
/// Trying it would end in a kernel warning, or in the OOM killer.
pub fn does_not_fit(device: &Device, free: u64) -> Option<String> {
    let needed = device.geometry.size / page_size() * STRUCT_PAGE;
    if needed + HEADROOM <= free {
        return None;
    }
    Some(format!(
        "does not fit: its struct pages need {} MiB, and the guest can spare {}",
        needed / MIB,
        free.saturating_sub(HEADROOM) / MIB
    ))
}

pub fn execute(program: &str, arguments: &[&str]) -> Result<()> {
    let status = Command::new(program).args(arguments).status();
    if !status.or_cannot(format_args!("run {program}"))?.success() {
        let arguments = arguments.join(" ");
        return Err(Failure::unable(format!("`{program} {arguments}` failed")));
    }
    Ok(())
}

/// Drops all caches, and waits for what is freed after a grace period.
pub fn settle() -> Result<()> {
    system::write("/proc/sys/vm/drop_caches", "3").or_cannot("drop the caches")?;
    sleep(Duration::from_secs(1));
    Ok(())
}
