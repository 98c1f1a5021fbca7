// SPDX-License-Identifier: GPL-2.0

//! Comparisons and the gate.

use pageinit_failure::Result;
use pageinit_results::{
    compare, compare_labels, render, Clock, Comparison, Document, Format, Measure, Run, Verify,
};
use serde_json::Value;

use crate::{document, row, run, sample, says};

fn rounds(from: u32, count: u32) -> Document {
    document(vec![row("kernel", from..from + count)])
}

fn exit_status(comparison: Result<Comparison>, limit: Option<f64>) -> u8 {
    let verdict = comparison.unwrap().verdict(limit);
    verdict.map_or_else(|failure| failure.status, |_| 0)
}

fn status(base: &Document, new: &Document, limit: f64) -> u8 {
    exit_status(compare(base, new), Some(limit))
}

fn text(base: &Document, new: &Document) -> String {
    compare(base, new).unwrap().render(Format::Text)
}

/// A boot of 21 rounds around each median.
fn boots(label: &str, clock: &Clock, medians: &[u32]) -> Vec<Run> {
    let boot = |&median: &u32| Run {
        label: label.into(),
        ..run(
            clock.clone(),
            vec![row("kernel", median - 10..=median + 10)],
        )
    };
    medians.iter().map(boot).collect()
}

fn two_kernels(clock: Clock, base: &[u32], new: &[u32]) -> Document {
    Document::new([boots("a", &clock, base), boots("b", &clock, new)].concat())
}

#[test]
fn a_change_is_shown_in_every_format() {
    let (base, new) = (rounds(996, 9), rounds(1096, 9));
    let comparison = compare(&base, &new).unwrap();
    says(
        comparison.render(Format::Text),
        "kernel 1.00 µs ±0.3% 1.10 µs ±0.3% +10.00% <0.001 9+9",
    );
    for format in [Format::Mail, Format::Markdown, Format::Svg, Format::Html] {
        says(comparison.render(format), "+10.00%");
    }
    says(
        comparison.render(Format::Csv),
        "worse,9,1000,997,1003,9,1100,1097,1103,10,0,",
    );
    let json: Value = serde_json::from_str(&comparison.to_json()).unwrap();
    assert_eq!(json["comparisons"][0]["change_percent"], 10.0);
    assert_eq!(json["comparisons"][0]["outcome"], "worse");
}

#[test]
fn the_gate_fails_only_on_a_significant_regression_past_the_limit() {
    let (fast, slow) = (rounds(996, 9), rounds(1096, 9));
    assert_eq!(status(&fast, &slow, 9.9), 3);
    assert_eq!(status(&fast, &slow, 10.0), 0);
    assert_eq!(status(&slow, &fast, 0.0), 0);
    assert_eq!(exit_status(compare(&fast, &slow), None), 0);

    let noisy = document(vec![row("kernel", [500, 600, 1500, 1600, 1700])]);
    says(text(&fast, &noisy), " ~ ");
    says(text(&fast, &noisy), "kernel is noisy in new");
    assert_eq!(status(&fast, &noisy, 5.0), 0);
}

#[test]
fn too_few_samples_neither_convict_nor_acquit() {
    says(
        text(&rounds(100, 3), &rounds(200, 3)),
        "+99.01% (untested) 0.100 3+3 too few samples",
    );
    says(
        text(&rounds(100, 3), &rounds(103, 3)),
        "~ 0.100 3+3 too few samples",
    );
    assert_eq!(status(&rounds(100, 3), &rounds(200, 3), 5.0), 125);
    let verdict = compare(&rounds(100, 3), &rounds(101, 3))
        .unwrap()
        .verdict(Some(5.0));
    says(verdict.unwrap().unwrap(), "too few samples");
}

#[test]
fn a_lone_first_bind_does_not_hold_up_the_gate() {
    let mut new = sample();
    new.runs[2].results[0].add(Measure::FirstBind, [1e15]);
    assert_eq!(status(&sample(), &new, 0.0), 0);
    new.runs[2].results[0].add(Measure::Bind, [1e15; 30]);
    assert_eq!(status(&sample(), &new, 50.0), 3);
}

