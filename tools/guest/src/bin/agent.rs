// SPDX-License-Identifier: GPL-2.0

//! Runs the job's command inside a guest, and relays its input, output and exit
//! status over a virtio serial port. `qemu/init` starts it.
//!
//! It uses no crate, so that one `rustc` call builds it for either architecture.

#[path = "../wire.rs"]
mod wire;

use std::ffi::{c_int, c_short, c_uint, c_ulong, OsStr};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use wire::Message;

/// The most that a pipe can hold, and so the most that a finished command left in one.
const PIPE_LIMIT: usize = 1 << 20;
/// The most output that the host must hold for a slow reader.
const WINDOW: u64 = 4 << 20;
/// The milliseconds after which a question to the host is repeated.
const RETRY: c_int = 250;
const FOR_EVER: c_int = -1;

const O_NONBLOCK: c_int = 0o4000;
const POLLIN: c_short = 0x1;
const POLLOUT: c_short = 0x4;
const POLLHUP: c_short = 0x10;

extern "C" {
    fn poll(files: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn fchmod(file: c_int, mode: c_uint) -> c_int;
}

fn main() -> io::Result<()> {
    let arguments = fs::read("/job/command")?;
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
    while port.wait(POLLIN, FOR_EVER)? & POLLHUP == 0 {
        wire::read_chunk(&mut port.file, wire::OUTPUT_CHUNK);
    }
    Ok(())
}

/// Lets any user open `/dev/stdout` and its like, which are root's pipes.
fn share_streams() -> io::Result<()> {
    for stream in 0..3 {
        // SAFETY: `fchmod` takes only integers.
        unsafe { fchmod(stream, 0o666) };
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
            0
        } else if expecting {
            RETRY
        } else {
            FOR_EVER
        };
        let mut files = [
            PollFd::new(Some(&port.file), POLLIN),
            PollFd::new(Some(&exited).filter(|_| !over), POLLIN),
            PollFd::new(stdin.as_ref().filter(|_| input.is_some()), POLLOUT),
            PollFd::new(outputs[0].as_ref().filter(|_| !full), POLLIN),
            PollFd::new(outputs[1].as_ref().filter(|_| !full), POLLIN),
        ];
        ask = !wait(&mut files, timeout)?;
        let [from_host, ended, writable, readable @ ..] = files.map(|file| file.revents);

        if from_host & POLLHUP != 0 {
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
        if let Some(data) = input.take_if(|_| writable != 0) {
            stdin.take_if(|pipe| data.is_empty() || pipe.write_all(&data).is_err());
            (chunk, ask) = (chunk + 1, true);
        }
        for (index, wrap) in [Message::Stdout, Message::Stderr].iter().enumerate() {
            let data = match &mut outputs[index] {
                Some(pipe) if readable[index] != 0 => wire::read_chunk(pipe, wire::OUTPUT_CHUNK),
                Some(_) if over && !full => Vec::new(),
                _ => continue,
            };
            late[index] += if over { data.len() } else { 0 };
            outputs[index].take_if(|_| data.is_empty() || late[index] > PIPE_LIMIT);
            sent += data.len() as u64;
            ask |= sent - delivered >= WINDOW;
            port.send(wrap(data))?;
        }
        over |= ended != 0;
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
                Some(port) if port.wait(POLLOUT, 0)? & POLLHUP == 0 => return Ok(port),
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
        options.read(true).write(true).custom_flags(O_NONBLOCK);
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

    fn wait(&self, events: c_short, timeout: c_int) -> io::Result<c_short> {
        let mut files = [PollFd::new(Some(&self.file), events)];
        wait(&mut files, timeout).map(|_| files[0].revents)
    }

    /// The driver takes a message whole, or not at all.
    fn send(&mut self, message: Message) -> io::Result<()> {
        loop {
            match message.send(&mut self.file) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.wait(POLLOUT, FOR_EVER)? & POLLHUP != 0 {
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

/// C's `struct pollfd`.
#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

impl PollFd {
    /// `poll` passes over an entry without a file.
    fn new(file: Option<&impl AsRawFd>, events: c_short) -> Self {
        Self {
            fd: file.map_or(-1, AsRawFd::as_raw_fd),
            events,
            revents: 0,
        }
    }
}

/// Waits up to `timeout` milliseconds for an event, and says whether one came.
fn wait(files: &mut [PollFd], timeout: c_int) -> io::Result<bool> {
    // SAFETY: The pointer and the count describe `files`.
    let ready = unsafe { poll(files.as_mut_ptr(), files.len() as c_ulong, timeout) };
    // With no signal handler, the kernel restarts an interrupted call.
    if ready < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(ready > 0)
}
