// SPDX-License-Identifier: GPL-2.0

//! One running QEMU: relays its streams, watches its console, and always ends it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{kill_process, Pid, Signal};

use crate::console::Console;
use crate::placement::Placement;
use crate::qemu::{Files, Qemu};
use crate::wire::{self, Message};
use crate::{interrupt, Clock, Context, Failure, Result};

const TICK: Duration = Duration::from_millis(20);
/// How long a kernel gets to finish its report of a bug.
const REPORT_TIME: Duration = Duration::from_secs(3);
/// How long a guest gets to flush its log and power off after its command.
const POWER_OFF_TIME: Duration = Duration::from_secs(30);
/// How long QEMU gets to restore the terminal before it is killed.
const EXIT_TIME: Duration = Duration::from_secs(2);
/// The most input in one message. That fits one of the guest's buffers, so a suspend drops
/// only whole messages, and a writable pipe takes it without blocking.
const INPUT_CHUNK: usize = 4000;

/// One boot's deadlines and streams.
pub struct Settings {
    /// The most boots, while each fails in a new way before the command starts.
    pub boots: usize,
    /// The limit for reaching the command.
    pub boot_time: Duration,
    /// The first boot's limit for reaching init.
    pub stall_time: Option<Duration>,
    /// The limit for the whole boot.
    pub timeout: Option<Duration>,
    /// Forwards this process's standard input.
    pub stdin: bool,
    /// The host's CPUs for the vCPUs.
    pub placement: Placement,
    /// Gets a copy of the console.
    pub log: Option<File>,
}

enum Ending {
    /// The [`State`] tells how it went.
    Over,
    /// It did not reach init, or the command, within this time.
    Stalled(Duration),
}

