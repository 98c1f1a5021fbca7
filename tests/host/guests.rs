// SPDX-License-Identifier: GPL-2.0

//! Boots the guests, and reads their reports.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::Sender;
use std::sync::LazyLock;
use std::time::Duration;

use libtest_mimic::Completion;
use pageinit_tests::case::{selected, test_deadline, Outcome};
use pageinit_tests::process::{within, Process};

use crate::machines::{Guest, GUESTS, X86};
use crate::project;
use crate::OPTIONS;

/// How often a guest that the emulator has killed is booted again.
const STALE_RETRIES: u32 = 2;

/// Where the outcome of a test goes, and its name.
type Pending = (Sender<Outcome>, String);

/// The guests that this kind of run boots.
pub fn wanted() -> impl Iterator<Item = &'static Guest> {
    GUESTS.iter().filter(|guest| {
        (OPTIONS.debug || !guest.tests.is_empty())
            && (guest.arch == X86.arch && guest.kernel.is_none() || OPTIONS.is_whole())
            && (!guest.needs_full || OPTIONS.full)
            && (!guest.runs_alone || OPTIONS.full && !OPTIONS.debug)
    })
}

/// The clock of this machine's architecture. The command finds out whether KVM works.
static CLOCK: LazyLock<&str> = LazyLock::new(|| {
    let mut command = project::pageinit(&format!("vm --accel {} --dry-run", OPTIONS.accel));
    project::set_up(Command::new("scripts/guest").args(["files", "any", "stock"])).ok();
    match project::finish(&mut command)
        .output()
        .contains("-accel kvm")
    {
        true => "kvm",
        false => "tcg",
    }
});

/// The guests' test program, built for this machine.
fn own_build() -> PathBuf {
    env::current_exe().unwrap().with_file_name("guest-tests")
}

