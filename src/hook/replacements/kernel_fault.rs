// SPDX-License-Identifier: GPL-2.0

//! The replacement that serves a fault on the vmemmap, which would have been an oops.

use crate::{
    fill::Pfn,
    hook::handler::Handler,
    lazy::Fault,
    sys::{
        compat::{
            function::{Arguments, Call},
            KernelFault,
        },
        constants::FAULT_IS_WRITE,
        context::MaySleep,
        live::types::LiveRegs,
        mm::layout::page_to_pfn,
        query,
        redirect::{self, Target},
        shim,
    },
};

/// A kernel data access that has faulted.
struct Access {
    pfn: Pfn,
    is_write: bool,
    /// Whether the page was there, but did not allow it.
    is_forbidden: bool,
}

#[cfg(CONFIG_X86_64)]
fn decode((_, code, address): Arguments<KernelFault>) -> Option<Access> {
    use crate::sys::constants::{FAULT_IS_FORBIDDEN, NOT_KERNEL_DATA};
    if code as u64 & NOT_KERNEL_DATA != 0 {
        return None;
    }
    Some(Access {
        pfn: page_to_pfn(address),
        is_write: code as u64 & FAULT_IS_WRITE != 0,
        is_forbidden: code as u64 & FAULT_IS_FORBIDDEN != 0,
    })
}

#[cfg(CONFIG_ARM64)]
fn decode((address, syndrome, _): Arguments<KernelFault>) -> Option<Access> {
    let is_forbidden = query::pageinit_esr_is_forbidden(syndrome);
    if !is_forbidden && !query::pageinit_esr_is_missing_page(syndrome) {
        return None;
    }
    Some(Access {
        pfn: page_to_pfn(address),
        is_write: syndrome as u64 & FAULT_IS_WRITE != 0,
        is_forbidden,
    })
}

fn serve(handler: &Handler, access: &Access, regs: LiveRegs<'_>) -> Option<bool> {
    let Access { pfn, is_write, .. } = *access;
    let fault = Fault {
        pfn,
        is_write,
        caller: query::instruction_pointer(regs),
    };
    let ranges = &handler.lazy.ranges;
    if query::regs_irqs_disabled(regs)
        || query::pageinit_is_atomic()
        || ranges.with(pfn, |it| !it.is_overcommitted())?
    {
        return ranges.with(pfn, |range| {
            handler.lazy.allocator.serve_at_once(range, fault)
        });
    }
    // SAFETY: The code that faulted had interrupts on, and this runs on its task's stack.
    let flags = unsafe { shim::pageinit_local_irq_allow() };
    // SAFETY: That code could have been preempted, so it has no vector registers in use.
    let context = unsafe { MaySleep::new() };
    let is_served = ranges
        .find(pfn)
        .map(|range| handler.lazy.allocator.serve(context, &range, fault));
    // SAFETY: These are the flags from above.
    unsafe { shim::pageinit_local_irq_put_back(flags) };
    is_served
}

// SAFETY: The function returns for a fault that has been dealt with, and the access is retried.
// On arm64 it comes before the warning about a spurious fault, which the loser of a race would get.
unsafe impl Target<Handler> for KernelFault {
    fn wants(handler: &Handler, arguments: impl FnOnce() -> Arguments<Self>) -> bool {
        // Only the shared page of an overcommitted range is read-only.
        decode(arguments()).is_some_and(|access| {
            let is_expected =
                |is_overcommitted| !access.is_forbidden || (access.is_write && is_overcommitted);
            handler
                .lazy
                .ranges
                .with(access.pfn, |range| is_expected(range.is_overcommitted()))
                == Some(true)
        })
    }

    fn replace(handler: &Handler, call: Call<'_, Self>) {
        let access = decode(call.arguments());
        if access.and_then(|access| serve(handler, &access, call.subject())) != Some(true) {
            // An oops ends the task, and nothing may wait for that.
            // SAFETY: This is the end of the replacement.
            unsafe { redirect::uncounted::<Self>(|| call.proceed()) };
        }
    }
}