/// Ends QEMU when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        }
        let start = Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) && start.elapsed() < EXIT_TIME {
            thread::sleep(TICK);
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What is known to have happened in the guest, shared with the threads that read QEMU.
#[derive(Default)]
struct State {
    console: Console,
    in_init: bool,
    started: bool,
    /// The bytes of output that have been passed on.
    delivered: u64,
    exited: Option<(u8, Instant)>,
    /// QEMU pauses for ever after such an error.
    kvm_error: bool,
    abandoned: bool,
}

impl State {
    /// Whether the boot failed for want of RAM.
    fn is_too_small(&self) -> bool {
        !self.started && self.console.is_out_of_memory
    }

    /// Why the command did not start, if another boot might start it.
    fn boot_failure(&self, ending: &Ending) -> Option<String> {
        if self.started || self.abandoned || self.is_too_small() {
            return None;
        }
        let cause = match (self.console.complaint(), ending) {
            (Some(complaint), _) => complaint,
            (None, Ending::Stalled(_)) => "it stalled",
            (None, Ending::Over) => self.console.last_line().unwrap_or("it said nothing"),
        };
        Some(cause.to_owned())
    }

    /// Whether the kernel died through QEMU's fault, which needs CPUs that run in parallel.
    fn ran_stale_code(&self, qemu: &Qemu) -> bool {
        qemu.clock == Clock::Tcg && qemu.machine.cpus > 1 && self.console.hit_a_removed_breakpoint()
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn get(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }
}

/// Boots a guest, hands each piece of its output to `output`, and returns the command's status.
pub fn run(
    qemu: &Qemu,
    initramfs: &File,
    settings: Settings,
    output: &mut dyn FnMut(Message) -> io::Result<()>,
) -> Result<u8> {
    interrupt::install();
    let state = Shared::default();
    let (sender, messages) = mpsc::channel();
    // A thread of its own keeps the deadlines even while `output` blocks.
    let (outcome, delivered) = thread::scope(|scope| {
        let supervisor = scope.spawn(|| supervise(qemu, initramfs, settings, &state, sender));
        let delivered = messages.into_iter().try_for_each(|message| {
            if let Message::Stdout(data) | Message::Stderr(data) = &message {
                state.get().delivered += data.len() as u64;
            }
            output(message)
        });
        state.get().abandoned = delivered.is_err();
        (
            supervisor.join().expect("the supervisor does not panic"),
            delivered,
        )
    });
    delivered.or_cannot("pass on the guest's output")?;
    let state = state.get();
    let outcome = match (state.console.complaint(), outcome) {
        (_, Err(error)) if interrupt::requested() => Err(error),
        _ if state.is_too_small() => {
            let why = "its kernel ran out of RAM before the command started";
            return Err(qemu.machine.too_small(why));
        }
        _ if state.ran_stale_code(qemu) => Err(Failure::unable(
            "the emulator ran stale code while the guest's kernel patched itself; \
             that is QEMU's fault, so run it again, or use --cpus 1",
        )),
        (Some(line), _) => Err(Failure::wrong(format!(
            "the guest's kernel complained: {line}"
        ))),
        (None, Err(error)) => Err(error),
        (None, Ok(())) => match state.exited {
            Some((status, _)) => Ok(status),
            None if state.started => Err(Failure::unable(
                "the guest stopped before its command ended",
            )),
            None => Err(Failure::unable("the guest did not boot")),
        },
    };
    outcome.map_err(|error| error.followed_by(&state.console.tail()))
}

/// Boots the guest, and again after a failure that comes before the command and does not repeat.
///
/// An emulator on a busy host fails in many ways, and few of them can be told from a kernel's bug.
fn supervise(
    qemu: &Qemu,
    initramfs: &File,
    mut settings: Settings,
    state: &Shared,
    sender: Sender<Message>,
) -> Result<()> {
    let mut causes: Vec<String> = Vec::new();
    loop {
        let ending = attempt(qemu, initramfs, &settings, state, &sender)?;
        let mut state = state.get();
        let Some(cause) = state.boot_failure(&ending) else {
            return Ok(());
        };
        // Addresses, PIDs and times differ from boot to boot.
        let kind = cause.replace(|c: char| c.is_ascii_hexdigit(), "");
        let repeats = causes.contains(&kind);
        causes.push(kind);
        if repeats || causes.len() == settings.boots {
            return match ending {
                Ending::Stalled(limit) => Err(late("boot", limit)),
                Ending::Over => Ok(()),
            };
        }
        eprintln!("pageinit: the guest failed before its command ({cause}); starting it again");
        settings.stall_time = None;
        *state = State::default();
    }
}

/// Starts QEMU and returns once it is gone and all that it said has been read.
fn attempt(
    qemu: &Qemu,
    initramfs: &File,
    settings: &Settings,
    state: &Shared,
    sender: &Sender<Message>,
) -> Result<Ending> {
    let log = settings.log.as_ref().map(File::try_clone).transpose();
    let log = log.or_cannot("share the console's file")?;
    let (mut process, console, agent) = spawn(qemu, initramfs).or_cannot("start QEMU")?;
    let stderr = process.0.stderr.take().expect("it is piped");
    let readers = [
        watch(console, state.clone(), log),
        watch(stderr, state.clone(), None),
        listen(agent, state.clone(), sender.clone(), settings.stdin),
    ];
    let outcome = wait(&mut process, settings, state);
    drop(process);
    for reader in readers {
        reader.join().expect("readers do not panic");
    }
    outcome
}

fn spawn(qemu: &Qemu, initramfs: &File) -> io::Result<(Process, UnixStream, UnixStream)> {
    let (console, their_console) = UnixStream::pair()?;
    let (agent, their_agent) = UnixStream::pair()?;
    let initramfs = initramfs.try_clone()?;
    let files = Files {
        initramfs: initramfs.as_raw_fd(),
        console: their_console.as_raw_fd(),
        agent: their_agent.as_raw_fd(),
    };
    let mut command = qemu.command(files);
    command.stderr(Stdio::piped());
    if !qemu.terminal {
        // Ctrl-C is for this process alone, which then ends QEMU.
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .process_group(0);
    }
    let keep = vec![initramfs.into(), their_console.into(), their_agent.into()];
    interrupt::tie_to_this_thread(&mut command, Signal::KILL, keep);
    Ok((Process(command.spawn()?), console, agent))
}

/// Returns when QEMU has exited, or should.
fn wait(process: &mut Process, settings: &Settings, state: &Shared) -> Result<Ending> {
    let start = Instant::now();
    let mut complained = None;
    let mut pinned = settings.placement.is_empty();
    loop {
        thread::sleep(TICK);
        interrupt::check()?;
        if process.0.try_wait().or_cannot("wait for QEMU")?.is_some() {
            return Ok(Ending::Over);
        }
        if !pinned {
            pinned = (settings.placement.pin(process.0.id())).or_cannot("pin the vCPUs")?;
        }
        let state = state.get();
        if state.abandoned || state.kvm_error {
            return Ok(Ending::Over);
        } else if state.console.complaint().is_some() {
            if complained.get_or_insert_with(Instant::now).elapsed() > REPORT_TIME {
                return Ok(Ending::Over);
            }
        } else if let Some((_, when)) = state.exited {
            if when.elapsed() > POWER_OFF_TIME {
                return Ok(Ending::Over);
            }
        } else if let Some(limit) = settings.timeout.filter(|&limit| start.elapsed() > limit) {
            return Err(late("finish", limit));
        } else if !state.started && start.elapsed() > settings.boot_time {
            return Ok(Ending::Stalled(settings.boot_time));
        } else if let Some(limit) = settings.stall_time {
            if !state.in_init && start.elapsed() > limit {
                return Ok(Ending::Stalled(limit));
            }
        }
    }
}

fn late(what: &str, limit: Duration) -> Failure {
    Failure::unable(format!(
        "timeout: the guest did not {what} within {limit:?}"
    ))
}

/// Reads the console, or QEMU's own messages.
fn watch(from: impl Read + Send + 'static, state: Shared, mut log: Option<File>) -> JoinHandle<()> {
    thread::spawn(move || {
        for line in BufReader::new(from).split(b'\n').map_while(io::Result::ok) {
            let line = String::from_utf8_lossy(&line);
            log.take_if(|log| writeln!(log, "{}", line.trim_end()).is_err());
            let mut state = state.get();
            state.in_init |= line.contains("init: started");
            state.kvm_error |= line.starts_with("KVM internal error") || line.starts_with("KVM: ");
            if !line.contains("terminating on signal") {
                state.console.push(&line);
            }
        }
    })
}

/// Reads the agent's messages, and hangs up after the last one.
fn listen(
    agent: UnixStream,
    state: Shared,
    output: Sender<Message>,
    stdin: bool,
) -> JoinHandle<()> {
    let agent = Arc::new(agent);
    thread::spawn(move || {
        let (requests, requested) = mpsc::sync_channel(1);
        let writer = Arc::clone(&agent);
        // This thread may wait on standard input for ever, so nothing joins it.
        thread::spawn(move || feed(&writer, stdin, requested));
        let mut reader = BufReader::new(&*agent);
        while let Ok(message) = Message::receive(&mut reader) {
            match message {
                Message::Started => {
                    let mut state = state.get();
                    // A command that has run cannot run again, so none starts on an unwell kernel.
                    if state.console.complaint().is_none() {
                        state.started = true;
                        let _ = Message::Started.send(&mut &*agent);
                    }
                }
                // The agent asks again if either answer goes astray.
                Message::Wants(chunk) => {
                    let delivered = state.get().delivered;
                    let _ = Message::Delivered(delivered).send(&mut &*agent);
                    let _ = requests.try_send(chunk);
                }
                Message::Exited(status) => {
                    state.get().exited = Some((status, Instant::now()));
                    break;
                }
                data => drop(output.send(data)),
            }
        }
        let _ = agent.shutdown(Shutdown::Both);
    })
}

/// Sends each chunk of input that the agent asks for: the next, or the last one again.
fn feed(mut agent: &UnixStream, forward: bool, requests: Receiver<u64>) -> io::Result<()> {
    let (mut next, mut data) = (0, Vec::new());
    for chunk in requests {
        if chunk == next {
            next += 1;
            if forward && (chunk == 0 || !data.is_empty()) {
                data = wire::read_chunk(&mut io::stdin(), INPUT_CHUNK);
            }
        }
        Message::Stdin(next - 1, data.clone()).send(&mut agent)?;
    }
    Ok(())
}
