// SPDX-License-Identifier: GPL-2.0

//! What the tables say.

use pageinit_results::{render, Clock, Document, Format, Measure, Row, Verify};

use crate::{document, row, run, sample, says};

fn text(rows: Vec<Row>) -> String {
    render(&document(rows), Format::Text)
}

#[test]
fn a_row_has_median_spread_cost_ratio_and_verification() {
    let floor = Row {
        verify: Verify::Skipped,
        ..row("floor", [1800; 6])
    };
    let kernel = row("kernel", [7600, 8000, 8000, 8000, 8000, 8080]);
    let text = text(vec![
        row("stream", [2000; 6]),
        kernel,
        row("slow", [9000; 6]),
        floor,
    ]);
    says(&text, "fsdax 1G, clock kvm (ns)");
    says(&text, "vs kernel of floor");
    says(&text, "stream 2.00 µs ±0.0% 2.00 4.00x 90.0% pass kernel");
    says(&text, "kernel 8.00 µs ±5.0% 8.00 1.00x 22.5% pass slow");
    says(&text, "0.89x 20.0% pass no gain");
}

#[test]
fn slow_stands_in_for_kernel_and_the_table_says_so() {
    let text = text(vec![row("slow", [900; 6]), row("stream", [300; 6])]);
    says(&text, "vs slow");
    says(&text, "3.00x");
    says(&text, "The baseline is slow");
}

#[test]
fn a_gain_within_the_noise_is_no_gain() {
    says(
        text(vec![row("slow", 100..110), row("stream", 99..109)]),
        "1.01x pass no gain",
    );
    assert!(!text(vec![row("slow", 100..110), row("stream", 90..100)]).contains("no gain"));
}

#[test]
fn failures_skips_and_standing_down_are_told() {
    let with = |method, reason: &str| Row {
        reason: reason.into(),
        ..row(method, [100])
    };
    let text = text(vec![
        row("kernel", [700]),
        Row {
            verify: Verify::Fail,
            ..with("stream", "pfn 0x10 offset 8")
        },
        Row {
            ran: "slow".into(),
            ..with("template", "tracepoint")
        },
        Row {
            skipped: true,
            samples: vec![],
            ..with("template-nt", "no such stores")
        },
    ]);
    says(&text, "stream 100.00 ns 0.100 FAIL");
    says(
        &text,
        "stream: verification FAILED, so the figures mean nothing: pfn 0x10 offset 8.",
    );
    says(
        &text,
        "template: stood down, because the page_ref_set tracepoint was on.",
    );
    says(&text, "template-nt: skipped: no such stores.");
}

#[test]
fn boots_are_pooled_but_clocks_and_controls_are_not() {
    let boot = |clock, samples| run(clock, vec![row("kernel", samples)]);
    let mut cold = boot(Clock::Kvm, [500; 3]);
    cold.results[0]
        .controls
        .insert("cache".into(), "cold".into());
    let runs = vec![
        boot(Clock::Kvm, [10, 10, 90]),
        boot(Clock::Kvm, [20, 20, 90]),
        boot(Clock::Tcg, [7; 3]),
        cold,
    ];
    let text = render(&Document::new(runs), Format::Text);
    says(&text, "kernel 15.00 ns ±33.3%*");
    says(&text, "2 per-boot medians (6 rounds in all)");
    says(&text, "kernel 7.00 ns");
    says(&text, "1G cache=cold, clock kvm");
    says(&text, "It is not hardware time");
}

#[test]
fn rounds_that_stood_down_are_not_pooled_with_the_others() {
    let stood_down = Row {
        ran: "slow".into(),
        ..row("stream", [900])
    };
    let text = text(vec![row("stream", [100]), stood_down, row("stream", [100])]);
    says(
        &text,
        "stream 100.00 ns ±0.0%* 0.100 pass stream (2) 900.00 ns 0.900 pass slow",
    );
}

