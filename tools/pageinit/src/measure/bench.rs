// SPDX-License-Identifier: GPL-2.0

//! `bench`: the methods on the module's test namespace.

use pageinit_results::{Row, Verify};

use super::quiet::Watch;
use super::{boot_path, in_batches, namespace_request, verdict};
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::job::Bench;
use crate::record::Record;
use crate::system::module::Module;

pub fn run(job: &Bench, sink: &mut dyn Sink) -> Result<()> {
    if job.boot_path {
        boot_path::run(&job.shape, sink)?;
    }
    if job.methods.is_empty() {
        return Ok(());
    }

    let module = Module::require()?;
    let mut methods = Vec::new();
    for method in &job.methods {
        let store = job.controls.get("store").filter(|_| method == "stream");
        let lack = module
            .lacks("feature", &job.shape.mode)
            .or(module.lacks("method", method));
        match lack.or_else(|| module.lacks("store", store?)) {
            Some(reason) => sink.skip(
                Row {
                    method: method.clone(),
                    ..job.shape.row()
                },
                &reason,
            ),
            None => methods.push(method.as_str()),
        }
    }
    if methods.is_empty() {
        return Ok(());
    }

    sink.stage("mapping the test namespace");
    let _namespace = module.keep_namespace()?;
    module.ask("namespace", &namespace_request(&job.shape)?)?;

    sink.stage("rounds");
    let mut done = 0;
    sink.send(Event::Progress(done, job.rounds));
    in_batches(job.rounds, |rounds| {
        let watch = Watch::this_thread();
        let (samples, outcome) = module.run("run", &request(job, &methods, rounds), "results")?;
        let disturbed = watch.disturbed();
        // Each of our methods runs once for each count, and names only the threads that worked.
        let mut limits = job.threads.iter().cycle();
        for sample in &samples {
            let mut row = row(job, sample)?;
            if let Some(limit) = (row.method != "kernel").then(|| limits.next()).flatten() {
                row.controls
                    .insert("max_threads".to_owned(), limit.to_string());
            }
            row.disturbed
                .extend(disturbed.then_some(done + sample.number("round")?));
            sink.samples(row);
        }
        outcome?;
        done += rounds;
        sink.send(Event::Progress(done, job.rounds));
        Ok(())
    })
}

fn request(job: &Bench, methods: &[&str], rounds: u64) -> String {
    let mut request = format!("method={} rounds={rounds}", methods.join(","));
    if !job.threads.is_empty() {
        let counts: Vec<_> = job.threads.iter().map(u64::to_string).collect();
        request += &format!(" threads={}", counts.join(","));
    }
    request.extend(
        job.controls
            .iter()
            .map(|(key, value)| format!(" {key}={value}")),
    );
    request
}

/// A line of `results`, as a row with one sample.
fn row(job: &Bench, sample: &Record) -> Result<Row> {
    if sample.get("mode") != Some(&job.shape.mode) || sample.number("size")? != job.shape.size {
        return Err(Failure::unable(
            "another writer replaced the test namespace",
        ));
    }
    let mut row = Row {
        controls: job.controls.clone(),
        method: sample.text("method"),
        ran: sample.text("ran"),
        threads: sample.number("threads")?,
        pages: sample.number("pages")?,
        descriptors: sample.number("descriptors")?,
        align: sample.number("align")?,
        verify: verdict(sample),
        reason: sample.text("reason"),
        samples: vec![sample.number("ns")? as f64],
        ..job.shape.row()
    };
    if row.method != "stream" {
        row.controls.remove("store");
    }
    if row.verify == Verify::Fail {
        row.reason = sample.words(&["pfn", "offset"]);
    }
    Ok(row)
}
