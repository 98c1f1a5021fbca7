// SPDX-License-Identifier: GPL-2.0

//! Runs each test in a process of its own, with a deadline, and reads the kernel's log after it.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use pageinit_tests::case::{attempt, capture_panics, test_deadline, Outcome, Test};
use pageinit_tests::kernel_log::{is_complaint, KernelLog};
use pageinit_tests::process::Process;
use pageinit_tests::{ktap, sys};

use crate::{fixtures, OPTIONS};

/// The exit status of a child that skipped, as in kselftest.
const SKIPPED: u8 = 4;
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

/// Runs `tests` and prints their report.
pub fn supervise(tests: &[Test]) -> ExitCode {
    let mut log = KernelLog::from_now();
    let mut status = ExitCode::SUCCESS;
    println!("{}", ktap::header(tests.len()));
    for (index, test) in tests.iter().enumerate() {
        let start = Instant::now();
        let process = Process::start(child(test.name()).process_group(0));
        let group = process.id();
        let end = process.finish(deadline());
        sys::kill(-group, libc::SIGKILL);

        let outcome = match end.status {
            Some(0) => Outcome::Pass,
            Some(code) if code == i32::from(SKIPPED) => Outcome::Skip(end.stderr.trim().to_owned()),
            Some(1) => Outcome::Fail(end.stderr),
            _ => Outcome::Fail(end.summary()),
        };
        let outcome = with_log(outcome, &log.take());
        if matches!(outcome, Outcome::Fail(_)) {
            status = ExitCode::FAILURE;
        }
        print!("{}", ktap::diagnostics(&end.stdout));
        println!("# {} took {:.1?}", test.name(), start.elapsed());
        println!("{}", ktap::result(index + 1, test.name(), &outcome));
        if end.status.is_none() {
            println!("Bail out! A test hung, so the kernel's state is unknown.");
            break;
        }
    }
    status
}

/// Fails a test during which the kernel complained, and adds the log to any failure.
fn with_log(outcome: Outcome, log: &[String]) -> Outcome {
    let (details, first) = match (outcome, log.iter().position(|line| is_complaint(line))) {
        (Outcome::Fail(details), None) => (details, log.len().saturating_sub(10)),
        (Outcome::Fail(details), Some(line)) => (details, line.saturating_sub(3)),
        (_, Some(line)) => ("the kernel complained\n".to_owned(), line.saturating_sub(3)),
        (outcome, None) => return outcome,
    };
    let lines = log[first..].iter().take(LOG_LINES);
    Outcome::Fail(lines.fold(details, |text, line| text + "kernel: " + line + "\n"))
}

/// Runs one test, and then puts the guest back as it was.
pub fn be_child(test: &Test) -> ExitCode {
    capture_panics();
    match (attempt(test.body), attempt(fixtures::reset)) {
        (Outcome::Fail(details), _) | (_, Outcome::Fail(details)) => {
            eprint!("{details}");
            ExitCode::FAILURE
        }
        (Outcome::Skip(reason), _) => {
            eprintln!("{reason}");
            ExitCode::from(SKIPPED)
        }
        (Outcome::Pass, _) => ExitCode::SUCCESS,
    }
}
