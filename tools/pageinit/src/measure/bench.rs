// SPDX-License-Identifier: GPL-2.0

//! `bench`: the methods on the module's test namespace.

use pageinit_memmap::request::{NamespaceRequest, RunRequest};
use pageinit_memmap::text::List;
use pageinit_memmap::{Geometry, Map, Method, Named};
use pageinit_results::{Record, Row};

use super::workload::Bench;
use super::{batches, boot_path, rows};
use crate::event::{Event, Sink};
use crate::failure::{Failure, Result};
use crate::system::module::Module;
use crate::system::provision::Region;

pub fn run(work: &Bench, sink: &mut dyn Sink) -> Result<()> {
    let Bench {
        geometry, mut run, ..
    } = *work;
    if work.boot_path {
        boot_path::run(&geometry, sink)?;
    }
    let Some(wanted) = run.methods else {
        return Ok(());
    };

    let module = Module::require()?;
    let mut methods = Vec::new();
    for &method in wanted.iter() {
        let store = run.store.filter(|_| method == Method::Stream);
        let lack = module.lacks("feature", geometry.mode.name());
        let lack = lack.or(module.lacks("method", method.name()));
        match lack.or_else(|| module.lacks("store", store?.name())) {
            Some(reason) => sink.samples(rows::row(&geometry, Some(method)).skipped(&reason)),
            None => methods.push(method),
        }
    }
    run.methods = List::new(&methods);
    if methods.is_empty() {
        return Ok(());
    }

    sink.stage("mapping the test namespace");
    let _namespace = module.keep_namespace()?;
    module.ask("namespace", &namespace_request(geometry, work.base)?)?;

    sink.stage("rounds");
    sink.send(Event::Progress(0, run.rounds.into()));
    // Each of our methods runs once for each count, and names only the threads that worked.
    let mut limits = run.threads.as_deref().unwrap_or_default().iter().cycle();
    let request = |rounds| RunRequest { rounds, ..run }.to_string();
    let take = |sample: &Record, round, disturbed: bool| {
        if !sample.is("mode", geometry.mode) || sample.number("size")? != geometry.size {
            return Err(Failure::unable(
                "another writer replaced the test namespace",
            ));
        }
        let method = Method::parse("method", &sample.text("method"))?;
        let store = run.store.filter(|_| method == Method::Stream);
        let limit = if method == Method::Kernel {
            None
        } else {
            limits.next()
        };
        sink.samples(Row {
            controls: rows::controls(RunRequest { store, ..run }, limit.copied()),
            disturbed: Vec::from_iter(disturbed.then_some(round)),
            ..sample.row()?
        });
        sink.send(Event::Progress(round, run.rounds.into()));
        Ok(())
    };
    batches::run(&module, ["run", "results"], run.rounds, request, take)
}

/// The request that maps `geometry`, on the guest's NVDIMM if it needs memory and has none.
pub fn namespace_request(geometry: Geometry, mut base: Option<u64>) -> Result<String> {
    if geometry.map == Map::Dev && base.is_none() {
        base = Some(Region::find()?.vacate(geometry.size)?);
    }
    let guard = None;
    Ok(NamespaceRequest {
        geometry,
        base,
        guard,
    }
    .to_string())
}
