// SPDX-License-Identifier: GPL-2.0

//! Interleaved rounds over one geometry.

use crate::{
    arena::{self, Arena, Backing, RawPage},
    model,
    options::{Candidate, Options, Touch},
    runtime::{cpus, User},
    shortcut::zero_shortcut,
};
use pageinit_memmap::{
    auto::Rules,
    round::{Before, Check, Controls, Round},
    verify, write, Cause, Choice, Geometry, Identity, Method, Plan, Recipe, Refusal, Store,
};
use pageinit_results::{Row, Run, Verify, Word};

/// What all rounds over one geometry share.
struct Bench<'a> {
    options: &'a Options,
    runtime: User,
    arena: Arena,
    identity: Identity,
    /// What `slow` wrote.
    reference: Recipe<RawPage>,
}

/// Adds the rows of `geometry` to `run`. Returns whether all rounds were made.
pub(crate) fn run(
    options: &Options,
    candidates: &[Candidate],
    geometry: &Geometry,
    run: &mut Run,
    advance: &mut dyn FnMut() -> bool,
) -> Result<bool, Refusal> {
    let note =
        "This kernel gives no transparent huge pages, so the struct pages lie in 4 KiB pages.";
    if options.backing == Backing::Huge
        && !arena::has_huge_pages()
        && !run.notes.iter().any(|it| it == note)
    {
        run.notes.push(note.into());
    }
    let mut bench = Bench::new(options, geometry)?;
    let mut rows = Vec::new();
    for candidate in candidates {
        let choice = bench.choose(candidate)?;
        rows.push((choice, bench.row(geometry, candidate, choice)?, 0));
    }
    let mut complete = true;
    'rounds: for _ in 0..options.rounds {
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
    for ((choice, mut row, stale), candidate) in rows.into_iter().zip(candidates) {
        if candidate.unlisted {
            continue;
        }
        if row.threads < choice.threads.into() {
            let allowed = row.controls.entry("max_threads".into());
            allowed.or_insert(choice.threads.to_string());
        }
        if options.unfenced && row.verify == Verify::Pass {
            let ran = &row.ran;
            let rounds = row.samples.len();
            run.notes.push(format!("With no fence after {ran}, the reader saw stale bytes in {stale} of {rounds} rounds."));
        }
        run.results.push(row);
    }
    Ok(complete)
}

impl<'a> Bench<'a> {
    fn new(options: &'a Options, geometry: &Geometry) -> Result<Self, Refusal> {
        let runtime = User::new(!options.unfenced);
        let identity = model::identity(geometry.mode);
        let mut arena = Arena::new(geometry.size, model::shape(geometry), options.backing)?;
        let mut span = arena.span()?;
        if options.corrupt.is_some_and(|offset| offset >= span.bytes()) {
            let bytes = span.bytes();
            return Err(Refusal::new(
                Cause::Range,
                format_args!("--corrupt lies beyond the {bytes} bytes of struct pages"),
            ));
        }
        write::initialize(&runtime, &mut span, &identity, Plan::Slow.on(cpus()))?;
        let reference = Recipe::learn(&span);
        if let Some(at) = verify::written(&runtime, &span, &reference)? {
            return Err(Refusal::new(
                Cause::Fault,
                format_args!("slow left its own pattern at {at}"),
            ));
        }
        Ok(Self {
            options,
            runtime,
            arena,
            identity,
            reference,
        })
    }

    fn open(&mut self) -> Result<Round<'_, User>, Refusal> {
        let before = self.options.before.unwrap_or(Before::Poison);
        Ok(Round {
            runtime: &self.runtime,
            span: self.arena.span()?,
            identity: self.identity,
            reference: Some(&self.reference),
            controls: Controls {
                before: (self.options.touch == Touch::Steady).then_some(before),
                cache: self.options.cache,
                store: Store::widest(&self.runtime, 0),
                reader: self.options.reader,
                corrupt: self.options.corrupt,
            },
        })
    }

    fn choose(&mut self, candidate: &Candidate) -> Result<Choice, Refusal> {
        let store = candidate.store.unwrap_or(Store::widest(&self.runtime, 0));
        let most = if candidate.method == Method::Auto {
            cpus()
        } else {
            1
        };
        let rules = Rules {
            threads: candidate.threads.unwrap_or(most),
            instrumented: false,
        };
        Ok(self.open()?.choose(candidate.method, store, &rules)?)
    }

    fn row(
        &mut self,
        geometry: &Geometry,
        candidate: &Candidate,
        choice: Choice,
    ) -> Result<Row, Refusal> {
        let span = self.arena.span()?;
        Ok(Row {
            mode: Word::Known(geometry.mode),
            size: geometry.size,
            align: geometry.align,
            map: Word::Known(geometry.map),
            controls: self.options.controls(candidate),
            method: candidate.method.into(),
            ran: choice.plan.to_string(),
            pages: span.pages(),
            descriptors: span.struct_pages(),
            ..Row::default()
        })
    }

    /// Adds one sample to `row`. Returns whether the reader saw stale bytes.
    fn round(&mut self, choice: Choice, row: &mut Row) -> Result<bool, Refusal> {
        if self.options.touch == Touch::First {
            self.arena.forget()?;
        }
        let measured = self.open()?.run(choice)?;
        row.samples.push(measured.elapsed.as_nanos() as f64);
        row.threads = row.threads.max(measured.threads.into());
        let check = match measured.stale {
            Some(at) if !self.options.unfenced => Check::Fail(at),
            _ => measured.check,
        };
        (row.verify, row.reason) = match check {
            Check::Pass => (Verify::Pass, String::new()),
            Check::Fail(at) => (Verify::Fail, at.to_string()),
            Check::Skipped(why) => (Verify::Skipped, why.to_string()),
        };
        Ok(measured.stale.is_some())
    }
}