impl Guest {
    fn kernel(&self) -> &'static str {
        let default = if OPTIONS.debug { "debug" } else { "stock" };
        self.kernel.or(OPTIONS.kernel.as_deref()).unwrap_or(default)
    }

    fn is_native(&self) -> bool {
        self.arch.replace("arm64", "aarch64") == env::consts::ARCH
    }

    fn clock(&self) -> &'static str {
        match self.is_native() && !self.machine.contains("--accel tcg") {
            true => *CLOCK,
            false => "tcg",
        }
    }

    /// The full names of the tests to run here.
    pub fn selection(&self) -> Vec<String> {
        let mut plan: Vec<_> = self.tests.split_whitespace().collect();
        if OPTIONS.debug {
            plan.extend(self.debug_tests.split_whitespace());
            plan.push("last::kmemleak_finds_nothing");
        }
        let mut list = Command::new(own_build());
        let names = project::finish(list.args(["--list", "--only", &plan.join(",")])).output();
        let is_wanted = |name: &&str| selected(&format!("{}/{name}", self.name), &OPTIONS.filters);
        let names = names.lines().filter_map(|it| it.strip_suffix(": test"));
        names.filter(is_wanted).map(str::to_owned).collect()
    }

    /// Builds all that this guest needs, and returns its test program.
    fn set_up(&self) -> Result<PathBuf, String> {
        let prepare = |words: &[&str]| project::set_up(Command::new("scripts/guest").args(words));
        prepare(&["files-with-faults", self.arch, self.kernel()])?;
        if self.is_native() {
            return Ok(own_build());
        }
        prepare(&["command", self.arch])?;
        let target = format!(
            "{}-unknown-linux-gnu",
            self.arch.replace("arm64", "aarch64")
        );
        project::set_up(&mut project::cargo(&format!(
            "build --release -p pageinit-tests --bin guest-tests --target {target}"
        )))?;
        Ok(own_build()
            .ancestors()
            .nth(3)
            .unwrap()
            .join(target)
            .join("release/guest-tests"))
    }

    fn command(&self, tests: &[Pending], directory: &str) -> Result<Command, String> {
        let tests: Vec<&str> = tests.iter().map(|(_, name)| &**name).collect();
        let Self {
            arch,
            machine,
            append,
            ..
        } = self;
        let mut command = project::pageinit(&format!(
            "vm --accel {} --arch {arch} {machine} --console {directory}/console --copy README.md \
             --module-args fault=0",
            self.clock()
        ));
        command.arg("--copy").arg(self.set_up()?);
        if tests.iter().any(|name| name.starts_with("drivers::")) {
            let mut build = Command::new("tests/standin/build");
            project::set_up(build.args([arch, self.kernel(), directory]))?;
            let module = Path::new(directory).join("standin_gpu.ko");
            if module.exists() {
                command.arg("--copy").arg(module);
            }
        }
        // KUnit would run its suites at each of the many loads of the module.
        let kunit = if OPTIONS.debug && self.name != "kunit" {
            "kunit.enable=0"
        } else {
            ""
        };
        command.args([
            "--append",
            &format!("rcupdate.rcu_expedited=1 {append} {kunit}"),
        ]);
        command.args(["--kernel", self.kernel()]);
        command.args(["--", "/guest-tests", "--only", &tests.join(",")]);
        command
            .args(OPTIONS.debug.then_some("--debug"))
            .args(OPTIONS.full.then_some("--full"));
        Ok(command)
    }

    /// Boots it, and settles each test as it ends. If the guest ends badly in a way that no failed
    /// test accounts for, the test that it had come to fails.
    pub fn run(&self, tests: Vec<Pending>) {
        self.boot(&tests, STALE_RETRIES);
    }

    fn boot(&self, tests: &[Pending], retries: u32) {
        let Some(last) = tests.len().checked_sub(1) else {
            return;
        };
        let Self { name, arch, .. } = self;
        let (kernel, clock) = (self.kernel(), self.clock());
        println!("guest {name}: {kernel} kernel, {arch}, clock {clock}");
        let kind = ["stock", "debug"].into_iter().find(|&it| it == kernel);
        let directory = project::scratch(&format!("{}-{name}", kind.unwrap_or("other")));
        let mut process = match self.command(tests, &directory) {
            Ok(mut command) => Process::start(&mut command),
            Err(problem) => return tests[0].0.send(Err(problem.into())).unwrap(),
        };

        // The last test waits for the guest's end.
        let mut settled = 0;
        let mut settle = |report: &str| {
            for outcome in outcomes(report).into_iter().take(last).skip(settled) {
                tests[settled].0.send(outcome).unwrap();
                settled += 1;
            }
            fs::write(format!("{directory}/report"), report).unwrap();
        };
        // The guest has a deadline for each test. This one is for a guest that stops altogether.
        let silence = 3 * test_deadline(OPTIONS.debug, OPTIONS.full);
        let mut report = String::new();
        while within(silence, || {
            process.has_ended() || process.stdout() != report
        }) && !process.has_ended()
        {
            report = process.stdout();
            settle(&report);
        }
        let end = process.finish(Duration::ZERO);
        settle(&end.stdout);
        let is_stale = end.status == Some(125) && end.stderr.contains("that is QEMU's fault");
        if is_stale && retries > 0 {
            println!("guest {name}: the emulator ran stale code; booting again for the rest");
            return self.boot(&tests[settled..], retries - 1);
        }
        let all = outcomes(&end.stdout);
        let is_explained = end.status == Some(0) || all.iter().any(Result::is_err);
        let outcome = all.into_iter().nth(last).filter(|_| is_explained);
        let outcome = outcome.unwrap_or_else(|| Err(end.summary().into()));
        tests[settled].0.send(outcome).unwrap();
    }
}

/// The outcomes in what `guest-tests` has printed so far, in order.
fn outcomes(report: &str) -> Vec<Outcome> {
    let (mut outcomes, mut details) = (Vec::new(), String::new());
    for line in report.split_inclusive('\n') {
        let skipped = line.strip_prefix("ignored (");
        if let Some(reason) = skipped.and_then(|rest| rest.strip_suffix(")\n")) {
            outcomes.push(Ok(Completion::ignored_with(reason)));
        } else if line == "ok\n" {
            outcomes.push(Ok(Completion::Completed));
        } else if line == "FAILED\n" {
            outcomes.push(Err(details.as_str().into()));
        }
        match line.strip_prefix("# ") {
            Some(text) => details += text,
            None => details.clear(),
        }
    }
    outcomes
}
