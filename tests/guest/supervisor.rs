// SPDX-License-Identifier: GPL-2.0

//! Runs each test in a process of its own, with a deadline, and reads the kernel's log after it.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use libtest_mimic::{Completion, Failed};
use pageinit_tests::case::{attempt, test_deadline, Outcome, Test};
use pageinit_tests::kernel_log::{is_complaint, KernelLog};
use pageinit_tests::process::Process;
use pageinit_tests::sys;

use crate::{fixtures, OPTIONS};

/// The exit status of a child that skipped, as in kselftest.
const SKIPPED: i32 = 4;
/// How many lines of the kernel's log go with a failure.
const LOG_LINES: usize = 70;

/// The time that one test may take.
pub fn deadline() -> Duration {
    test_deadline(OPTIONS.debug, OPTIONS.full)
}

/// This program again, running the named test and nothing else.
pub fn child(name: &str) -> Command {
    let mut command = Command::new(env::current_exe().expect("own path"));
    command.args(
        env::args_os()
            .skip(1)
            .take_while(|argument| argument != "--child"),
    );
    command.args(["--child", name]);
    command
}

/// How a test says, on its standard output, that it expects a report in the kernel's log.
const EXPECTS: &str = "expects in the log: ";

/// Lets the running test cause reports that have `text` in their first line.
pub fn expect_report(text: &str) {
    println!("{EXPECTS}{text}");
}

/// `log`, without the first line and the `Call Trace:` of each report that `output` expects.
fn without_expected(mut log: Vec<String>, output: &str) -> Vec<String> {
    let expected = Vec::from_iter(output.lines().filter_map(|it| it.strip_prefix(EXPECTS)));
    let mut is_report = false;
    log.retain(|line| {
        let begins = expected.iter().any(|text| line.contains(text));
        is_report |= begins;
        let is_its_trace = line.starts_with("Call Trace:") && std::mem::take(&mut is_report);
        !begins && !is_its_trace
    });
    log
}

/// Runs a test. What it printed and why it failed go out at once, as lines that start with `#`,
/// since the guest may not live to print the summary.
pub fn run(test: Test) -> Outcome {
    static LOG: LazyLock<Mutex<KernelLog>> = LazyLock::new(|| KernelLog::from_now().into());
    static HUNG: AtomicBool = AtomicBool::new(false);
    if HUNG.load(Ordering::Relaxed) {
        println!("\n# not run: a test hung, so the kernel's state is unknown");
        return Err(Failed::without_message());
    }
    let (mut log, start) = (LOG.lock().unwrap(), Instant::now());
    let process = Process::start(child(test.name()).process_group(0));
    let group = process.id();
    let end = process.finish(deadline());
    sys::kill(-group, libc::SIGKILL);
    HUNG.store(end.status.is_none(), Ordering::Relaxed);

    println!("\n# took {:.1?}", start.elapsed());
    for line in end.stdout.lines().filter(|it| !it.starts_with(EXPECTS)) {
        println!("# {line}");
    }
    let log = without_expected(log.take(), &end.stdout);
    let complaint = log.iter().position(|line| is_complaint(line));
    let reason = end.stderr.lines().last().unwrap_or_default();
    let details = match (end.status, complaint) {
        (Some(0), None) => return Ok(Completion::Completed),
        (Some(SKIPPED), None) => return Ok(Completion::ignored_with(reason)),
        (Some(0 | SKIPPED), _) => "the kernel complained".to_owned(),
        (Some(1), _) => end.stderr,
        _ => end.summary(),
    };
    details.lines().for_each(|line| println!("# {line}"));
    let first = complaint.map_or(log.len().saturating_sub(10), |at| at.saturating_sub(3));
    for line in log[first..].iter().take(LOG_LINES) {
        println!("# kernel: {line}");
    }
    Err(Failed::without_message())
}

/// Runs one test, and then puts the guest back as it was.
pub fn be_child(test: Test) -> ExitCode {
    match (attempt(test.body), attempt(fixtures::reset)) {
        (Err(_), _) | (_, Err(_)) => ExitCode::FAILURE,
        (Ok(Completion::Completed), _) => ExitCode::SUCCESS,
        (Ok(Completion::Ignored { reason }), _) => {
            eprintln!("{}", reason.unwrap_or_default().replace('\n', " "));
            ExitCode::from(SKIPPED as u8)
        }
    }
}
