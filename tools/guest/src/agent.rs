// SPDX-License-Identifier: GPL-2.0

//! Runs the job's command inside a guest, and relays its input, output and exit
//! status over a virtio serial port. It is the command itself, which `qemu/init` starts as [`PATH`].

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::fs::{fchmod, Mode, OFlags};
use rustix::stdio;

use crate::wire::{self, Message};

/// The name under which the command is the agent.
pub const PATH: &str = "/.pageinit/agent";
/// The command's words, each ended by a NUL.
pub(crate) const COMMAND: &str = "/.pageinit/command";
/// The shell variables that `qemu/init` reads.
pub(crate) const SETTINGS: &str = "/.pageinit/settings";
/// The most that a pipe can hold, and so the most that a finished command left in one.
const PIPE_LIMIT: usize = 1 << 20;
/// The most output that the host must hold for a slow reader.
const WINDOW: u64 = 4 << 20;
/// The time after which a question to the host is repeated.
const RETRY: Option<Duration> = Some(Duration::from_millis(250));
const AT_ONCE: Option<Duration> = Some(Duration::ZERO);
const FOR_EVER: Option<Duration> = None;

/// Runs the command in [`COMMAND`], and returns once the host has heard how it ended.
pub fn run() -> io::Result<()> {
    let arguments = fs::read(COMMAND)?;
    let mut words = arguments
        .split_inclusive(|&byte| byte == 0)
        .map(|word| OsStr::from_bytes(&word[..word.len() - 1]));
    let program = words.next().ok_or(ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command
        .args(words)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    // SAFETY: The function makes only async-signal-safe calls.
    unsafe { command.pre_exec(share_streams) };

    let mut port = Port::open()?;
    port.send(Message::Started)?;
    while !port.receive().contains(&Message::Started) {
        if !port.is_connected(PollFlags::IN, FOR_EVER)? {
            return Err(ErrorKind::NotConnected.into());
        }
    }
    let status = match command.spawn() {
        Ok(child) => relay(child, &mut port)?,
        Err(error) => {
            let text = format!("pageinit: {}: {error}\n", program.to_string_lossy());
            port.send(Message::Stderr(text.into()))?;
            126 + u8::from(error.kind() == ErrorKind::NotFound)
        }
    };
    port.send(Message::Exited(status))?;
    // QEMU drops unsent output when the port closes, so the host hangs up first.
    while port.is_connected(PollFlags::IN, FOR_EVER)? {
        wire::read_chunk(&mut port.file, wire::OUTPUT_CHUNK);
    }
    Ok(())
}

/// Lets any user open `/dev/stdout` and its like, which are root's pipes.
fn share_streams() -> io::Result<()> {
    for stream in [stdio::stdin(), stdio::stdout(), stdio::stderr()] {
        fchmod(stream, Mode::from_raw_mode(0o666))?;
    }
    Ok(())
}

/// Relays the command's streams until it exits, and gives its status as a shell would.
/// Its background jobs are not waited for.
fn relay(mut child: Child, port: &mut Port) -> io::Result<u8> {
    let file = |pipe: OwnedFd| File::from(pipe);
    let mut stdin = child.stdin.take();
    let mut outputs = [
        child.stdout.take().map(OwnedFd::from).map(file),
        child.stderr.take().map(OwnedFd::from).map(file),
    ];
    let (running, exited) = UnixStream::pair()?;
    let waiter = thread::spawn(move || {
        let _running = running;
        child.wait()
    });

    // The number of the next chunk of input, and its data once that has come.
    let (mut chunk, mut input) = (0, None::<Vec<u8>>);
    let (mut sent, mut delivered) = (0, 0);
    // Whether the command has exited, and what each pipe has given since.
    let (mut over, mut late) = (false, [0; 2]);
    let mut ask = true;
    while !over || outputs.iter().any(Option::is_some) {
        let full = sent - delivered >= WINDOW;
        let expecting = full || (stdin.is_some() && input.is_none());
        if std::mem::take(&mut ask) && expecting {
            port.send(Message::Wants(chunk))?;
        }
        let timeout = if over && !full {
            AT_ONCE
        } else if expecting {
            RETRY
        } else {
            FOR_EVER
        };
        let files = [
            watch(Some(&port.file), true, PollFlags::IN),
            watch(Some(&exited), !over, PollFlags::IN),
            watch(stdin.as_ref(), input.is_some(), PollFlags::OUT),
            watch(outputs[0].as_ref(), !full, PollFlags::IN),
            watch(outputs[1].as_ref(), !full, PollFlags::IN),
        ];
        let events = wait(files, timeout)?;
        let [heard, ended, writable, readable @ ..] = events.map(|events| !events.is_empty());
        ask = !(heard || ended || writable || readable.contains(&true));

        if events[0].contains(PollFlags::HUP) {
            port.reconnect()?;
        }
        for message in port.receive() {
            match message {
                Message::Stdin(number, data) if number == chunk => input = Some(data),
                Message::Delivered(total) => delivered = total,
                _ => {}
            }
        }
        // A writable pipe takes a whole chunk without blocking.
        if let Some(data) = input.take_if(|_| writable) {
            stdin.take_if(|pipe| data.is_empty() || pipe.write_all(&data).is_err());
            (chunk, ask) = (chunk + 1, true);
        }
        for (index, wrap) in [Message::Stdout, Message::Stderr].iter().enumerate() {
            let data = match &mut outputs[index] {
                Some(pipe) if readable[index] => wire::read_chunk(pipe, wire::OUTPUT_CHUNK),
                Some(_) if over && !full => Vec::new(),
                _ => continue,
            };
            late[index] += if over { data.len() } else { 0 };
            outputs[index].take_if(|_| data.is_empty() || late[index] > PIPE_LIMIT);
            sent += data.len() as u64;
            ask |= sent - delivered >= WINDOW;
            port.send(wrap(data))?;
        }
        over |= ended;
    }
    let status = waiter.join().expect("waiting does not panic")?;
    Ok((status.code()).unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}

/// The serial port that leads to the host.
struct Port {
    file: File,
    /// Its virtio device, in sysfs.
    device: PathBuf,
    /// The start of a message from the host.
    pending: Vec<u8>,
}

impl Port {
    /// Waits until the port exists and the host is connected to it.
    fn open() -> io::Result<Self> {
        loop {
            match Self::find() {
                Some(port) if port.is_connected(PollFlags::OUT, AT_ONCE)? => return Ok(port),
                _ => thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    fn find() -> Option<Self> {
        let mut ports = fs::read_dir("/sys/class/virtio-ports").ok()?.flatten();
        let port = ports.find(|port| {
            let name = fs::read_to_string(port.path().join("name")).unwrap_or_default();
            name.trim() == wire::PORT_NAME
        })?;
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32);
        let node = PathBuf::from("/dev").join(port.file_name());
        Some(Self {
            file: options.open(node).ok()?,
            device: port.path().join("device").canonicalize().ok()?,
            pending: Vec::new(),
        })
    }

    /// Probes the device again. On resume, Linux 7.3 asks whether the host is connected before
    /// it has a buffer for the answer, and so takes it to be gone for good.
    fn reconnect(&mut self) -> io::Result<()> {
        let driver = self.device.join("driver").canonicalize()?;
        let name = self.device.file_name().unwrap_or_default().as_bytes();
        // An open port would keep its name in sysfs.
        self.file = File::open("/dev/null")?;
        fs::write(driver.join("unbind"), name)?;
        fs::write(driver.join("bind"), name)?;
        *self = Self::open()?;
        Ok(())
    }

    /// Waits for one of `events`, and says whether the host is still there.
    fn is_connected(&self, events: PollFlags, timeout: Option<Duration>) -> io::Result<bool> {
        let [events] = wait([watch(Some(&self.file), true, events)], timeout)?;
        Ok(!events.contains(PollFlags::HUP))
    }

    /// The driver takes a message whole, or not at all.
    fn send(&mut self, message: Message) -> io::Result<()> {
        loop {
            match message.send(&mut self.file) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if !self.is_connected(PollFlags::OUT, FOR_EVER)? {
                self.reconnect()?;
            }
        }
    }

    /// The messages that have come.
    fn receive(&mut self) -> Vec<Message> {
        let data = wire::read_chunk(&mut self.file, wire::OUTPUT_CHUNK);
        self.pending.extend(data);
        let mut messages = Vec::new();
        loop {
            let mut rest = self.pending.as_slice();
            let Ok(message) = Message::receive(&mut rest) else {
                return messages;
            };
            messages.push(message);
            self.pending = rest.to_vec();
        }
    }
}

fn watch(file: Option<&impl AsFd>, wanted: bool, events: PollFlags) -> Option<PollFd<'_>> {
    Some(PollFd::new(file.filter(|_| wanted)?, events))
}

/// Waits for an event on any of the files that are given, and returns the events of each.
fn wait<const N: usize>(
    files: [Option<PollFd<'_>>; N],
    timeout: Option<Duration>,
) -> io::Result<[PollFlags; N]> {
    let mut given: Vec<_> = files.iter().flatten().cloned().collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    // With no signal handler, the kernel restarts an interrupted call.
    poll(&mut given, timeout.as_ref())?;
    let mut events = given.iter().map(PollFd::revents);
    Ok(files.map(|file| {
        file.and_then(|_| events.next())
            .unwrap_or(PollFlags::empty())
    }))
}