#[test]
fn footprints_are_compared_exactly() {
    let mut new = sample();
    new.runs[3].results[1].add(Measure::Descriptors, [2147483648.0]);
    says(
        text(&sample(), &new),
        "struct pages 1.00 GiB 2.00 GiB +100.00%",
    );
    assert_eq!(status(&sample(), &new, 50.0), 3);
}

#[test]
fn ram_is_compared_beyond_its_noise() {
    let boots = |mebibytes: f64| {
        let row = row("lazy", 1..9).with(Measure::Ram, (mebibytes * 1048576.0) as u64);
        Document::new(vec![run(Clock::Kvm, vec![row]); 4])
    };
    says(render(&boots(2.0), Format::Csv), "ram_bytes,bytes,2097152,");
    says(
        text(&boots(2.0), &boots(8.0)),
        "RAM 2.00 MiB ±0.0%* 8.00 MiB ±0.0%* +300.00%",
    );
    assert_eq!(status(&boots(2.0), &boots(8.0), 5.0), 3);
    assert_eq!(status(&boots(0.1), &boots(0.5), 5.0), 0);
}

#[test]
fn boots_not_rounds_are_the_samples() {
    // Pooled, these 84 rounds a side would differ significantly.
    let same = two_kernels(Clock::Kvm, &[100, 200, 300, 400], &[150, 250, 350, 450]);
    says(render(&same, Format::Text), "~ 0.686 4+4 boots");
    let worse = two_kernels(Clock::Kvm, &[100, 101, 102, 103], &[150, 151, 152, 153]);
    assert_eq!(exit_status(compare_labels(&worse), Some(5.0)), 3);
    says(
        compare_labels(&rounds(1, 5)).unwrap_err(),
        "needs two labels",
    );
}

#[test]
fn icount_ignores_what_is_below_its_repeatability() {
    let status = |clock, new| {
        let document = two_kernels(clock, &[100_000; 5], &[new; 5]);
        exit_status(compare_labels(&document), Some(0.0))
    };
    assert_eq!(status(Clock::Icount, 100_100), 0);
    assert_eq!(status(Clock::Kvm, 100_100), 3);
    assert_eq!(status(Clock::Icount, 100_500), 3);
}

#[test]
fn different_clocks_are_refused() {
    let tcg = Document::new(vec![run(Clock::Tcg, vec![row("kernel", 1..9)])]);
    let error = compare(&rounds(1, 8), &tcg).unwrap_err();
    says(
        error,
        "different clocks: base has clock kvm (ns), and new has clock tcg",
    );
    let mut new = sample();
    new.runs[2].clock = Clock::Kvm;
    says(compare(&sample(), &new).unwrap_err(), "different clocks");
}

#[test]
fn nothing_in_common_is_refused() {
    for rows in [vec![row("stream", 1..9)], vec![row("kernel", [])], vec![]] {
        says(
            compare(&rounds(1, 8), &document(rows)).unwrap_err(),
            "no measurement in common",
        );
    }
    let mut cold = rounds(1, 8);
    cold.runs[0].results[0]
        .controls
        .insert("cache".into(), "cold".into());
    says(compare(&rounds(1, 8), &cold).unwrap_err(), "cache=cold");
}

#[test]
fn kernels_in_one_file_are_paired_by_label_and_never_pooled() {
    let both = two_kernels(Clock::Kvm, &[100], &[200]);
    let one = |label| Document::new(boots(label, &Clock::Kvm, &[200]));
    assert_eq!(status(&both, &one("a"), 5.0), 3);
    assert_eq!(status(&both, &one("b"), 5.0), 0);
    says(
        compare(&both, &one("c")).unwrap_err(),
        "cannot tell which runs",
    );
}

#[test]
fn other_differences_are_warned_of() {
    let base = sample();
    assert!(compare(&rounds(100, 8), &rounds(100, 8))
        .unwrap()
        .warnings
        .is_empty());
    let mut new = sample();
    let run = &mut new.runs[0];
    run.environment.cpus = 8;
    run.environment
        .config
        .insert("CONFIG_DEBUG_VM".into(), "y".into());
    run.results[5].ran = "slow".into();
    run.results.remove(1);
    let text = text(&base, &new);
    says(&text, "differ in CPUs: base has 2, new has 8");
    says(&text, "CONFIG_DEBUG_VM: base has n, new has y");
    says(
        &text,
        "stream ran as stream-avx2 in base, and as slow in new",
    );
    says(
        &text,
        "Only in base, so not compared: bench fsdax 16G align=4K map=mem slow",
    );
    says(&text, "The new results are partial");
}

