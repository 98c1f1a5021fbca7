// SPDX-License-Identifier: GPL-2.0

//! What a contributor meets first: the set-up scripts, and the worked example.

use std::path::{self, Path};
use std::process::Command;

use pageinit_tests::case::{assert_mentions, skip};
use pageinit_tests::suite;

use crate::project::{finish, scratch};

suite![
    an_interrupted_unpacking_resumes,
    the_example_of_a_new_method_compiles
];

/// Stands in for an interruption that leaves packages without their C library.
const LOSE_LIBC: &str = r#"
    dpkg-deb() { [[ $2 != */libc6_* ]] && command dpkg-deb "$@"; }
    export -f dpkg-deb"#;

fn an_interrupted_unpacking_resumes() {
    let root = Path::new(&scratch("resume")).canonicalize().unwrap();
    let unpack = |trouble: &str, package: &str| {
        let script = format!(
            ". scripts/lib/all.sh\n{trouble}\napt_unpack \"$(host_arch)\" \"$0\" {package}"
        );
        finish(Command::new("bash").args(["-c", &script]).arg(&root))
    };
    let interrupted = unpack(LOSE_LIBC, "jq").exits(125);
    // These are apt's words.
    if interrupted.stderr.contains("E: Failed to fetch") {
        skip("Debian's mirror cannot be reached");
    }
    assert_mentions(&interrupted.stderr, "failed: unpacking");
    assert!(!root.join(".packages/libc6").exists());

    // The next request need not be the one that was cut short.
    unpack("", "busybox").exits(0);
    for file in [".packages/libc6", "usr/bin/jq", "usr/bin/busybox"] {
        assert!(root.join(file).exists(), "{file}");
    }
}

fn the_example_of_a_new_method_compiles() {
    let copy = scratch("example");
    let script = format!(
        "cp -r Cargo.toml Cargo.lock benchmarks src tests tools {copy}
         scripts/in-tree patch -p1 -d {copy} <examples/template-prefetch.patch
         scripts/cargo check --release -p pageinit-memmap --manifest-path {copy}/Cargo.toml"
    );
    // Cargo would take the copy's crates for the real ones if they shared a directory.
    let output = path::absolute("build/tests/example-cargo").unwrap();
    let mut command = Command::new("sh");
    command
        .args(["-ec", &script])
        .env("CARGO_TARGET_DIR", output);
    let end = finish(&mut command).exits(0);
    assert_mentions(&end.stderr, &format!("{copy}/tools/memmap)"));
    assert!(!end.stderr.contains("warning"), "{}", end.stderr);
}
