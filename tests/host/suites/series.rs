// SPDX-License-Identifier: GPL-2.0

//! `series` and `--same-bytes`, on real kernels.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use pageinit_tests::case::assert_mentions;

use pageinit_tests::process::{within, Process};
use pageinit_tests::{suite, sys};

use super::saved::{printed, read_back};
use crate::project::{finish, need_full, pageinit, run, scratch, SET_UP};

suite![
    two_boots_of_one_kernel_write_the_same_bytes,
    a_bad_range_is_refused_before_any_build,
    a_dry_run_builds_nothing,
    a_failed_check_out_names_its_cause,
    from_commits_to_a_cover_letter,
    a_fault_in_tails_shows_while_fsdax_is_timed,
    a_commit_that_drops_the_pageblock_types_fails,
    patches_are_built_and_compared_on_arm64,
];

/// Each commit's subject, and what it replaces in `mm/mm_init.c`.
const COMMITS: [(&str, &str, &str); 8] = [
    ("mm: explain the loop over tails", "\t__SetPageHead(head);\n", "\t/* The head comes first. */\n\t__SetPageHead(head);\n"),
    (
        "mm: copy the first of many small pages",
        "\t\t__init_zone_device_page(page, pfn, zone_idx, nid, pgmap);\n\n",
        "\t\tif (pfns_per_compound == 1 && pfn != start_pfn)\n\t\t\t*page = *pfn_to_page(start_pfn);\n\
         \t\telse\n\t\t\t__init_zone_device_page(page, pfn, zone_idx, nid, pgmap);\n\n",
    ),
    (
        "mm: copy the first tail of a compound page",
        "\t\t__init_zone_device_page(page, pfn, zone_idx, nid, pgmap);\n\t\tprep_",
        "\t\tif (pfn > head_pfn + 1) {\n\t\t\t*page = head[1];\n\t\t\tcontinue;\n\t\t}\n\
         \t\t__init_zone_device_page(page, pfn, zone_idx, nid, pgmap);\n\t\tprep_",
    ),
    ("mm: lose a semicolon", "*page = head[1];", "*page = head[1]"),
    ("mm: find the semicolon", "*page = head[1]", "*page = head[1];"),
    ("mm: panic at boot", "\tpage_alloc_sysctl_init();", "\tpanic(\"on purpose\");"),
    ("mm: boot again", "\tpanic(\"on purpose\");", "\tpage_alloc_sysctl_init();"),
    (
        "mm: forget the map count of one tail",
        "*page = head[1];",
        "*page = head[1];\n\t\t\tif (pfn == head_pfn + 77)\n\t\t\t\tatomic_set(&page->_mapcount, 0);",
    ),
];

/// Runs a script with a git that makes the same commits every time, so that their builds are kept.
pub fn sh(directory: &str, script: &str) -> String {
    let mut command = Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    for who in ["AUTHOR", "COMMITTER"] {
        for (what, value) in [
            ("NAME", "test"),
            ("EMAIL", "test@localhost"),
            ("DATE", "@1000000000 +0000"),
        ] {
            command.env(format!("GIT_{who}_{what}"), value);
        }
    }
    Process::start(&mut command).finish(SET_UP).output()
}

/// A repository of the stock kernel's source, with [`COMMITS`] on top.
fn repository() -> &'static str {
    const TREE: &str = "build/tests/series-tree";
    if Path::new(TREE).join("done").exists() {
        return TREE;
    }
    scratch("series-tree");
    let script = r#". scripts/lib/all.sh; kernel_select any stock
        source_fetch "${RELEASE%%+*}"; echo "$CACHE/sources/${RELEASE%%+*}""#;
    let source = finish(Command::new("bash").args(["-c", script])).output();
    let import = format!(
        "git -c core.compression=0 -c core.fsync=none --work-tree='{}' add -f -A",
        source.trim()
    );
    sh(TREE, &format!("git init -q; git config gc.auto 0; {import}; git commit -qm Linux; git checkout -q mm/mm_init.c"));
    let file = format!("{TREE}/mm/mm_init.c");
    for (subject, old, new) in COMMITS {
        let text = fs::read_to_string(&file).unwrap();
        assert_eq!(text.matches(old).count(), 1, "{subject} does not apply");
        fs::write(&file, text.replace(old, new)).unwrap();
        sh(TREE, &format!("git commit -qm '{subject}' mm/mm_init.c"));
    }
    fs::write(format!("{TREE}/done"), "").unwrap();
    TREE
}

