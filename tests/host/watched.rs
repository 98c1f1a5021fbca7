// SPDX-License-Identifier: GPL-2.0

//! Looks at a running guest's memory from outside.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use pageinit_tests::record::number;
use pageinit_tests::sys::without_huge_pages;
use serde_json::{json, Value};

use crate::project::{pageinit, DEADLINE};

/// A guest whose shell takes one script at a time, and whose memory QEMU's monitor reads.
pub struct Watched {
    directory: String,
    guest: Child,
    output: BufReader<ChildStdout>,
    monitor: Option<BufReader<UnixStream>>,
}

/// The bytes of a page of vmemmap, if it is mapped.
type Page = Option<Vec<u8>>;
/// A device's vmemmap.
pub type Vmemmap = Vec<Page>;

impl Watched {
    pub fn boot(directory: String, options: &str) -> Self {
        let mut command = pageinit(&format!(
            "vm --accel tcg --timeout {} --console {directory}/console {options} \
             --qemu-arg=-qmp --qemu-arg=unix:{directory}/monitor,server=on,wait=off -- sh -e",
            DEADLINE.as_secs()
        ));
        // With huge pages the host would give 2 MiB for each place that the guest touches.
        let mut watched = Self::start(directory, without_huge_pages(&mut command));
        watched.connect("cd /sys/kernel/debug/pageinit");
        watched
    }

    /// Boots what `benchmarks/microvm.sh` does with these `choices`. Its shell is on the console.
    pub fn boot_microvm(directory: String, arguments: &str, choices: &[(&str, &str)]) -> Self {
        let shell = "stty -echo -opost; echo ready; dd bs=4096 | sh -e";
        let mut command = Command::new("timeout");
        command.envs(choices.iter().copied());
        command.args([
            &DEADLINE.as_secs().to_string(),
            "benchmarks/microvm.sh",
            &format!("nokaslr no5lvl pti=off {arguments}"),
            shell,
        ]);
        command.args([
            "-qmp",
            &format!("unix:{directory}/monitor,server=on,wait=off"),
        ]);
        let mut watched = Self::start(directory, &mut command);
        // The console loses what is typed before it is open.
        let mut lines = (&mut watched.output).lines();
        assert!(
            lines.any(|line| line.unwrap().trim_end().ends_with("ready")),
            "it did not boot"
        );
        watched.connect("mount -t proc proc /proc; mount -t sysfs sysfs /sys");
        watched
    }

    fn start(directory: String, command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut guest = command.spawn().unwrap();
        Self {
            output: BufReader::new(guest.stdout.take().unwrap()),
            monitor: None,
            directory,
            guest,
        }
    }

    /// Runs a first script, by when the monitor is there.
    fn connect(&mut self, script: &str) {
        self.sh(&format!("exec 2>&1; {script}"));
        let socket = UnixStream::connect(format!("{}/monitor", self.directory));
        self.monitor = Some(BufReader::new(socket.unwrap()));
        assert!(self.ask("qmp_capabilities", json!({})));
    }

    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        writeln!(self.guest.stdin.as_ref().unwrap(), "{script}\necho @end").unwrap();
        let mut text = String::new();
        while !text.ends_with("@end\n") {
            let length = self.output.read_line(&mut text).unwrap();
            assert!(length > 0, "the guest ended in `{script}`:\n{text}");
        }
        text.trim_end_matches("@end\n").to_owned()
    }

    /// Whether the monitor carried the command out.
    pub fn ask(&mut self, command: &str, arguments: Value) -> bool {
        let monitor = self.monitor.as_mut().unwrap();
        let request = json!({"execute": command, "arguments": arguments}).to_string();
        monitor.get_mut().write_all(request.as_bytes()).unwrap();
        for line in monitor.lines() {
            let answer: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if answer.get("return").or(answer.get("error")).is_some() {
                return answer.get("return").is_some();
            }
        }
        panic!("QEMU ended");
    }

    /// The vmemmap of the device in this directory of sysfs. Reading it faults nothing in.
    pub fn vmemmap(&mut self, device: &str) -> Vmemmap {
        /// Where it starts with `nokaslr no5lvl`.
        const BASE: u64 = 0xffff_ea00_0000_0000;
        let [start, size] =
            ["resource", "size"].map(|name| number(&self.sh(&format!("cat {device}/{name}"))) / 64);
        let file = format!("{}/page", self.directory);
        let mut read = |address: u64| {
            let arguments = json!({"val": address, "size": 4096, "filename": file});
            self.ask("memsave", arguments)
                .then(|| fs::read(&file).unwrap())
        };
        let addresses = (BASE + start..BASE + start + size).step_by(4096);
        addresses.map(&mut read).collect()
    }

    /// The part of the guest's RAM, of `size` bytes, for which the host has given memory.
    pub fn resident(&self, size: u64) -> u64 {
        let socket = format!("unix:{}/monitor", self.directory);
        for process in fs::read_dir("/proc").unwrap().flatten() {
            let read = |name| fs::read_to_string(process.path().join(name)).unwrap_or_default();
            let is_here = fs::read_link(process.path().join("cwd")).ok() == env::current_dir().ok();
            if !(is_here && read("cmdline").contains(&socket)) {
                continue;
            }
            let maps = read("smaps");
            if let Some((_, ram)) = maps.split_once(&format!(" {} kB\n", size / 1024)) {
                let rss = ram.split_once("Rss:").unwrap().1;
                return number(rss.split_once("kB").unwrap().0) * 1024;
            }
        }
        panic!("no QEMU has {socket}");
    }

    /// Asserts that the guest ends well, which it does not after a complaint of its kernel.
    pub fn end(mut self) {
        assert!(self.guest.wait().unwrap().success());
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some(monitor) = &mut self.monitor {
            monitor.get_mut().write_all(br#"{"execute": "quit"}"#).ok();
        }
        self.guest.wait().ok();
    }
}

/// The first word of `ours` that is not the kernel's, in the pages that are mapped.
/// The pagemap and a file's mapping may have moved, but each to one place.
pub fn difference(ours: &[Page], kernels: &[Page]) -> Option<String> {
    let is_allocated = |word: u64| (0xffff_8880..0xffff_c880).contains(&(word >> 32));
    let word = |page: &[u8], at: usize| u64::from_le_bytes(page[at..at + 8].try_into().unwrap());
    let mut moves = HashMap::new();
    for (index, (ours, kernels)) in ours.iter().zip(kernels).enumerate() {
        let (Some(ours), kernels) = (ours, kernels.as_ref().expect("a hole in the kernel's"))
        else {
            continue;
        };
        for at in (0..4096).step_by(8) {
            let (ours, mut expected) = (word(ours, at), word(kernels, at));
            if is_allocated(expected) && is_allocated(ours) {
                expected = *moves.entry(expected).or_insert(ours);
            }
            if ours != expected {
                return Some(format!(
                    "page {index}, byte {at}: {ours:#x}, not {expected:#x}"
                ));
            }
        }
    }
    None
}
