// SPDX-License-Identifier: GPL-2.0

//! What a guest's RAM costs the host. The guest waits on a serial port while the host looks.

use std::io::Write;
use std::os::unix::net::UnixStream;

use tempfile::TempDir;

use crate::failure::{Context, Result};
use crate::system::read;

/// The guest's end of that port. The first one is its console.
pub const PORT: &str = "/dev/ttyS1";

/// A directory for QEMU's process ID, and for the host's end of the port.
pub struct Host(TempDir);

impl Host {
    pub fn new() -> Result<Self> {
        let directory = tempfile::tempdir().or_cannot("make a temporary directory")?;
        Ok(Self(directory))
    }

    pub fn qemu_arguments(&self) -> Vec<String> {
        let directory = self.0.path().to_string_lossy();
        let escaped = directory.replace(',', ",,");
        vec![
            "-pidfile".into(),
            format!("{directory}/pid"),
            "-chardev".into(),
            format!("socket,id=scan,path={escaped}/port,server=on,wait=off"),
            "-serial".into(),
            "chardev:scan".into(),
            "-device".into(),
            "virtio-balloon-pci,free-page-reporting=on".into(),
        ]
    }

    /// The part of the guest's `memory` bytes that the host has given it.
    pub fn resident(&self, memory: u64) -> Result<u64> {
        let pid = read(self.0.path().join("pid"))?;
        let mappings = read(format!("/proc/{pid}/smaps"))?;
        let bytes = resident(&mappings, memory).ok_or("no mapping has its size");
        bytes.or_cannot("find the guest's RAM in QEMU")
    }

    /// Lets the guest end. Keep the connection until it has.
    pub fn release(&self) -> Result<UnixStream> {
        let mut port = UnixStream::connect(self.0.path().join("port")).or_cannot("reach QEMU")?;
        port.write_all(b"\n").or_cannot("reach the guest")?;
        Ok(port)
    }
}

/// The resident bytes of the anonymous data mapping of this size, in the text of an `smaps`.
fn resident(mappings: &str, size: u64) -> Option<u64> {
    let bytes = |kib: &str| kib.parse::<u64>().ok().map(|kib| kib * 1024);
    let mut is_ram = false;
    for line in mappings.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["VmFlags:", ..] => is_ram = false,
            [_, "rw-p", _, _, "0"] => is_ram = true,
            ["Size:", kib, _] => is_ram &= bytes(kib) == Some(size),
            ["Rss:", kib, _] if is_ram => return bytes(kib),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_or_code_of_the_same_size_is_not_the_ram() {
        let mapping = |kind: &str, size: u64, rss: u64| {
            format!("1000-2000 {kind}\nSize: {size} kB\nRss: {rss} kB\nVmFlags: rd wr\n")
        };
        let others = mapping("rw-p 00000000 fe:00 77 /image", 4, 1)
            + &mapping("rwxp 00000000 00:00 0", 4, 2)
            + &mapping("rw-p 00000000 00:00 0", 8, 4);
        assert_eq!(resident(&others, 4096), None);
        let all = others + &mapping("rw-p 00000000 00:00 0", 4, 3);
        assert_eq!(resident(&all, 4096), Some(3072));
    }
}