#[test]
fn a_failed_verification_outranks_the_gate() {
    let mut new = rounds(500, 9);
    new.runs[0].results[0].verify = Verify::Fail;
    assert_eq!(status(&rounds(100, 9), &new, 5.0), 1);
    assert_eq!(exit_status(compare(&new, &rounds(100, 9)), None), 1);
}

#[test]
fn hugetlb_compares_kernels_only_on_the_boot_path() {
    let side = |kernel: &str, method| {
        let mut side = document(vec![row(method, 1..9)]);
        side.runs[0].results[0].mode = "hugetlb".into();
        side.runs[0].environment.kernel = kernel.into();
        side
    };
    says(
        compare(&side("a", "slow"), &side("b", "slow")).unwrap_err(),
        "--method kernel",
    );
    assert!(compare(&side("a", "slow"), &side("a", "slow")).is_ok());
    assert!(compare(&side("a", "kernel"), &side("b", "kernel")).is_ok());
}

#[test]
fn auto_is_one_case_whatever_threads_it_chose() {
    let (base, mut new) = (
        document(vec![row("auto", 1..9)]),
        document(vec![row("auto", 21..29)]),
    );
    new.runs[0].results[0].threads = 2;
    assert_eq!(status(&base, &new, 5.0), 3);
}

/// A base and eight patches, of which the third halves the time and turns an option on.
fn series() -> Document {
    let mut words = Vec::from_iter(
        "pageinit rebind --accel icount --size 4G -o a.json"
            .split(' ')
            .map(String::from),
    );
    let mut runs = Vec::new();
    for patch in 0..9 {
        let label =
            format!("{patch}: mm/mm_init: a subject that is as long as subjects tend to be");
        words.extend([
            "--kernel".into(),
            format!("../k{patch}"),
            "--label".into(),
            label.clone(),
        ]);
        let (median, option) = if patch < 3 {
            (40_000_000, "n")
        } else {
            (20_000_000, "y")
        };
        for mut run in boots(&label, &Clock::Icount, &[median; 5]) {
            run.environment = sample().runs[0].environment.clone();
            run.environment
                .config
                .insert("CONFIG_NEW".into(), option.into());
            runs.push(run);
        }
    }
    runs.iter_mut()
        .for_each(|run| run.command_line.clone_from(&words));
    Document::new(runs)
}

#[test]
fn a_cover_letter_for_eight_patches_fits_a_screen() {
    let cover = render(&series(), Format::Cover);
    assert!(cover.lines().count() <= 40, "{cover}");
    assert!(
        cover.is_ascii() && cover.lines().all(|line| line.len() <= 72),
        "{cover}"
    );
    says(
        &cover,
        "3: mm/mm_init: a subject that is as long as 20.0 M -50.00% -50.00% subjects tend to be \
         4: mm/mm_init: a subject that is as long as 20.0 M -50.00% ~",
    );
    says(&cover, "clock icount: instructions, not time");
    says(
        &cover,
        "Scaled to a TiB, the last kernel saves 20.5 G instructions.",
    );
    says(&cover, "differ in CONFIG_NEW.");
    says(
        &cover,
        "pageinit rebind --accel icount --size 4G --kernel ../k0",
    );
}

/// What `series` saves for two patches, of which the first changes next to nothing.
fn commits() -> Document {
    let line = "pageinit series --timeout 1h --phases /home/me/linux v7.3..topic --config=/home/me/my.config \
        --accel icount -o/home/me/a.json";
    let labels = [
        "base",
        "1/2 mm/mm_init: explain /proc/kpageflags, and the loop over compound tails",
        "2/2 mm: copy",
    ];
    let mut document = Document {
        series: true,
        ..Document::default()
    };
    for (label, median) in labels
        .into_iter()
        .zip([4_236_750_000, 4_236_750_100, 999_900_000])
    {
        for mut run in boots(label, &Clock::Icount, &[median; 4]) {
            run.command = "rebind".into();
            run.command_line = line.split(' ').map(String::from).collect();
            run.environment.commit = format!("{median:012x}");
            run.environment.compiler = "gcc 14.2.0".into();
            run.environment
                .config
                .insert("CONFIG_DEBUG_VM".into(), "y".into());
            document.runs.push(run);
        }
    }
    document
}

