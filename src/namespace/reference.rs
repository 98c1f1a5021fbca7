// SPDX-License-Identifier: GPL-2.0

//! Finds out what the kernel itself writes for each mode.

use super::{unknown_sharing, Namespace};
use crate::{
    memmap::{refusal::refusal, text::named, verify, Cause, Identity, Kind, Mode, Named, Refusal},
    sys::{
        ftrace::Original,
        host::Kernel,
        layout::{Recipe, Span, LAYOUT, PAGE_SIZE, ZONE_NORMAL},
        pagemap::{Face, Pagemap},
        specimen,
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

/// The descriptors of a mode.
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
        let device = pagemap.identity(Face::Shown);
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

/// The recipe of `span`, if every byte of the span follows it.
#[inline(never)]
pub(super) fn capture(host: &Kernel<'_>, span: &Span<'_>) -> Result<Option<KBox<Recipe>>, Refusal> {
    let recipe = KBox::new(Recipe::learn(span), GFP_KERNEL)?;
    Ok(verify::written(host, span, &recipe)?
        .is_none()
        .then_some(recipe))
}

/// The refusal for descriptors that [`capture`] could not.
pub(super) fn irregular() -> Refusal {
    refusal!(
        Unsupported,
        "this kernel's descriptors do not follow a template"
    )
}

impl Namespace {
    /// A recipe gives the descriptor of any PFN, so one from elsewhere in the
    /// vmemmap allows for position by itself.
    #[inline(never)]
    pub(super) fn find_reference(&mut self, host: &Kernel<'_>) -> Result<(), Refusal> {
        let geometry = self.geometry();
        let read = |span: &Span<'_>| capture(host, span).transpose();
        let (source, recipe) = match geometry.mode {
            Mode::Hugetlb => (
                Source::BootHugetlb,
                specimen::hugetlb(geometry.order(PAGE_SIZE), |span| {
                    // A page that came from the allocator has used list heads in its tails.
                    read(span).filter(|it| {
                        !it.as_ref()
                            .is_ok_and(|recipe| recipe.step().iter().all(|&by| by == 0))
                    })
                }),
            ),
            Mode::Ordinary => (Source::KernelImage, specimen::kernel_image(read)),
            _ => (Source::Kernel, self.ask_kernel(host).transpose()),
        };
        let Some(mut recipe) = recipe.transpose()? else {
            return Ok(());
        };
        if geometry.mode == Mode::Ordinary {
            recipe.clear(LAYOUT.flags, LAYOUT.reserved);
        }
        if !geometry.mode.is_device() {
            let flags = recipe.at(0)[LAYOUT.flags / 8];
            self.reference.identity.zone = LAYOUT.zone.get(flags);
            self.reference.identity.node = LAYOUT.node.get(flags);
        }
        self.reference.recipe = Some(recipe);
        self.reference.source = source;
        Ok(())
    }

    fn ask_kernel(&mut self, host: &Kernel<'_>) -> Result<Option<KBox<Recipe>>, Refusal> {
        if self.is_its_own_reference() {
            return Ok(Some(KBox::new(*self.home, GFP_KERNEL)?));
        }
        let Some(original) = Original::get() else {
            return Ok(None);
        };
        self.run_kernel(original);
        let span = self.pagemap.span().ok_or_else(unknown_sharing);
        let recipe = span.and_then(|span| capture(host, &span));
        self.restore();
        recipe?.map(Some).ok_or_else(irregular)
    }
}