#[test]
fn rebind_keeps_the_first_bind_apart() {
    let mut kernel = row("kernel", [100])
        .with(Measure::Bind, 400)
        .with(Measure::Unbind, 50);
    kernel.resolution = 4_000_000;
    let kernel = kernel
        .with(Measure::First, 500)
        .with(Measure::FirstBind, 800);
    let mut document = document(vec![kernel]);
    document.runs[0].command = "rebind".into();
    document.runs[0].results.push(row("stream", [10]));
    let text = render(&document, Format::Text);
    says(&text, "kernel 400.00 ns 1.00x 25.0%");
    says(&text, "kernel 50.00 ns 1.00x 450.00 ns");
    says(&text, "kernel 500.00 ns 800.00 ns 1.00x 62.5%");
    assert!(text.rfind("stream") < text.find("whole bind"), "{text}");
    says(&text, "its resolution is a jiffy: 4.00 ms");
}

#[test]
fn the_page_table_claim_is_settled_by_the_measurement() {
    let mut document = sample();
    let text = render(&document, Format::Text);
    says(&text, "2M kernel 256G 1.00 GiB 8.02 MiB 0.394%");
    says(&text, "2M kernel 256G 4.00 GiB 32.08 MiB 4.03 GiB 4 GiB");
    says(&text, "does not hold: it is 64 times the 32.08 MiB");
    document.runs[3].results[1].add(Measure::Tables, [536870912.0]);
    says(render(&document, Format::Text), "per TiB holds");
}

#[test]
fn pins_and_partial_runs_are_shown() {
    let text = render(&sample(), Format::Text);
    says(&text, "batched 3.00 ms ±3.9% 29.70x 1.00 ms ±1.8% 20.16x");
    says(
        &text,
        "rounds µs a round spread devdax 1G align=2M 6 31325.9",
    );
    says(&text, "rebind, stock (partial)");
}

#[test]
fn only_reproduce_shows_upstreams_times() {
    let mut document = sample();
    let text = render(&document, Format::Text);
    says(&text, "4.20x 71.93 ms 3.07x");
    says(&text, "Machine: Ice Lake. Clock: kvm");
    says(&text, "devdax 31618 16426");
    document.reproduce = false;
    assert!(!render(&document, Format::Text).contains("71.93"));
}

#[test]
fn mail_keeps_every_figure_of_the_text() {
    let mail = render(&sample(), Format::Mail);
    for part in [
        "Set-up",
        "Procedure",
        "Figures",
        "command: pageinit bench;",
        "verified: pass",
    ] {
        says(&mail, part);
    }
    let text = render(&sample(), Format::Text);
    for figure in text
        .split_whitespace()
        .filter(|word| word.starts_with(char::is_numeric))
    {
        says(&mail, figure);
    }
}

#[test]
fn csv_has_plain_numbers() {
    let csv = render(
        &document(vec![row("kernel", 1..10), row("stream", [2])]),
        Format::Csv,
    );
    says(
        &csv,
        "measure,unit,median,low,high,confidence,min,max,n,boots,per_page,ratio",
    );
    says(&csv, "samples,ns,5,2,8,0.9609,1,9,9,1,0.005,1 ");
    says(&csv, ",0.002,2.5");
}

#[test]
fn a_long_line_is_thinned_without_losing_its_outlier() {
    let samples = (0..100_000).map(|round| if round == 54_321 { 900 } else { 100 });
    let svg = render(&document(vec![row("kernel", samples)]), Format::Svg);
    assert!(svg.len() < 50_000);
    let tree = roxmltree::Document::parse(&svg).unwrap();
    let lines = tree
        .descendants()
        .filter_map(|node| node.attribute("points"));
    let points = lines
        .max_by_key(|points| points.len())
        .unwrap()
        .split_whitespace();
    let heights: std::collections::HashSet<_> =
        points.map(|point| point.split(',').nth(1)).collect();
    assert_eq!(heights.len(), 2);
}

