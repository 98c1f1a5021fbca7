// SPDX-License-Identifier: GPL-2.0

//! The tests that are expected to skip. Any other skip is a failure.

use libtest_mimic::Completion;
use pageinit_tests::case::Outcome;

use crate::OPTIONS;

/// On either kernel: a part of the test's name, and a part of its reason.
const ALWAYS: &[(&str, &str)] = &[
    ("command/", "needs --full"),
    ("command/built_in::", "SANDBOX_CONFIG"),
    ("command/set_up::", "mirror cannot be reached"),
    ("6.12-hook/methods::", "private is unavailable"),
    ("6.12-arm64/methods::", "private is unavailable"),
    ("6.18-hook/methods::release_", "frees only one page"),
    ("drivers/drivers::cxl_", "the guest has no CXL"),
    ("lazy::other_page_sizes_", "pages are 4K"),
    ("lazy::cpus_race_for_a_section", "never ran two at once"),
];

const ON_STOCK: &[(&str, &str)] = &[
    ("harm::tails_shared_by_a_node_", "does not share tails"),
    (
        "harm::a_lazy_bind_leaves_such_tails_",
        "does not share tails",
    ),
];

const ON_THE_SANITIZER_KERNEL: &[(&str, &str)] = &[
    ("shortage::beside_dentries", "KASAN's quarantine"),
    ("cache::empty_entries_name_", "no cachestat()"),
    ("tracers::bpf_", "no BTF"),
    ("small/drivers::cxl_", "the kernel has no CXL"),
    ("tracers::graphs_", "no kprobe events"),
];

/// Fails the test `name` if it has skipped unexpectedly. A kernel of the user's own may lack anything.
pub fn check(name: &str, outcome: Outcome) -> Outcome {
    let Ok(Completion::Ignored { reason }) = &outcome else {
        return outcome;
    };
    let reason = reason.as_deref().unwrap_or_default();
    let of_kernel = if OPTIONS.debug {
        ON_THE_SANITIZER_KERNEL
    } else {
        ON_STOCK
    };
    let mut expected = ALWAYS.iter().chain(of_kernel);
    if OPTIONS.kernel.is_some()
        || expected.any(|(test, why)| name.contains(test) && reason.contains(why))
    {
        return outcome;
    }
    Err(format!("it skipped, and tests/host/skips.rs does not expect that: {reason}").into())
}
