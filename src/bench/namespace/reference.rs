// SPDX-License-Identifier: GPL-2.0

//! Finds out what the kernel itself writes for each mode.

#![forbid(unsafe_code)]

use super::{unknown_sharing, Namespace};
use crate::{
    bench::raw::{
        boot_pages,
        pagemap::{Pagemap, Pgmap},
    },
    fill::{verify, Identity, Kind},
    hook::intercepted::bind,
    methods::in_kernel::Kernel,
    request::geometry::Mode,
    sys::mm::layout::{Recipe, Span, OFFSETS, PAGE_SIZE, ZONE_NORMAL},
    text::{
        named,
        refusal::{refusal, Cause, Refusal},
        Named,
    },
};
use kernel::prelude::*;

named! {
    /// Where a reference comes from.
    pub(super) enum Source {
        Kernel = "kernel",
        BootHugetlb = "boot-hugetlb",
        KernelImage = "kernel-image",
        None = "none",
    }
}

/// The `struct page`s of a mode.
pub(super) struct Reference {
    /// What `slow` needs to write them.
    pub(super) identity: Identity,
    /// What the kernel wrote.
    pub(super) recipe: Option<KBox<Recipe>>,
    /// Where it wrote that.
    pub(super) source: Source,
}

impl Reference {
    /// For a namespace whose reference has not been found.
    pub(super) fn none(pagemap: &Pagemap, mode: Mode) -> Self {
        let device = pagemap.identity(Pgmap::Shown);
        let ram = |kind| Identity {
            zone: ZONE_NORMAL,
            kind,
            ..device
        };
        Self {
            identity: match mode {
                Mode::Hugetlb => ram(Kind::Hugetlb),
                Mode::Ordinary => ram(Kind::Ordinary),
                _ => device,
            },
            recipe: None,
            source: Source::None,
        }
    }
}

fn boxed(recipe: Option<Recipe>) -> Result<Option<KBox<Recipe>>, Refusal> {
    match recipe {
        Some(recipe) => Ok(Some(KBox::new(recipe, GFP_KERNEL)?)),
        None => Ok(None),
    }
}

/// The recipe of `span`, if every byte of the span follows it.
#[inline(never)]
pub(super) fn capture(runtime: &Kernel<'_>, span: &Span<'_>) -> Result<KBox<Recipe>, Refusal> {
    let recipe = KBox::new(Recipe::learn(span), GFP_KERNEL)?;
    match verify::written(runtime, span, &recipe)? {
        None => Ok(recipe),
        Some(_) => Err(refusal!(
            Unsupported,
            "this kernel's struct pages do not follow a template"
        )),
    }
}

impl Namespace {
    /// A recipe gives the `struct page` of any PFN, so one from elsewhere in the
    /// vmemmap allows for position by itself.
    #[inline(never)]
    pub(super) fn find_reference(&mut self, runtime: &Kernel<'_>) -> Result<(), Refusal> {
        let geometry = self.geometry();
        let (source, recipe) = match geometry.mode {
            Mode::Hugetlb => (
                Source::BootHugetlb,
                boxed(boot_pages::hugetlb(geometry.order(PAGE_SIZE)))?,
            ),
            Mode::Ordinary => (Source::KernelImage, boxed(boot_pages::kernel_image())?),
            _ => (Source::Kernel, self.ask_kernel(runtime)?),
        };
        let Some(mut recipe) = recipe else {
            return Ok(());
        };
        if geometry.mode == Mode::Ordinary {
            recipe.clear(OFFSETS.flags, OFFSETS.reserved);
        }
        if !geometry.mode.is_device() {
            let flags = recipe.at(0)[OFFSETS.flags / 8];
            self.reference.identity.zone = OFFSETS.zone.get(flags);
            self.reference.identity.node = OFFSETS.node.get(flags);
        }
        self.reference.recipe = Some(recipe);
        self.reference.source = source;
        Ok(())
    }

    fn ask_kernel(&mut self, runtime: &Kernel<'_>) -> Result<Option<KBox<Recipe>>, Refusal> {
        if self.is_its_own_reference() {
            return boxed(Some(*self.home));
        }
        if bind::obstacle().is_some() {
            return Ok(None);
        }
        self.run_kernel();
        let span = self.pagemap.span().ok_or_else(unknown_sharing);
        let recipe = span.and_then(|span| capture(runtime, &span));
        self.restore(runtime);
        recipe.map(Some)
    }
}