#[test]
fn a_cover_letter_can_be_pasted() {
    let cover = render(&commits(), Format::Cover);
    for part in [
        "pageinit series, fsdax 1G. Medians of 4 per-boot medians (84 rounds in all), with a spread within 0.1%;",
        "Base: 0000fc87acb0. Compiler: gcc 14.2.0. Config: my.config plus what a guest needs, with DEBUG_VM.",
        "base 4.24 G 1/2 mm/mm_init: explain /proc/kpageflags, 4.24 G ~ ~ \
         and the loop over compound tails 2/2 mm: copy 1.00 G -76.40% -76.40%",
        "saves 3.31 T instructions",
"equals the base's, compared on fsdax 1G.",
        "\"init\" is memmap_init_zone_device().",
        "pageinit series --phases linux 0000fc87acb0..HEAD --config=my.config",
    ] {
        says(&cover, part);
    }
    for private in [
        "/home", "topic", "timeout", "1h", "rebind", "+/-", "...", "a.json",
    ] {
        assert!(!cover.contains(private), "{cover}");
    }

    let mut pair = two_kernels(Clock::Kvm, &[100; 5], &[50; 5]);
    for run in &mut pair.runs {
        run.label = format!("/home/{}/linux", run.label);
    }
    says(
        render(&pair, Format::Cover),
        "linux 100 ns linux (2) 50.0 ns -50.00%",
    );
}

#[test]
fn a_letter_has_one_set_up_and_a_paragraph_for_each_finding() {
    let mut document = commits();
    for mut run in document.runs.clone() {
        run.results[0].mode = "devdax".into();
        document.runs.push(run);
    }
    for run in document
        .runs
        .iter_mut()
        .filter(|it| it.label == "2/2 mm: copy")
    {
        run.results[0].verify = Verify::Fail;
        run.results[0].reason = "_refcount is 1; the base has 0".into();
    }
    let cover = render(&document, Format::Cover);
    let starts = [
        "pageinit series. Medians of",
        "fsdax 1G:",
        "commit",
        "No saving shows for the series up to 1/2.",
        "devdax 1G:",
        "commit",
        "No saving shows for the series up to 1/2.",
        "FAIL: \"2/2 mm: copy\"",
        "\"init\" is",
        "pageinit series --phases",
    ];
    let paragraphs = Vec::from_iter(cover.split("\n\n").map(str::trim));
    assert_eq!(paragraphs.len(), starts.len(), "{cover}");
    for (paragraph, start) in paragraphs.iter().zip(starts) {
        assert!(paragraph.starts_with(start), "{start}: {cover}");
    }
    says(paragraphs[2], "2/2 mm: copy 1.00 G FAIL");
    says(paragraphs[5], "base 4.24 G 1/2 4.24 G ~ ~ 2/2 1.00 G FAIL");
    assert!(cover.lines().all(|line| line.len() <= 72), "{cover}");
}

#[test]
fn a_tilde_never_has_a_significant_p() {
    let text = render(&commits(), Format::Text);
    says(&text, "±0.0%* ~ ~ 2/2");
    says(&text, "-76.40% (p=0.029)");
    says(&text, "or one within 0.2%");
    let pair = two_kernels(Clock::Icount, &[100_000; 4], &[100_100; 4]);
    says(render(&pair, Format::Text), "~ 4+4 boots");
}

#[test]
fn the_answer_comes_first_and_the_common_set_up_once() {
    let pair = two_kernels(Clock::Kvm, &[100; 5], &[50; 5]);
    for document in [series(), pair] {
        for format in [Format::Text, Format::Mail, Format::Markdown] {
            let text = render(&document, format);
            assert!(
                text.lines().take(16).any(|line| line.contains("-50.00%")),
                "{text}"
            );
        }
    }
    let mail = render(&series(), Format::Mail);
    assert_eq!(mail.matches("CONFIG_DEBUG_VM=n").count(), 1, "{mail}");
    assert_eq!(mail.matches("CONFIG_NEW=y").count(), 6, "{mail}");
}

#[test]
fn bars_carry_the_labels() {
    let pair = two_kernels(Clock::Kvm, &[100; 5], &[50; 5]);
    says(render(&pair, Format::Svg), "kernel, new (b)");
}
