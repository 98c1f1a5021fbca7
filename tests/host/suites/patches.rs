// SPDX-License-Identifier: GPL-2.0

//! What `series --patches` reads. A dry run lists the commits that it has made.

use pageinit_tests::case::assert_mentions;
use pageinit_tests::process::Finished;
use pageinit_tests::suite;

use super::series::sh;
use crate::project::{run, scratch};

suite![
    every_form_of_a_series_makes_the_same_commits,
    bad_patches_are_named
];

const SUBJECTS: [&str; 3] = [
    "1/3 mm: add a line",
    "2/3 mm/memremap: a subject that is so long that git folds it, and says größe too",
    "3/3 mm: add a file, and rename one",
];

/// A directory with a repository `linux`, and its last three commits in `plain/` as patches.
fn series(name: &str) -> String {
    let directory = scratch(name);
    let [one, two, three] = SUBJECTS.map(|label| &label[4..]);
    let script = format!(
        "git init -q linux; cd linux; mkdir mm; seq 9 >mm/memremap.c; seq 99 >mm/old.c
        commit() {{ git add mm; git commit -qm \"$1\" -m 'From here on, it is faster.'; }}
        commit base; git tag base
        echo 'a = b' >>mm/memremap.c; commit '{one}'
        sed -i 's/a = b/a = c/' mm/memremap.c; commit '{two}'
        echo new >mm/new.c; mv mm/old.c mm/moved.c; echo 100 >>mm/moved.c; commit '{three}'
        git format-patch -q -o ../plain base"
    );
    sh(&directory, &script);
    directory
}

/// Runs `script` in the repository to make `../input`, and tries that on `base`.
fn dry_run(directory: &str, script: &str, base: &str) -> Finished {
    sh(directory, &format!("rm -rf input; cd linux; {script}"));
    run(&format!(
        "series {directory}/linux {base} --patches {directory}/input --accel icount --dry-run"
    ))
}

fn every_form_of_a_series_makes_the_same_commits() {
    let directory = series("patches");
    let state = || {
        sh(
            &directory,
            "find linux -type f -printf '%p %s %T@\\n' | sort | cksum",
        )
    };
    let before = state();
    let commits = |script: &str| {
        let said = dry_run(&directory, script, "base").exits(0).stderr;
        let lines = said.lines().filter(|line| line.contains("would build"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let plain = commits("cp -r ../plain ../input");
    assert_eq!(plain.len(), 4, "{plain:?}");
    for (line, subject) in plain[1..].iter().zip(SUBJECTS) {
        assert!(line.ends_with(subject), "{line}");
    }

    let mbox = "git format-patch --stdout base";
    for script in [
        // This cover letter holds a diff.
        "git format-patch -q -o ../input -v2 --cover-letter --interdiff=HEAD~1 --base=base base",
        "git format-patch -q -o ../input --numbered-files --rfc base; cp ../input/1 ../input/1~",
        "git format-patch -q -o ../input --attach base",
        &format!("{mbox} --cover-letter >../input"),
        &format!("(printf '\\357\\273\\277'; {mbox}) | sed 's/$/\\r/' >../input"),
        // As b4 am writes it: the letter apart, and no commit ids.
        &format!(
            "mkdir ../input; printf 'Subject: [PATCH 0/3] mm\\n\\n---\\n' >../input/a.cover
            {mbox} | sed 's/^From [0-9a-f]* Mon.*/From git@z Thu Jan  1 00:00:00 1970/' >../input/a.mbx"
        ),
        "mkdir -p ../input/new; cp ../plain/* ../input/new",
        // A thread: out of order, with a reply that holds a diff.
        "(cat ../plain/0003* ../plain/0001*; sed 's/^Subject:/& Re:/' ../plain/0001*
        cat ../plain/0002*) >../input",
        "cp -r ../plain ../input; sed -i -e '/^Subject/i Content-Transfer-Encoding: quoted-printable' \\
            -e 's/a = b/a =3D b/' ../input/0001*",
    ] {
        assert_eq!(commits(script), plain, "{script}");
    }
    assert_eq!(state(), before);

    let said = dry_run(&directory, "git diff base HEAD >../input", "base").exits(0);
    assert_mentions(&said.stderr, "1/1 input");
    let said = dry_run(&directory, "cp ../plain/0001* ../input", "base").exits(0);
    assert_mentions(&said.stderr, "only 1 of the series' 3 patches");
}

fn bad_patches_are_named() {
    let directory = series("bad-patches");
    let copy = "cp -r ../plain ../input; cd ../input";
    for (script, base, causes) in [
        (
            &*format!("{copy}; sed -i 's/^-a = b/-a = x/' 0002*"),
            "base",
            &[
                "2/3 mm/memremap: a subject",
                "input/0002-",
                "does not apply to base",
                "memremap.c",
            ][..],
        ),
        (
            copy,
            "HEAD",
            &["1/3 mm: add a line", "does not apply to HEAD"],
        ),
        (
            &format!("{copy}; sed -i '/^diff/,$d' 0003*"),
            "base",
            &["3/3 has no diff"],
        ),
        (
            &format!("{copy}; cp 0001* v2-0001.patch"),
            "base",
            &["patch 1/3 twice"],
        ),
        (copy, "v9.9", &["no commit 'v9.9'"]),
        ("mkdir ../input", "base", &["holds no patch"]),
        ("touch ../input", "base", &["holds no patch"]),
        ("echo hello >../input", "base", &["holds no patch"]),
        ("true", "base", &["input: No such file"]),
    ] {
        let said = dry_run(&directory, script, base).exits(2).stderr;
        for cause in causes {
            assert_mentions(&said, cause);
        }
    }
}
