// SPDX-License-Identifier: GPL-2.0

//! `rebind`: unbinds and binds a real namespace.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pageinit_memmap::request::{HookRequest, Replacement};
use pageinit_memmap::{Geometry, Map, Method, Named};
use pageinit_results::{Clock, Measure, Row, Verify, OWN_REFERENCE, SLEEP_NOTE};

use super::init_timer::{DebugMessage, Hook, InitTimer};
use super::phases::Phases;
use super::quiet::Watch;
use super::rows;
use super::tracer::Tracer;
use super::workload::{Rebind, Subject};
use crate::event::{Event, Sink};
use crate::failure::{Context, Failure, Result};
use crate::system::kmsg::Log;
use crate::system::module::Module;
use crate::system::nvdimm::Device;
use crate::system::provision::Region;
use crate::system::{busy, environment, free_memory, write};

/// Lets the work that one step leaves behind end before the next is timed.
const SETTLE: Duration = Duration::from_millis(50);

pub fn run(work: &Rebind, sink: &mut dyn Sink) -> Result<()> {
    let (existing, geometry) = match &work.subject {
        Subject::New(geometry) => (None, *geometry),
        Subject::Existing(name) => {
            let device = Device::find(name)?;
            busy::check_idle(&device)?;
            let geometry = device.geometry;
            (Some(device), geometry)
        }
    };
    if geometry.map == Map::Dev && work.contenders.iter().any(|it| it.overcommit) {
        return Err(Failure::refused(
            "--overcommit needs map=mem, and this device keeps its struct pages on itself",
        ));
    }
    let module = Module::find()?;
    let mut timer = timer(work, module.as_ref(), existing.as_ref(), sink)?;
    if environment::clock() == Clock::Icount {
        sink.note(SLEEP_NOTE);
    }

    let mut contenders = Vec::new();
    for &how in &work.contenders {
        let lack = match &module {
            _ if how.method == Method::Kernel => None,
            Some(module) => module
                .lacks("feature", "hook")
                .or(module.lacks("method", how.method.name())),
            None => Some("it needs the module".to_owned()),
        };
        match lack {
            Some(reason) => sink.samples(rows::row(&geometry, Some(how.method)).skipped(&reason)),
            None => contenders.push(how),
        }
    }
    let Some(&leader) = contenders.first() else {
        return Ok(());
    };
    let (device, first) = match existing {
        Some(device) => (device, None),
        None => {
            sink.stage("creating the namespace: the first bind");
            let (device, row) = first_bind(&geometry, leader, &mut *timer)?;
            timer.finish()?;
            (device, Some(row))
        }
    };
    let mut binder = Binder {
        work,
        device,
        timer,
    };
    binder.measure(&contenders, first, sink)
}

/// The hook where there is one; the kernel's tracer or debug message if that is enough for the work.
fn timer<'a>(
    work: &Rebind,
    module: Option<&'a Module>,
    device: Option<&Device>,
    sink: &mut dyn Sink,
) -> Result<Box<dyn InitTimer + 'a>> {
    let why = match module.map(|module| (module, module.lacks("feature", "hook"))) {
        Some((module, None)) => return Ok(Box::new(Hook::new(module, device)?)),
        Some((_, Some(reason))) => format!("this kernel cannot be hooked ({reason})"),
        None => "the pageinit module is not loaded".to_owned(),
    };
    if work.needs_hook() {
        return Err(Failure::refused(format!(
            "{why}, so only --method kernel can be measured"
        )));
    }
    let (timer, source): (Box<dyn InitTimer>, _) = match Tracer::new() {
        Ok(tracer) => (Box::new(tracer), format!("function_graph tracer: {why}")),
        Err(failure) => (
            Box::new(DebugMessage::new()?),
            format!("pr_debug line, whose resolution is a jiffy: {why}, and pageinit {failure}"),
        ),
    };
    sink.note(&format!("Init times are from the kernel's {source}."));
    Ok(timer)
}

/// Creates the namespace. ndctl makes the first bind, so the driver core times it.
fn first_bind(
    geometry: &Geometry,
    by: Replacement,
    timer: &mut dyn InitTimer,
) -> Result<(Device, Row)> {
    let time_probes =
        |on| write("/sys/module/kernel/parameters/initcall_debug", on).or_cannot("time probes");
    let region = Region::find()?;
    timer.arm(by)?;
    let mut log = Log::from_now()?;
    time_probes("Y")?;
    let watch = Watch::any_task();
    let device = region.create(geometry)?;
    let disturbed = watch.disturbed();
    time_probes("N")?;

    // A dax device may share its name with its parent, whose probe ends later.
    let lines = log.drain();
    let whole = lines.iter().find_map(|line| line.probe_of(device.name()));
    let mut row = timer.collect(&device)?;
    row.disturbed.extend(disturbed.then_some(0));
    row.first = std::mem::take(&mut row.samples);
    row.add(Measure::FirstBind, whole.map(|micros| micros as f64 * 1e3));
    Ok((device, row))
}

/// Rebinds a device, and leaves it bound whatever happens.
struct Binder<'a> {
    work: &'a Rebind,
    device: Device,
    timer: Box<dyn InitTimer + 'a>,
}

