// SPDX-License-Identifier: GPL-2.0

//! `rebind`: unbinds and binds a real namespace.

use std::time::Duration;

use pageinit_results::{Clock, Row, Verify};

use super::init_timer::{DebugMessage, Hook, InitTimer};
use super::quiet::Watch;
use crate::event::{Event, Sink};
use crate::failure::{Context, Failure, Result};
use crate::job::{Contender, Rebind, Shape, Subject};
use crate::system::kmsg::Log;
use crate::system::module::Module;
use crate::system::nvdimm::Device;
use crate::system::provision::Region;
use crate::system::{busy, environment, write};

/// Lets the work that one step leaves behind end before the next is timed.
const SETTLE: Duration = Duration::from_millis(50);

pub fn run(job: &Rebind, sink: &mut dyn Sink) -> Result<()> {
    if let Subject::Existing(name) = &job.subject {
        busy::check_idle(&Device::find(name)?)?;
    }
    let module = Module::find()?;
    let mut timer = timer(job, module.as_ref(), sink)?;
    if environment::clock() == Clock::Icount {
        sink.note("Where a bind or an unbind sleeps, each nanosecond counts as an instruction.");
    }

    let lack = |contender: &Contender| match &module {
        Some(module) => module
            .lacks("feature", "hook")
            .or(module.lacks("method", &contender.method)),
        None => Some("it needs the module".to_owned()),
    };
    let runs = |contender: &&Contender| contender.method == "kernel" || lack(contender).is_none();
    let (contenders, lacking): (Vec<_>, Vec<_>) = job.contenders.iter().partition(runs);
    let shape = match &job.subject {
        Subject::New(shape) => shape.clone(),
        Subject::Existing(name) => Device::find(name)?.shape,
    };
    for contender in lacking {
        let row = Row {
            method: contender.method.clone(),
            ..shape.row()
        };
        sink.skip(row, &lack(contender).unwrap_or_default());
    }
    let Some(leader) = contenders.first() else {
        return Ok(());
    };

    let (device, first) = match &job.subject {
        Subject::Existing(name) => (Device::find(name)?, None),
        Subject::New(shape) => {
            sink.stage("creating the namespace: the first bind");
            let (device, row) = first_bind(shape, leader, &mut *timer)?;
            (device, Some(row))
        }
    };
    let mut binder = Binder {
        job,
        device,
        timer: &mut *timer,
    };
    binder.measure(&contenders, first, sink)
}

/// The hook where there is one; the kernel's debug message if that is enough for the job.
fn timer<'a>(
    job: &'a Rebind,
    module: Option<&'a Module>,
    sink: &mut dyn Sink,
) -> Result<Box<dyn InitTimer + 'a>> {
    let why = match module.map(|module| (module, module.lacks("feature", "hook"))) {
        Some((module, None)) => return Ok(Box::new(Hook::new(module, &job.controls)?)),
        Some((_, Some(reason))) => format!("this kernel cannot be hooked ({reason})"),
        None => "the pageinit module is not loaded".to_owned(),
    };
    if job.named
        && job
            .contenders
            .iter()
            .any(|contender| contender.method != "kernel")
    {
        return Err(Failure::refused(format!(
            "{why}, so only --method kernel can be measured"
        )));
    }
    sink.note(&format!(
        "Init times are from the kernel's pr_debug line, whose resolution is a jiffy: {why}."
    ));
    Ok(Box::new(DebugMessage::new()?))
}

/// Creates the namespace. ndctl makes the first bind, so the driver core times it.
fn first_bind(shape: &Shape, by: &Contender, timer: &mut dyn InitTimer) -> Result<(Device, Row)> {
    let time_probes =
        |on| write("/sys/module/kernel/parameters/initcall_debug", on).or_cannot("time probes");
    let region = Region::find()?;
    timer.arm(by, false)?;
    let mut log = Log::from_now()?;
    time_probes("Y")?;
    let watch = Watch::any_task();
    let device = region.create(shape)?;
    let disturbed = watch.disturbed();
    time_probes("N")?;

    // A dax device may share its name with its parent, whose probe ends later.
    let whole = log
        .drain()
        .iter()
        .find_map(|line| line.probe_of(device.name()));
    let mut row = timer.collect(&device)?;
    row.disturbed.extend(disturbed.then_some(0));
    row.first = std::mem::take(&mut row.samples);
    row.first_bind
        .extend(whole.map(|microseconds| microseconds as f64 * 1e3));
    Ok((device, row))
}

