// SPDX-License-Identifier: GPL-2.0

//! What a measuring command prints by default.

use pageinit_results::{render, Clock, Document, Format, Measure, Row, Verify};
use pageinit_results::{OWN_REFERENCE, SLEEP_NOTE};

use crate::{document, row, run, sample, says};

/// Two rounds of three methods, as `rebind` saves them.
fn rebind() -> Document {
    let method = |name, init: u32, bind: u64, ready: u64| {
        let mut row = row(name, [init, init + 1]).with(Measure::Ram, 1_700_000);
        for _ in 0..2 {
            row = row.with(Measure::Bind, bind).with(Measure::Ready, ready);
            row = row.with(Measure::Unbind, 5_000_000);
        }
        row.with(Measure::First, 7).with(Measure::FirstBind, 9)
    };
    let kernel = Row {
        verify: Verify::Skipped,
        reason: OWN_REFERENCE.into(),
        disturbed: vec![0],
        ..method("kernel", 1_180_000_000, 1_192_345_678, 1_192_345_678)
    };
    let stream = method("stream", 47_691_650, 59_876_543, 59_876_543);
    let lazy = method("lazy", 123_456, 538_690, 99_960_000);
    let mut run = run(Clock::Icount, vec![kernel, stream, lazy]);
    run.command = "rebind".into();
    run.notes.push(SLEEP_NOTE.into());
    Document::new(vec![run])
}

#[test]
fn a_rebind_is_one_table_and_one_sentence() {
    let expected = "\
fsdax 1G, stock, clock icount (instructions)

  method    bind  spread  vs kernel    init  all written       RAM  verified
  kernel  1.19 G   ±0.0%      1.00x  1.18 G       1.19 G  1.62 MiB  skipped
  stream  59.9 M   ±0.0%      19.9x  47.7 M       59.9 M  1.62 MiB  pass
  lazy     539 k   ±0.0%      2210x   123 k        100 M  1.62 MiB  pass

A bind with lazy takes 539 k instructions, or 0.0452% of kernel's, and 100 M
until all is written; a count says nothing of time on hardware.
";
    assert_eq!(render(&rebind(), Format::Brief), expected);
    let text = render(&rebind(), Format::Text);
    for rest in ["unbind", "first bind", "47.69 M", SLEEP_NOTE] {
        says(&text, rest);
    }
}

#[test]
fn what_bears_on_the_answer_stays() {
    let mut document = rebind();
    let run = &mut document.runs[0];
    run.partial = true;
    run.notes.push("The kernel complained.".into());
    run.results[0].disturbed.push(1);
    run.results[1].reason = "tracepoint".into();
    run.results[2].verify = Verify::Fail;
    run.results
        .push(row("slow", []).skipped("it needs the module"));
    let brief = render(&document, Format::Brief);
    for part in [
        "A bind with stream takes",
        "lazy: verification FAILED",
        "stream: stood down",
        "slow: skipped: it needs the module",
        "kernel was disturbed",
        "results are partial",
        "The kernel complained.",
    ] {
        says(&brief, part);
    }
}

#[test]
fn the_sentence_claims_only_a_gain_that_shows() {
    let brief = |rows| render(&document(rows), Format::Brief);
    let slow = || row("slow", 1000..1010);
    says(
        brief(vec![slow(), row("stream", [250; 9]), row("floor", [9; 9])]),
        "The init with stream takes 250 ns, or 24.9% of slow's.",
    );
    says(
        brief(vec![slow(), row("stream", 999..1009)]),
        "No method gains over slow.",
    );
    says(brief(vec![slow()]), "The init with slow takes 1.00 µs.");
}

#[test]
fn kernels_get_one_table() {
    let mut runs = Vec::new();
    for (label, ns) in [("base", 1000), ("new", 500)].repeat(4) {
        runs.push(run(Clock::Kvm, vec![row("kernel", [ns; 3])]));
        runs.last_mut().unwrap().label = label.into();
    }
    let brief = render(&Document::new(runs), Format::Brief);
    says(
        &brief,
        "base 1.00 µs ±0.0% new 500 ns ±0.0% -50.00% (p=0.029)",
    );
    says(&brief, "the last kernel saves 512 µs.");
    assert_eq!(brief.split("\n\n").count(), 3, "{brief}");
}

#[test]
fn other_commands_keep_their_tables() {
    assert_eq!(
        render(&sample(), Format::Brief),
        render(&sample(), Format::Text)
    );
}