fn two_boots_of_one_kernel_write_the_same_bytes() {
    let words =
        "rebind --accel tcg --same-bytes --no-module --kernel stock --kernel stock --mode devdax \
                 --size 256M --rounds 1 --boots 1 --json";
    let document = printed(&run(words).output());
    let verdicts = Vec::from_iter(document.rows().into_iter().map(|row| row["verify"].clone()));
    assert_eq!(verdicts, ["skipped", "pass"]);
    let compared = document.rows()[1]["reason"].as_str().unwrap();
    for mode in ["fsdax", "devdax"] {
        assert_mentions(compared, &format!("{mode} align=4K,2M,1G map=mem,dev"));
    }
    assert_mentions(compared, "with their pageblock types");
}

fn a_bad_range_is_refused_before_any_build() {
    let tree = scratch("series-refusals");
    sh(
        &tree,
        "git init -q -b main; commit() { git commit -q --allow-empty -m $1; }
        commit one; git checkout -qb side; commit two; git checkout -q main; commit three",
    );
    for (words, cause) in [
        ("nowhere..main", "no commit 'nowhere'"),
        ("main..main", "no commit in"),
        ("side..main", "does not build on"),
        ("main~1..", "no Linux tree"),
    ] {
        assert_mentions(
            &run(&format!("series {tree} {words}")).exits(2).stderr,
            cause,
        );
    }
    assert_mentions(&run("series /no/tree a..b").exits(2).stderr, "/no/tree");
}

fn a_dry_run_builds_nothing() {
    let tree = scratch("series-dry-run");
    sh(
        &tree,
        "git init -q; mkdir mm; touch mm/memremap.c; git add mm
        git commit -qm base; git commit -q --allow-empty -m 'mm: a patch'",
    );
    let end = run(&format!("series {tree} HEAD~1.. --accel icount --dry-run")).exits(0);
    assert_mentions(&end.stdout, "qemu-system");
    assert_mentions(&end.stderr, "1/1 mm: a patch");
    assert!(!end.stderr.contains("kernel 1 of 2"), "{}", end.stderr);
}

/// The commits have no Makefile, so a check-out that works ends in a base that does not build.
fn a_failed_check_out_names_its_cause() {
    let directory = scratch("series-check-out");
    let script = r#"tree=$(. scripts/lib/all.sh; echo "$TREE"); command=$PWD/build/pageinit; cd "$1"
        export PAGEINIT_CACHE=$PWD/cache GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=test
        rm -rf cache linux*; mkdir -p cache "$2/mm"; git init -q $3 "$2"
        head -c 2M /dev/urandom >"$2/mm/memremap.c"; echo other >"$2/other"
        git -C "$2" add .; git -C "$2" commit -qm base; git -C "$2" commit -q --allow-empty -m patch
        eval "$4"; ln -s "$tree" cache/tree
        "$command" series "$2" HEAD~1.. --accel tcg $5"#;
    let lose_a_file = "rm linux/.git/objects/$(git hash-object linux/other | sed 's,..,&/,')";
    let small_disk = "mount -t tmpfs -o size=1m full cache";
    for (name, init, before, words, status, cause) in [
        ("linux", "", lose_a_file, "", 2, "partial clone"),
        ("linux", "", small_disk, "", 125, "is full"),
        (
            "linux",
            "--object-format=sha256",
            "",
            "",
            125,
            "base does not build",
        ),
        (
            "linux \"it's\" a:b\\",
            "",
            "",
            "",
            125,
            "base does not build",
        ),
        ("linux", "", "", "--size 64T", 2, "smaller --size"),
        (
            "linux",
            "",
            "",
            "--map mem --memory 1G",
            2,
            "--memory cannot hold",
        ),
        (
            "linux",
            "",
            "",
            "--map mem --align 2M --memory 1G",
            2,
            "--memory cannot hold",
        ),
        (
            "linux",
            "",
            "",
            "--mode devdax --map mem --size 1T --memory 4G",
            2,
            "take 4G",
        ),
    ] {
        let mut shell = Command::new("unshare");
        shell.args([
            "-rm", "bash", "-ec", script, "bash", &directory, name, init, before, words,
        ]);
        let said = finish(&mut shell).exits(status).stderr;
        assert_mentions(&said, cause);
        assert_eq!(
            said.contains("partial clone"),
            before == lose_a_file,
            "{said}"
        );
        assert_eq!(said.contains("kernel 1 of 2"), words.is_empty(), "{said}");
    }
}

/// The stamp of each kernel that a series has built, with its time.
fn kept_kernels() -> String {
    let script = r#". scripts/lib/all.sh; stat -c '%n %y' "$CACHE"/series/*/*.done"#;
    finish(Command::new("bash").args(["-c", script])).output()
}

