// SPDX-License-Identifier: GPL-2.0

//! Runs the job's command inside a guest, and relays its input, output and exit
//! status over a virtio serial port. `qemu/init` starts it.
//!
//! It uses no crate, so that one `rustc` call builds it for either architecture.

#[path = "../wire.rs"]
mod wire;

use std::ffi::{c_int, c_short, c_ulong, OsStr};
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Mutex;
use std::thread;

use wire::Message;

/// The most that a pipe can hold, and so the most that a finished command left in one.
const PIPE_LIMIT: usize = 1 << 20;

/// The port, written by one thread at a time.
struct Host<'a>(Mutex<&'a File>);

impl Host<'_> {
    fn send(&self, message: Message) -> io::Result<()> {
        message.send(&mut *self.0.lock().expect("no writer panics"))
    }
}

fn main() -> io::Result<()> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or(io::ErrorKind::InvalidInput)?;
    let port = File::options().read(true).write(true).open(path)?;
    let host = Host(Mutex::new(&port));
    let arguments = fs::read("/job/command")?;
    let mut words = arguments
        .split_inclusive(|&byte| byte == 0)
        .map(|word| OsStr::from_bytes(&word[..word.len() - 1]));
    let program = words.next().ok_or(io::ErrorKind::InvalidInput)?;

    host.send(Message::Started)?;
    let mut child = Command::new(program)
        .args(words)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn();
    let stdin = child.as_mut().ok().and_then(|child| child.stdin.take());
    // QEMU drops unsent output when the port closes, so the scope lasts until the host hangs up.
    thread::scope(|scope| {
        scope.spawn(|| feed(&port, stdin));
        let status = match child {
            Ok(child) => attend(child, &host)?,
            Err(error) => {
                let text = format!("pageinit: {}: {error}\n", program.to_string_lossy());
                host.send(Message::Stderr(text.into()))?;
                126 + u8::from(error.kind() == io::ErrorKind::NotFound)
            }
        };
        host.send(Message::Exited(status))
    })
}

/// Passes the host's input to the command, until the host hangs up.
fn feed(port: &File, mut stdin: Option<ChildStdin>) {
    let mut port = BufReader::with_capacity(wire::CHUNK, port);
    while let Ok(Message::Stdin(data)) = Message::receive(&mut port) {
        stdin.take_if(|pipe| data.is_empty() || pipe.write_all(&data).is_err());
    }
}

/// Relays the command's output until it exits, and gives its status as a shell would.
fn attend(mut child: Child, host: &Host) -> io::Result<u8> {
    let (running, exited) = UnixStream::pair()?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let status = thread::scope(|scope| {
        scope.spawn(|| stdout.map(|pipe| relay(pipe, &exited, host, Message::Stdout)));
        scope.spawn(|| stderr.map(|pipe| relay(pipe, &exited, host, Message::Stderr)));
        let status = child.wait();
        drop(running);
        status
    })?;
    Ok((status.code()).unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}

/// Sends all that the command wrote to `pipe`, without waiting for its background jobs.
fn relay(
    mut pipe: impl Read + AsRawFd,
    exited: &UnixStream,
    host: &Host,
    wrap: fn(Vec<u8>) -> Message,
) -> io::Result<()> {
    let mut late = 0;
    while late <= PIPE_LIMIT {
        // The exit is looked at first: once it shows, all output is in the pipe.
        let [over, readable] = wait_for([exited.as_raw_fd(), pipe.as_raw_fd()])?;
        let data = match readable {
            true => wire::read_chunk(&mut pipe),
            false => Vec::new(),
        };
        if data.is_empty() {
            break;
        }
        late += if over { data.len() } else { 0 };
        host.send(wrap(data))?;
    }
    Ok(())
}

/// Waits until a read of one of the files would not block, and says which.
fn wait_for(files: [c_int; 2]) -> io::Result<[bool; 2]> {
    #[repr(C)]
    struct PollFd(c_int, c_short, c_short);
    const POLLIN: c_short = 1;
    extern "C" {
        fn poll(files: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    }

    let mut files = files.map(|fd| PollFd(fd, POLLIN, 0));
    // SAFETY: `files` holds two entries with the layout of C's `struct pollfd`.
    while unsafe { poll(files.as_mut_ptr(), 2, -1) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(files.map(|PollFd(_, _, events)| events != 0))
}
