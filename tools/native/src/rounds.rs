// SPDX-License-Identifier: GPL-2.0

//! Interleaved rounds over one geometry.

use crate::{
    arena::{self, Arena, Page},
    host::User,
    model,
    options::{Backing, Entrant, Job, Touch},
    shortcut::zero_shortcut,
};
use pageinit_memmap::{
    auto::{Rehearsal, Rules},
    fill,
    request::MAX_THREADS,
    round::{Before, Start},
    store, verify, Cause, Choice, Geometry, Host, Identity, Plan, Recipe, Refusal, Span, Store,
};
use pageinit_results::{Row, Run, Verify};

/// The CPUs that this process may use.
pub(crate) fn cpus() -> u32 {
    std::thread::available_parallelism()
        .map_or(1, |cpus| cpus.get() as u32)
        .min(MAX_THREADS)
}

/// What all rounds over one geometry share.
struct Bench<'a> {
    job: &'a Job,
    host: User,
    arena: Arena,
    identity: Identity,
    /// What `slow` wrote.
    reference: Recipe<Page>,
}

/// Adds the rows of `geometry` to `run`. Returns whether all rounds were made.
pub(crate) fn run(
    job: &Job,
    geometry: &Geometry,
    run: &mut Run,
    advance: &mut dyn FnMut() -> bool,
) -> Result<bool, Refusal> {
    let note =
        "This kernel gives no transparent huge pages, so the descriptors lie in 4 KiB pages.";
    if job.backing == Backing::Huge
        && !arena::has_huge_pages()
        && !run.notes.iter().any(|it| it == note)
    {
        run.notes.push(note.into());
    }
    let mut bench = Bench::new(job, geometry)?;
    let mut rows = Vec::new();
    for entrant in &job.entrants {
        let choice = bench.choose(entrant)?;
        rows.push((choice, bench.row(geometry, entrant, choice)?, 0));
    }
    let mut complete = true;
    'rounds: for _ in 0..job.rounds {
        for (choice, row, stale) in &mut rows {
            *stale += u32::from(bench.round(*choice, row)?);
            if !advance() || row.verify == Verify::Fail {
                complete = false;
                break 'rounds;
            }
        }
    }
    rows.retain(|(_, row, _)| !row.samples.is_empty());
    run.notes.extend(zero_shortcut(
        &rows.iter().map(|(_, row, _)| row).collect::<Vec<_>>(),
    ));
    for ((choice, mut row, stale), entrant) in rows.into_iter().zip(&job.entrants) {
        if entrant.unlisted {
            continue;
        }
        if row.threads < choice.threads.into() {
            let allowed = row.controls.entry("max_threads".into());
            allowed.or_insert(choice.threads.to_string());
        }
        if job.unfenced && row.verify == Verify::Pass {
            let (ran, rounds) = (&row.ran, row.samples.len());
            run.notes.push(format!("With no fence after {ran}, the reader saw stale bytes in {stale} of {rounds} rounds."));
        }
        run.results.push(row);
    }
    Ok(complete)
}

impl<'a> Bench<'a> {
    fn new(job: &'a Job, geometry: &Geometry) -> Result<Self, Refusal> {
        let (host, identity) = (User::new(!job.unfenced), model::identity(geometry.mode));
        let mut arena = Arena::new(geometry.size, model::shape(geometry), job.backing)?;
        let mut span = arena.span()?;
        if job.corrupt.is_some_and(|offset| offset >= span.bytes()) {
            let bytes = span.bytes();
            return Err(Refusal::new(
                Cause::Range,
                format_args!("--corrupt lies beyond the {bytes} bytes of descriptors"),
            ));
        }
        fill::initialize(&host, &mut span, &identity, Plan::Slow.on(cpus()))?;
        let reference = Recipe::learn(&span);
        if let Some(at) = verify::written(&host, &span, &reference)? {
            return Err(Refusal::new(
                Cause::Fault,
                format_args!("slow left its own pattern at {at}"),
            ));
        }
        Ok(Self {
            job,
            host,
            arena,
            identity,
            reference,
        })
    }

    fn choose(&mut self, entrant: &Entrant) -> Result<Choice, Refusal> {
        let store = entrant.store.unwrap_or(Store::widest(&self.host, 0));
        if let Some(plan) = entrant.method.plan(store) {
            return Ok(plan.on(entrant.threads.unwrap_or(1)));
        }
        let mut rehearsal = Rehearsal {
            host: &self.host,
            span: &mut self.arena.span()?,
            identity: &self.identity,
            start: &start(self.job, &self.host, &self.reference),
        };
        let rules = |threads| Rules {
            threads: entrant.threads.unwrap_or(threads),
            instrumented: false,
        };
        Ok(match entrant.method.floor() {
            Some(byte) => rehearsal.floor(&rules(1), byte)?,
            None => rehearsal.auto(&rules(cpus()))?,
        })
    }

    fn row(
        &mut self,
        geometry: &Geometry,
        entrant: &Entrant,
        choice: Choice,
    ) -> Result<Row, Refusal> {
        let span = self.arena.span()?;
        let unchecked = match (entrant.method.floor(), self.job.before) {
            (Some(_), _) => "floor",
            (_, Before::Untouched) => "untouched",
            _ => "",
        };
        Ok(Row {
            mode: geometry.mode.to_string(),
            size: geometry.size,
            align: geometry.align,
            map: geometry.map.to_string(),
            controls: self.job.controls(entrant),
            method: entrant.method.to_string(),
            ran: choice.plan.to_string(),
            pages: span.pages(),
            descriptors: span.descriptors(),
            verify: if unchecked.is_empty() {
                Verify::Pass
            } else {
                Verify::Skipped
            },
            reason: unchecked.into(),
            ..Row::default()
        })
    }

    /// Adds one sample to `row`. Returns whether the reader saw stale bytes.
    fn round(&mut self, choice: Choice, row: &mut Row) -> Result<bool, Refusal> {
        let Self {
            job,
            host,
            arena,
            identity,
            reference,
        } = self;
        match job.touch {
            Touch::First => arena.forget()?,
            Touch::Steady => {
                start(job, host, reference).prepare(host, &mut arena.span()?, identity)?
            }
        }
        store::fence();
        let mut span = arena.span()?;
        let is_floor = matches!(choice.plan, Plan::Floor(..));
        let write = |span: &mut Span<'_, Page>| {
            let began = host.now();
            fill::initialize(host, span, identity, choice)
                .map(|threads| (host.now() - began, threads))
        };
        let (ns, stale) = match job.reader && !is_floor {
            true => verify::watched(host, &mut span, reference, write),
            false => (write(&mut span), None),
        };
        store::fence();
        let (ns, threads) = ns?;
        row.threads = row.threads.max(threads.into());
        row.samples.push(ns as f64);
        if is_floor {
            return Ok(false);
        }
        if let Some(offset) = job.corrupt {
            span.corrupt(offset);
        }
        if let Some(at) =
            verify::written(host, &span, reference)?.or(stale.filter(|_| !job.unfenced))
        {
            (row.verify, row.reason) = (Verify::Fail, at.to_string());
        }
        Ok(stale.is_some())
    }
}

fn start<'a>(job: &Job, host: &User, reference: &'a Recipe<Page>) -> Start<'a, Page> {
    Start {
        before: job.before,
        cache: job.cache,
        store: Store::widest(host, 0),
        reference: Some(reference),
    }
}