/// Rebinds a device, and leaves it bound whatever happens.
struct Binder<'a> {
    job: &'a Rebind,
    device: Device,
    timer: &'a mut dyn InitTimer,
}

impl Binder<'_> {
    fn measure(
        &mut self,
        contenders: &[&Contender],
        mut first: Option<Row>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        sink.stage("verifying binds");
        let mut proofs = Vec::new();
        for contender in contenders {
            let proof = self.rebind(contender, None);
            if let Some(first) = first.take() {
                self.report(
                    contender,
                    first,
                    proof.as_ref().unwrap_or(&Row::default()),
                    sink,
                )?;
            }
            let proof = proof?;
            if proof.verify == Verify::Fail {
                let untimed = Row {
                    ran: proof.ran.clone(),
                    ..self.device.shape.row()
                };
                self.report(contender, untimed, &proof, sink)?;
            }
            proofs.push(proof);
        }

        sink.stage("rounds");
        for round in 0..self.job.rounds {
            sink.send(Event::Progress(round, self.job.rounds));
            for (contender, proof) in contenders.iter().zip(&proofs) {
                let row = self.rebind(contender, Some(round + 1))?;
                self.report(contender, row, proof, sink)?;
            }
        }
        Ok(())
    }

    /// Makes the bind of a round, or else the verifying one.
    fn rebind(&mut self, contender: &Contender, round: Option<u64>) -> Result<Row> {
        if matches!(self.job.subject, Subject::Existing(_)) {
            busy::check_idle(&self.device)?;
        }
        crate::interrupt::check()?;
        self.timer.arm(contender, round.is_none())?;
        std::thread::sleep(SETTLE);
        let unbind = self.device.unbind()?;
        std::thread::sleep(SETTLE);
        let watch = Watch::this_thread();
        let bind = self.device.bind()?;
        Ok(Row {
            disturbed: Vec::from_iter(round.filter(|_| watch.disturbed())),
            bind_samples: vec![bind.as_nanos() as f64],
            unbind_samples: vec![unbind.as_nanos() as f64],
            ..self.timer.collect(&self.device)?
        })
    }

    /// Sends a bind's row with the verdict of the verifying bind, and ends the run on a mismatch.
    fn report(
        &self,
        contender: &Contender,
        mut row: Row,
        proof: &Row,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        row.method.clone_from(&contender.method);
        if contender.method == "kernel" {
            super::OWN_REFERENCE.clone_into(&mut row.reason);
        } else {
            row.controls.clone_from(&self.job.controls);
        }
        if let Some(limit) = contender.threads {
            row.controls
                .insert("max_threads".to_owned(), limit.to_string());
        }
        if row.verify != Verify::Fail {
            row.verify = proof.verify;
        }
        if row.reason.is_empty() {
            row.reason.clone_from(&proof.reason);
        }
        let failed = row.verify == Verify::Fail;
        sink.samples(row);
        if failed {
            return Err(Failure::wrong(format!(
                "{} wrote other descriptors than the kernel, which then redid the range",
                contender.method
            )));
        }
        Ok(())
    }
}

impl Drop for Binder<'_> {
    fn drop(&mut self) {
        if self.device.is_bound() {
            return;
        }
        let kernel = Contender {
            method: "kernel".to_owned(),
            threads: None,
        };
        self.timer.arm(&kernel, false).ok();
        if let Err(failure) = self.device.bind() {
            crate::print::message(format_args!("{failure}; it is still unbound"));
        }
    }
}
