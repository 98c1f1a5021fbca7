// SPDX-License-Identifier: GPL-2.0

//! Does the part of a lazy bind that cannot wait: the seed, the recipe and the proof.

#![forbid(unsafe_code)]

use super::{
    intercepted::{
        bind::Bind,
        takeover::{Case, Takeover, Writer},
    },
    log::{BindOutcome, Proved},
    proofs::Proofs,
};
use crate::{
    fill::Pfn,
    lazy::vmemmap::Vmemmap,
    methods::{self, in_kernel::Kernel, Ran},
    report::reason::Reason,
    request::setting::Replacement,
    sys::mm::{
        frames::{Effort, Frame},
        layout::{BLOCK_PAGES, PFNS_IN_PAGE},
    },
};

/// Serves the bind of `vmemmap`. After an error it must be abandoned.
#[inline(never)]
pub(super) fn serve(
    proofs: &Proofs,
    bind: &mut Bind,
    vmemmap: &Vmemmap,
    how: &Replacement,
) -> Result<BindOutcome, Reason> {
    let asked = bind.asked().clone();
    let writer = Writer::Lazily(vmemmap);
    let cut = |pfn: Pfn| {
        pfn.align_up(PFNS_IN_PAGE.max(1 << asked.order))
            .min(asked.pfns.end)
    };
    // The seed includes the start of a pageblock.
    let seeded = cut(asked.pfns.start.align_up(BLOCK_PAGES) + 2);
    let context = bind.context();
    if !vmemmap.populate(context, asked.pfns.start..seeded, &mut || {
        Frame::new(context, asked.node, Effort::Kill)
    }) {
        return Err(Reason::NoMemory);
    }
    let earlier = proofs.find(how, Case::new(&asked, writer), 0);
    let runtime = Kernel::uninterruptible(context);
    let mut takeover = Takeover::seed(&runtime, bind, seeded)?;
    takeover.arm(vmemmap, earlier.is_none())?;
    let proof = match earlier {
        Some(proof) => proof,
        None => {
            // A sample goes on into a part that is written before it is mapped.
            let end = match vmemmap.first_unwritten(seeded) {
                Some(pfn) if !how.verify => cut(pfn + BLOCK_PAGES + 2),
                _ => asked.pfns.end,
            };
            let proof = takeover.prove(end, writer, methods::untimed_store(0), how.corrupt)?;
            proofs.add(proof);
            proof
        }
    };
    Ok(BindOutcome {
        threads: takeover.finish(writer, &proof)?,
        ran: Ran::Lazy,
        verified: how.verify,
        proof: if earlier.is_some() {
            Proved::Earlier
        } else {
            Proved::This
        },
        reason: None,
    })
}