#[test]
fn the_boot_path_gets_no_ratio() {
    let hugetlb = |method, ns| Row {
        mode: "hugetlb".into(),
        ..row(method, [ns; 6])
    };
    let rows = [
        ("kernel", 400),
        ("slow", 100),
        ("stream", 50),
        ("floor", 40),
    ];
    let mut all = document(rows.map(|(method, ns)| hugetlb(method, ns)).to_vec());
    all.reproduce = true;
    says(
        render(&all, Format::Text),
        "kernel 400.00 ns ±0.0% 0.400 pass slow",
    );
    for format in Format::all() {
        let text = render(&all, format);
        assert!(
            !["0.25x", ",0.25\n", "no gain"]
                .iter()
                .any(|bad| text.contains(bad)),
            "{text}"
        );
    }
    assert!(!text(vec![hugetlb("kernel", 400), hugetlb("stream", 50)]).contains("8.00x"));
}

#[test]
fn noisy_or_few_samples_are_warned_of_and_carry_no_claim() {
    let claim = "This CPU has a shortcut for lines of zeros, and so on.";
    let report = |samples: &[u32]| {
        let mut document = document(vec![row("slow", [900; 6]), row("floor", samples.to_vec())]);
        document.runs[0].notes.push(claim.into());
        render(&document, Format::Text)
    };
    let steady = report(&[100, 101, 102, 103, 104, 105]);
    assert!(
        steady.contains(claim) && !steady.contains("Warning"),
        "{steady}"
    );
    for (samples, warning) in [
        (
            &[100, 101, 102, 103, 104, 160][..],
            "Warning: floor: noisy samples",
        ),
        (&[100], "Warning: floor: too few samples"),
    ] {
        says(report(samples), warning);
        assert!(!report(samples).contains(claim));
    }
}

#[test]
fn a_few_counts_that_agree_get_no_warning() {
    let warns = |clock, samples: [u32; 2]| {
        let document = Document::new(vec![run(clock, vec![row("kernel", samples)])]);
        render(&document, Format::Text).contains("Warning")
    };
    assert!(!warns(Clock::Icount, [10_000, 10_001]));
    assert!(warns(Clock::Icount, [10_000, 11_000]));
    assert!(warns(Clock::Kvm, [10_000, 10_001]));
}

#[test]
fn disturbed_samples_are_flagged() {
    let disturbed = Row {
        disturbed: vec![0, 2, 3],
        ..row("kernel", [100; 6])
    };
    says(
        text(vec![disturbed]),
        "kernel was disturbed in 1 first bind and 2 rounds",
    );
}

#[test]
fn several_sizes_get_a_table_and_a_chart() {
    let at = |(method, gib, ns): (&str, u64, u32)| Row {
        size: gib << 30,
        ..row(method, [ns])
    };
    let rows = [
        ("kernel", 4, 400),
        ("stream", 4, 40),
        ("kernel", 1, 100),
        ("stream", 1, 10),
    ];
    let document = document(rows.map(at).to_vec());
    says(
        render(&document, Format::Text),
        "size kernel stream 1G 100.00 ns 10.00 ns 4G 400.00 ns 40.00 ns",
    );
    says(render(&document, Format::Svg), "> 4G </text>");
}

#[test]
fn a_lazy_bind_shows_where_its_work_went() {
    let bind = |method, bind| row(method, [5]).with(Measure::Bind, bind);
    let kernel = bind("kernel", 900).with(Measure::Ready, 900);
    let lazy = bind("lazy", 9)
        .with(Measure::Ready, 90)
        .with(Measure::Touch, 3);
    assert!(!text(vec![kernel.clone()]).contains("all written"));
    let document = document(vec![kernel, lazy]);
    says(
        render(&document, Format::Text),
        "lazy 9.00 ns 90.00 ns 10.00x 3.00 ns",
    );
    says(
        render(&document, Format::Cover),
        "lazy 9.00 ns -99.00% (untested) 90.0 ns",
    );
}

#[test]
fn figures_far_apart_get_their_own_scales() {
    let text = text(vec![row("kernel", [1_192_000_000]), row("lazy", [538_690])]);
    says(&text, "kernel 1192.00 ms");
    says(&text, "lazy 538.69 µs");
}
