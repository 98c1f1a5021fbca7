// SPDX-License-Identifier: GPL-2.0

//! The module's KUnit suites, which the kernel runs when it loads the module.

use pageinit_tests::suite;

use crate::fixtures::{module, system};

suite![suites_pass];

fn suites_pass() {
    const RESULTS: &str = "/sys/kernel/debug/kunit";
    system::need("/sys/module/kunit", "the kernel has no KUnit");
    module::reload("");
    let suites = system::entries(RESULTS, "pageinit");
    assert!(!suites.is_empty(), "no suite of the module's ran");
    for suite in suites {
        let report = system::read(&format!("{RESULTS}/{suite}/results"));
        println!("{report}");
        // A suite that never ran is reported as ok too, but with no line for its cases.
        let passed = report.matches("\n    ok ").count();
        assert!(passed > 0 && report.contains(&format!("    1..{passed}\n")));
        assert!(!report.contains("not ok") && !report.contains("SKIP"));
    }
}