impl Binder<'_> {
    fn measure(
        &mut self,
        contenders: &[Replacement],
        mut first: Option<Row>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        sink.stage("verifying binds");
        let mut proofs = Vec::new();
        for &contender in contenders {
            let proof = self.rebind(contender, None);
            if let Some(first) = first.take() {
                report(contender, first, &proof.clone().unwrap_or_default(), sink)?;
            }
            let proof = proof?;
            if proof.verify == Verify::Fail {
                let untimed = Row {
                    ran: proof.ran.clone(),
                    ..rows::row(&self.device.geometry, None)
                };
                report(contender, untimed, &proof, sink)?;
            }
            proofs.push(proof);
        }

        sink.stage("rounds");
        for round in 0..self.work.rounds.into() {
            sink.send(Event::Progress(round, self.work.rounds.into()));
            for (&contender, proof) in contenders.iter().zip(&proofs) {
                let row = self.rebind(contender, Some(round + 1))?;
                report(contender, row, proof, sink)?;
            }
        }
        if !self.work.phases {
            return Ok(());
        }

        // These come last, since even an idle tracer adds to a bind.
        sink.stage("traced rounds");
        let phases = Phases::new()?;
        for round in 0..self.work.rounds.into() {
            sink.send(Event::Progress(round, self.work.rounds.into()));
            for (&contender, proof) in contenders.iter().zip(&proofs) {
                report(contender, self.trace(contender, &phases)?, proof, sink)?;
            }
        }
        Ok(())
    }

    /// Rebinds under the tracer. The row has no samples but those of the phases.
    fn trace(&mut self, how: Replacement, tracer: &Phases) -> Result<Row> {
        let mut phases = BTreeMap::new();
        self.arm(how)?;
        tracer.trace("unbind", &mut phases, || self.device.unbind())?;
        std::thread::sleep(SETTLE);
        tracer.trace("bind", &mut phases, || self.device.bind())?;
        self.timer.finish()?;
        let mut row = self.timer.collect(&self.device)?;
        (row.phases, row.samples) = (phases, Vec::new());
        Ok(row)
    }

    /// Makes sure that the device may be unbound, and arms the timer.
    fn arm(&mut self, how: Replacement) -> Result<()> {
        if matches!(self.work.subject, Subject::Existing(_)) {
            busy::check_idle(&self.device)?;
        }
        crate::interrupt::check()?;
        self.timer.arm(how)?;
        std::thread::sleep(SETTLE);
        Ok(())
    }

    /// Arms the timer, and unbinds. Returns how long that took, and a way to tell how much
    /// RAM has gone since.
    fn unbind(&mut self, how: Replacement) -> Result<(Duration, impl Fn() -> Option<f64>)> {
        self.arm(how)?;
        let unbind = self.device.unbind()?;
        std::thread::sleep(SETTLE);
        let free = free_memory().ok();
        Ok((unbind, move || {
            Some(free?.saturating_sub(free_memory().ok()?) as f64)
        }))
    }

    /// Makes the bind of a round, or else the verifying one. It leaves nothing unwritten.
    fn rebind(&mut self, how: Replacement, round: Option<u64>) -> Result<Row> {
        let verify = round.is_none();
        let (unbind, ram_taken) = self.unbind(Replacement { verify, ..how })?;
        let (watch, start) = (Watch::this_thread(), Instant::now());
        let bind = self.device.bind()?;
        let mut disturbed = watch.disturbed();
        let mut ready = bind;
        if how.method == Method::Lazy {
            // One interval from the bind's start, so that it holds whatever the workers did too.
            let watch = Watch::this_thread();
            self.timer.finish()?;
            ready = start.elapsed();
            disturbed |= watch.disturbed();
        }

        let ram = ram_taken();
        let mut row = self.timer.collect(&self.device)?;
        row.disturbed.extend(round.filter(|_| disturbed));
        for (measure, time) in [
            (Measure::Bind, bind),
            (Measure::Ready, ready),
            (Measure::Unbind, unbind),
        ] {
            row.add(measure, [time.as_nanos() as f64]);
        }
        if round.is_some() && row.was_run_by(Method::Lazy) {
            self.add_first_touch(how, &mut row)?;
        } else {
            row.add(Measure::Ram, ram);
        }
        Ok(row)
    }

    /// Times a first touch in a bind of its own, where no worker can come first. That bind
    /// also gives the RAM, which `finish` would add to.
    fn add_first_touch(&mut self, how: Replacement, row: &mut Row) -> Result<()> {
        let background = false;
        let (_, ram_taken) = self.unbind(Replacement { background, ..how })?;
        self.device.bind()?;
        row.add(Measure::Ram, ram_taken());
        let touch = self.timer.touch();
        self.timer.finish()?;
        row.add(Measure::Touch, touch?);
        if self.timer.collect(&self.device)?.verify == Verify::Fail {
            row.verify = Verify::Fail;
        }
        Ok(())
    }
}

/// Sends a bind's row with the outcome of the verifying bind, and ends the run on a mismatch.
fn report(how: Replacement, mut row: Row, proof: &Row, sink: &mut dyn Sink) -> Result<()> {
    row.method = how.method.into();
    row.controls = rows::controls(HookRequest::Replace(how), how.threads);
    if how.method == Method::Kernel {
        row.reason = OWN_REFERENCE.to_owned();
    } else if row.reason.is_empty() {
        row.reason.clone_from(&proof.reason);
    }
    if row.verify != Verify::Fail {
        row.verify = proof.verify;
    }
    let failed = row.verify == Verify::Fail;
    sink.samples(row);
    if failed {
        return Err(Failure::wrong(format!(
            "{} wrote other bytes than the kernel, which then redid the range",
            how.method
        )));
    }
    Ok(())
}

impl Drop for Binder<'_> {
    fn drop(&mut self) {
        if self.device.is_bound() {
            return;
        }
        self.timer.arm(Replacement::new(Method::Kernel)).ok();
        if let Err(failure) = self.device.bind() {
            crate::print::message(format_args!("{failure}; it is still unbound"));
        }
    }
}
