// SPDX-License-Identifier: GPL-2.0

//! `make test` and `make test-debug`: cargo's tests, the guests' tests and the command's tests.

mod cargo;
mod guests;
mod machines;
mod project;
mod skips;
mod suites;
mod verdict;
mod watched;

use std::process::ExitCode;
use std::sync::{mpsc, LazyLock, Mutex};
use std::{fs, thread};

use clap::Parser;
use libtest_mimic::{Arguments, Trial};
use pageinit_tests::case::{attempt, selected, Outcome};

/// Runs pageinit's tests, from the top of a checkout that has been built.
#[derive(Parser)]
struct Options {
    /// Run the guest tests alone, on the sanitizer kernel
    #[arg(long)]
    debug: bool,
    /// Run the guest tests alone, on this x86-64 kernel: stock:VERSION or a directory
    #[arg(long)]
    kernel: Option<String>,
    /// Run the stress tests at full length, 16K pages, and 1 TiB, which takes 18 GiB of RAM
    #[arg(long)]
    full: bool,
    /// How the guest tests run; auto is kvm where a guest boots under it
    #[arg(long, default_value = "auto", value_parser = ["auto", "kvm", "tcg"])]
    accel: String,
    /// Guests to run at once [default: 2 if the machine is idle, else 1]
    #[arg(long, short, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

impl Options {
    /// Whether the tests of the tools and of other architectures run too.
    fn is_whole(&self) -> bool {
        !self.debug && self.kernel.is_none()
    }
}

static OPTIONS: LazyLock<Options> = LazyLock::new(Options::parse);

/// Work that settles one test or, in a guest, many.
type Job = Box<dyn FnOnce() + Send>;

/// Two, unless other work already keeps the CPUs busy.
fn default_jobs() -> u8 {
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    // The five-minute average, since the build that has just ended fills the shortest one.
    let loads = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load = loads.split(' ').nth(1).and_then(|word| word.parse().ok());
    1 + u8::from(cpus > 1 && load.unwrap_or(0.0) < 1.5 * cpus as f64)
}

fn run_all(jobs: Vec<Job>, workers: u8) {
    let queue = Mutex::new(jobs.into_iter());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| std::iter::from_fn(next).for_each(|job| job()));
        }
    });
}

fn main() -> ExitCode {
    LazyLock::force(&OPTIONS);
    if !project::command_path().exists() {
        eprintln!("run-tests: there is no build/pageinit here; use `make test`");
        return ExitCode::from(2);
    }
    let mut trials = Vec::new();
    if OPTIONS.is_whole() && selected(cargo::NAME, &OPTIONS.filters) {
        trials = cargo::run();
    }
    // One boot serves many tests, so a trial only waits for the job that settles it.
    let mut expect = |name: String| {
        let (sender, receiver) = mpsc::channel::<Outcome>();
        let own_name = name.clone();
        let wait = move || {
            let outcome = receiver.recv().map_err(|_| "its guest stopped before it")?;
            verdict::note(&own_name, &outcome);
            skips::check(&own_name, outcome)
        };
        trials.push(Trial::ignorable_test(name, wait));
        sender
    };

    // The longest jobs come first, so that the workers end together.
    let (mut shared, mut alone) = (Vec::<Job>::new(), Vec::<Job>::new());
    for guest in guests::wanted() {
        let pending = |test| (expect(format!("{}/{test}", guest.name)), test);
        let tests = guest.selection().into_iter().map(pending).collect();
        let queue = if guest.runs_alone {
            &mut alone
        } else {
            &mut shared
        };
        queue.push(Box::new(|| guest.run(tests)));
    }
    for test in suites::ALL.concat() {
        let name = format!("command/{}", test.name());
        if OPTIONS.is_whole() && selected(&name, &OPTIONS.filters) {
            let sender = expect(name);
            shared.push(Box::new(move || sender.send(attempt(test.body)).unwrap()));
        }
    }
    thread::spawn(|| {
        run_all(shared, OPTIONS.jobs.unwrap_or_else(default_jobs));
        run_all(alone, 1);
    });
    let arguments = Arguments {
        test_threads: Some(trials.len() + 1),
        ..Arguments::default()
    };
    let end = libtest_mimic::run(&arguments, trials);
    println!("{} passed, {} failed", end.num_passed, end.num_failed);
    if let Some(kernel) = &OPTIONS.kernel {
        print!("\nOn {kernel}:\n{}", verdict::text());
    }
    // A run in which nothing passed is no success.
    ExitCode::from(u8::from(end.has_failed() || end.num_passed == 0))
}