fn from_commits_to_a_cover_letter() {
    need_full("it builds kernels");
    let (tree, file) = (repository(), scratch("series") + "/result.json");
    let state = || sh(tree, "find . -type f -printf '%p %s %T@\\n' | sort | cksum");
    let before = state();
    let words = format!("series {tree} HEAD~8.. --accel icount --mode devdax --size 1G --boots 4 --rounds 2 --format cover -o {file}");

    let mut first = Process::start(pageinit(&words).process_group(0));
    within(SET_UP, || {
        first.has_ended() || first.stderr().contains("boot 12 of 40")
    });
    sys::kill(-first.id(), libc::SIGINT);
    first.finish(SET_UP).exits(128 + libc::SIGINT);
    let built = kept_kernels();
    let end = Process::start(&mut pageinit(&words)).finish(SET_UP);
    assert!(
        end.status.is_some_and(|status| status == 1),
        "{}",
        end.summary()
    );
    assert_mentions(&end.stderr, "resuming after the 3 boots");
    assert_eq!(
        (
            end.stderr.matches("failed: building").count(),
            kept_kernels()
        ),
        (1, built),
        "only a failed build is tried again"
    );
    let verdict = end.stderr.lines().last().unwrap();
    for part in [
        "8/8 mm: forget",
        "PFN 0x",
        "(tail 77)",
        "offset 48",
        "_mapcount is 0; the base has -1",
    ] {
        assert_mentions(verdict, part);
    }

    let letter = &end.stdout;
    assert!(
        letter.lines().count() <= 45 && letter.lines().all(|line| line.len() <= 72),
        "{letter}"
    );
    let row = |number: u32| {
        letter
            .lines()
            .find(|line| line.trim().starts_with(&format!("{number}/8")))
            .unwrap()
    };
    assert!(
        row(1).matches('~').count() == 2 && !row(1).contains("FAIL"),
        "{letter}"
    );
    assert!(
        row(3).matches(" -").count() == 2 && !row(3).contains("FAIL"),
        "{letter}"
    );
    for (number, mark) in [
        (4, "no build"),
        (5, "~"),
        (6, "no boot"),
        (7, "~"),
        (8, "FAIL"),
    ] {
        assert_mentions(row(number), mark);
    }
    assert_mentions(&run(&format!("report {file}")).stdout, "(p=0.029)");
    read_back(&file);
    assert_eq!(state(), before);
}

fn a_fault_in_tails_shows_while_fsdax_is_timed() {
    need_full("it builds kernels");
    let tree = repository();
    let words = format!(
        "series {tree} HEAD~1.. --accel icount --mode fsdax --size 1G --boots 1 --rounds 1"
    );
    let end = Process::start(&mut pageinit(&words)).finish(SET_UP);
    assert_mentions(&end.exits(1).stderr, "on devdax 256M align=2M");
}

fn a_commit_that_drops_the_pageblock_types_fails() {
    drop_the_pageblock_types("x86_64");
}

fn patches_are_built_and_compared_on_arm64() {
    drop_the_pageblock_types("arm64");
}

/// Tries two mailed patches, of which the second drops the set-up of the pageblocks.
fn drop_the_pageblock_types(arch: &str) {
    need_full("it builds kernels");
    let (tree, directory) = (repository(), scratch(&format!("series-{arch}")));
    let script = format!(
        "git clone -q --shared --no-checkout '{}' .; git reset -q HEAD~7; git checkout -q mm/mm_init.c
        sed -i '/pageblock_migratetype_init_range(start_pfn, nr_pages, MIGRATE_MOVABLE/d' mm/mm_init.c
        git commit -qm 'mm: drop a call' mm/mm_init.c
        git format-patch --stdout --cover-letter -2 >mbox",
        fs::canonicalize(tree).unwrap().display()
    );
    sh(&directory, &script);
    let words = format!(
        "series {tree} HEAD~8 --patches {directory}/mbox --arch {arch} --accel icount \
         --size 1G --boots 1 --rounds 4 --format cover"
    );
    let end = Process::start(&mut pageinit(&words))
        .finish(SET_UP)
        .exits(1);
    let verdict = end.stderr.lines().last().unwrap();
    assert_mentions(verdict, "2/2 mm: drop a call is the first");
    assert_mentions(verdict, "is unmovable; the base's is movable");
    // It is named before anything is timed, and each build and boot takes one line.
    let (early, late) = end.stderr.split_once("FAIL: 2/2 mm: drop a call").unwrap();
    assert!(
        !early.contains("timing") && late.contains("boot 4 of 9"),
        "{}",
        end.stderr
    );
    assert_eq!(
        end.stderr.matches("pageinit: boot ").count(),
        9,
        "{}",
        end.stderr
    );
    assert!(late.lines().count() <= 10, "{}", end.stderr);
    for part in [arch, "fsdax 1G align=4K", "devdax 1G align=2M"] {
        assert_mentions(&end.stdout, part);
    }
}
