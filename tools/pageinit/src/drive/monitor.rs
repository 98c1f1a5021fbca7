// SPDX-License-Identifier: GPL-2.0

//! QEMU's monitor, through which the host reads a guest's memory.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{json, Value};
use tempfile::TempDir;

use crate::failure::{Context, Failure, Result};

/// A private directory, for the monitor's socket and what it saves.
pub struct Socket(TempDir);

impl Socket {
    pub fn new() -> Result<Self> {
        tempfile::tempdir()
            .map(Self)
            .or_cannot("make a temporary directory")
    }

    /// The words that have QEMU listen on it.
    pub fn arguments(&self) -> Vec<String> {
        let path = self
            .0
            .path()
            .join("qmp")
            .display()
            .to_string()
            .replace(',', ",,");
        vec!["-qmp".into(), format!("unix:{path},server=on,wait=off")]
    }

    pub fn connect(&self) -> Result<Monitor<'_>> {
        let stream =
            UnixStream::connect(self.0.path().join("qmp")).or_cannot("reach QEMU's monitor")?;
        let mut monitor = Monitor {
            socket: self,
            stream: BufReader::new(stream),
        };
        monitor.execute("qmp_capabilities", json!({}))?;
        Ok(monitor)
    }
}

/// Dropping this ends the guest.
pub struct Monitor<'a> {
    socket: &'a Socket,
    stream: BufReader<UnixStream>,
}

impl Monitor<'_> {
    fn execute(&mut self, command: &str, arguments: Value) -> Result<()> {
        let request = json!({"execute": command, "arguments": arguments}).to_string();
        self.stream
            .get_mut()
            .write_all(request.as_bytes())
            .or_cannot("ask QEMU's monitor")?;
        // The greeting and events come in between.
        for line in (&mut self.stream).lines().map_while(std::io::Result::ok) {
            let answer: Value = serde_json::from_str(&line).or_cannot("read QEMU's answer")?;
            if let Some(cause) = answer["error"]["desc"].as_str() {
                return Err(Failure::unable(format!("QEMU refused {command}: {cause}")));
            } else if answer.get("return").is_some() {
                return Ok(());
            }
        }
        Err(Failure::unable("QEMU ended before it answered"))
    }

    /// Stops the guest at a moment when `address` can be read, which is not so in user mode.
    pub fn stop_in_kernel(&mut self, address: u64) -> Result<()> {
        for _ in 0..20 {
            self.execute("stop", json!({}))?;
            if self.read(address, 1).is_ok() {
                return Ok(());
            }
            self.execute("cont", json!({}))?;
            std::thread::sleep(Duration::from_millis(20));
        }
        self.read(address, 1).map(drop)
    }

    /// The bytes at a virtual address.
    pub fn read(&mut self, address: u64, size: u64) -> Result<Vec<u8>> {
        let file = self.socket.0.path().join("memory");
        self.execute(
            "memsave",
            json!({"val": address, "size": size, "filename": file}),
        )?;
        std::fs::read(file).or_cannot("read the guest's memory")
    }
}

impl Drop for Monitor<'_> {
    fn drop(&mut self) {
        self.execute("quit", json!({})).ok();
    }
}
