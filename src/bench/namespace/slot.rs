// SPDX-License-Identifier: GPL-2.0

//! The one place for a namespace.

#![forbid(unsafe_code)]

use super::{plan::Mapping, Namespace, Summary};
use crate::{
    bench::{
        footprint::Footprint,
        raw::claim::{Claim, EXCLUSIVE},
    },
    report::output::Output,
    request::{geometry::Map, NamespaceRequest},
    sys::context::MaySleep,
    text::refusal::{refusal, Cause, Refusal},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Mutex, MutexGuard},
};

type Current = Option<KBox<Namespace>>;

/// The current namespace, if there is one. Nobody waits for it: while a request
/// has it, others are refused.
#[pin_data]
pub(crate) struct Slot {
    #[pin]
    current: Mutex<Current>,
    /// Apart, so that it can be read during a run.
    #[pin]
    summary: Mutex<Option<(Summary, Footprint)>>,
    /// A request that may be only the first piece of one. See [`Slot::defer`].
    #[pin]
    deferred: Mutex<Option<NamespaceRequest>>,
    /// Whether the bare-metal rules apply.
    bare_metal: bool,
}

impl Slot {
    /// An empty one.
    pub(crate) fn new(bare_metal: bool) -> impl PinInit<Self> {
        pin_init!(Self {
            current <- new_mutex!(None),
            summary <- new_mutex!(None),
            deferred <- new_mutex!(None),
            bare_metal,
        })
    }

    fn take(&self) -> Result<MutexGuard<'_, Current>, Refusal> {
        self.current
            .try_lock()
            .ok_or_else(|| refusal!(Busy, "the namespace is busy with another request"))
    }

    /// Lends the namespace to `work`.
    pub(crate) fn with<T>(
        &self,
        work: impl FnOnce(&mut Namespace) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        match &mut *self.take()? {
            Some(namespace) => work(namespace),
            None => Err(refusal!(
                Missing,
                "no namespace is mapped; write a geometry to the namespace file first"
            )),
        }
    }

    /// Checks `request`, and keeps it for [`Slot::map_deferred`] without writing anything.
    pub(crate) fn defer(&self, request: NamespaceRequest) -> Result<(), Refusal> {
        let _current = self.take()?;
        self.prepare(request)?;
        *self.deferred.lock() = Some(request);
        Ok(())
    }

    /// The request that was last deferred, once.
    pub(crate) fn take_deferred(&self) -> Option<NamespaceRequest> {
        self.deferred.lock().take()
    }

    /// Carries out the request that was deferred, if there is one.
    pub(crate) fn map_deferred(&self, context: MaySleep<'_>) -> Result<(), Refusal> {
        if let Some(request) = self.take_deferred() {
            self.replace(context, Some(request))?;
        }
        Ok(())
    }

    /// All that can be checked and claimed while the current namespace stays.
    fn prepare(&self, request: NamespaceRequest) -> Result<(Mapping, Option<Claim>), Refusal> {
        let mapping = Mapping::new(request, self.bare_metal)?;
        mapping.check_memory(self.held())?;
        // Only the old namespace's own addresses have to be given up before they
        // can be asked for.
        match mapping.claim() {
            Err(_) if self.may_block(&request) => Ok((mapping, None)),
            claim => Ok((mapping, Some(claim?))),
        }
    }

    /// Maps `request` in place of the current namespace, or just releases that.
    /// Returns what was mapped before.
    pub(crate) fn replace(
        &self,
        context: MaySleep<'_>,
        request: Option<NamespaceRequest>,
    ) -> Result<Option<NamespaceRequest>, Refusal> {
        let mut current = self.take()?;
        self.take_deferred();
        let old = current.as_ref().map(|old| (old.request, old.mapping));
        let replaced = old.map(|(request, _)| request);
        let Some(request) = request else {
            self.release(&mut current);
            return Ok(replaced);
        };
        let (mapping, claim) = self.prepare(request)?;
        self.release(&mut current);
        let result = self.install(context, &mut current, request, mapping, claim);
        if let (Err(_), Some((request, mapping))) = (&result, old) {
            // The first refusal is the one to report.
            let _ = self.install(context, &mut current, request, mapping, None);
        }
        result.map(|()| replaced)
    }

    /// The RAM that releasing the current namespace is sure to give back.
    fn held(&self) -> u64 {
        match *self.summary.lock() {
            Some((summary, footprint)) if summary.geometry.map == Map::Mem => footprint.bytes(),
            _ => 0,
        }
    }

    /// Whether the current namespace can be what keeps `request` from its addresses.
    fn may_block(&self, request: &NamespaceRequest) -> bool {
        let Some((old, _)) = *self.summary.lock() else {
            return false;
        };
        let Some(base) = request.base else {
            return true;
        };
        let taken =
            old.base.saturating_sub(EXCLUSIVE)..old.base + old.geometry.size + 2 * EXCLUSIVE;
        base < taken.end && taken.start < base + request.geometry.size
    }

    fn release(&self, current: &mut Current) {
        *self.summary.lock() = None;
        *current = None;
    }

    fn install(
        &self,
        context: MaySleep<'_>,
        current: &mut Current,
        request: NamespaceRequest,
        mapping: Mapping,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let claim = match claim {
            Some(claim) => claim,
            None => mapping.claim()?,
        };
        let mut namespace = Namespace::map(context, request, mapping, claim)?;
        // The tables do not change from here on, so one walk serves every reader.
        let footprint = Footprint::measure(context, namespace.pagemap.extents())?;
        let summary = namespace.summary()?;
        *self.summary.lock() = Some((summary, footprint));
        *current = Some(namespace);
        Ok(())
    }

    /// Prints the `namespace` file.
    pub(crate) fn show(&self, out: &Output<'_>) {
        if let Some(NamespaceRequest { geometry, base, .. }) = *self.deferred.lock() {
            return writeln!(out, "{geometry} base={:#x} pending=yes", base.unwrap_or(0));
        }
        match &*self.summary.lock() {
            Some((summary, _)) => writeln!(out, "{summary}"),
            None => writeln!(out, "none"),
        }
    }

    /// Prints the `footprint` file.
    pub(crate) fn show_footprint(&self, out: &Output<'_>) {
        match &*self.summary.lock() {
            Some((summary, footprint)) => writeln!(out, "{} {footprint}", summary.geometry),
            None => writeln!(out, "none"),
        }
    }
}
