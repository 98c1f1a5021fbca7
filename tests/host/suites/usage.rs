// SPDX-License-Identifier: GPL-2.0

//! What the command does without booting a guest.

use pageinit_tests::case::assert_mentions;
use pageinit_tests::suite;

use crate::project::run;

suite![
    help_names_every_subcommand,
    the_help_of_series_has_only_what_applies,
    wrong_usage_names_the_cause,
    an_option_without_effect_gets_a_warning,
    dry_run_prints_qemus_line,
    doctor_looks_around,
    what_people_type_is_understood
];

fn help_names_every_subcommand() {
    let help = run("--help").output();
    for name in
        "bench rebind footprint pin native report compare reproduce vm doctor status".split(' ')
    {
        assert_mentions(&help, name);
        assert_mentions(&run(&format!("{name} --help")).output(), "usage");
    }
}

fn the_help_of_series_has_only_what_applies() {
    let help = run("series -h").output();
    let mut options = Vec::new();
    for line in help.lines().filter(|it| it.trim_start().starts_with('-')) {
        options.extend(line.split(' ').find(|word| word.starts_with("--")));
    }
    options.sort();
    assert_eq!(
        options.join(" "),
        "--accel --align --append --arch --boots --config --console --cpus --dry-run --fail-above \
         --format --help --json --map --memory --mode --numa --output --patches --phases --qemu-arg \
         --rounds --size --timeout"
    );
}

fn wrong_usage_names_the_cause() {
    for (words, cause) in [
        ("bensh", "bensh"),
        ("bench --size 0", "size"),
        ("bench --size 3M", "size"),
        ("bench --size 1.3G", "size"),
        ("bench --size 99999999999T", "size"),
        ("bench --mode devdax --align 1G --size 1536M", "size"),
        ("bench --mode private --map dev", "map"),
        ("bench --method quick", "quick"),
        ("bench --rounds 0", "rounds"),
        ("bench --threads 257", "threads"),
        ("bench --accel fast", "accel"),
        ("bench --kernel build/no-such-tree", "no-such-tree"),
        ("bench --output build/no/such/directory/a.json", "directory"),
        (
            "bench --kernel no-such-tree --console no/such/log",
            "--console",
        ),
        ("native --method kernel", "kernel"),
        ("native --method lazy", "bind"),
        (
            "vm --pmem-file build/no-such-image -- true",
            "no-such-image",
        ),
    ] {
        let end = run(words).exits(2);
        assert_mentions(&end.stderr, cause);
        assert_eq!(end.stdout, "", "{words}");
    }
}

fn an_option_without_effect_gets_a_warning() {
    for (words, option) in [
        (
            "rebind --accel tcg --dry-run --method kernel",
            "--threads 2",
        ),
        ("pin --accel tcg --dry-run --rdma", "--module-args hook=1"),
        ("native --size 2M --method slow", "--store general"),
        (
            "report tools/results/tests/data/format-1.json",
            "--clock metal",
        ),
    ] {
        let name = option.split(' ').next().unwrap();
        let said = run(&format!("{words} {option}")).exits(0).stderr;
        assert_mentions(&said, &format!("{name} has no effect"));
        let said = run(words).exits(0).stderr;
        assert!(!said.contains("no effect"), "{said}");
    }
}

fn dry_run_prints_qemus_line() {
    let line =
        run("vm --accel icount --cpus 1 --append marker=1 --pmem 1G --dry-run -- true").output();
    for part in ["qemu-system", "icount", "marker=1", "nvdimm"] {
        assert_mentions(&line, part);
    }
}

fn doctor_looks_around() {
    let findings = run("doctor").output();
    for topic in ["packages", "cache", "kvm"] {
        assert_mentions(&findings, topic);
    }
}

fn what_people_type_is_understood() {
    let words = "rebind --accel tcg --size 1.5G --memory 2.5G --timeout 5min --format mail";
    assert_mentions(&run(&format!("{words} --dry-run")).output(), "2560M");
    assert_mentions(
        &run("native --size 0.5G --rounds 1 --format csv").output(),
        ",536870912,",
    );
    let help = run("rebind --help").output();
    assert!(
        !help.contains("floor") && !help.contains("hugetlb"),
        "{help}"
    );
}
