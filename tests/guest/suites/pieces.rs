// SPDX-License-Identifier: GPL-2.0

//! Requests that arrive in several `write()`s, as a shell sends them.

use std::io::Write;
use std::os::unix::fs::FileExt;

use pageinit_tests::case::assert_mentions;
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::bench::map;
use crate::fixtures::debugfs::{self, read, record, records};
use crate::fixtures::memory::pattern;
use crate::fixtures::nvdimm::Region;
use crate::fixtures::system::sh;

suite![
    are_carried_out_as_a_whole,
    are_refused_as_a_whole,
    nothing_is_overwritten_before_its_size_is_known,
];

/// Writes all pieces to one open file, and returns whether each was accepted.
fn send(file: &str, pieces: &[&str]) -> Vec<bool> {
    let mut file = debugfs::open(file).unwrap();
    let accepted = pieces.iter().map(|it| file.write(it.as_bytes()).is_ok());
    accepted.collect()
}

fn are_carried_out_as_a_whole() {
    assert_eq!(
        send(
            "namespace",
            &["size=4M\n", "mode=devdax\n", "\n", "align=2M"]
        ),
        [true; 4]
    );
    record("namespace").assert(&format!("mode=devdax size={0} align={1}", 4 * MIB, 2 * MIB));
    assert_eq!(
        send("run", &["method=slow\n", "rounds=1", "2\n"]),
        [true; 3]
    );
    let samples = records("results");
    assert_eq!(samples.len(), 12);
    samples.iter().for_each(|it| it.assert("method=slow"));
    assert_eq!(send("hook", &["method=slow\n", "verify=yes\n"]), [true; 2]);
    assert_eq!(read("hook"), "method=slow verify=yes");

    // With no white space between them, these are two requests.
    assert_eq!(
        send(
            "namespace",
            &["mode=private size=2M", "align=2M mode=devdax"]
        ),
        [true; 2]
    );
    record("namespace").assert(&format!("mode=devdax size={}", 16 * GIB));
}

fn are_refused_as_a_whole() {
    let before = (map("size=2M"), debugfs::state());
    for (file, pieces) in [
        ("namespace", ["size=4M\n", "mode=nonsense\n"]),
        ("namespace", ["size = 4M\n", "mode=private\n"]),
        ("run", ["rounds=1\n", "method=nonsense\n"]),
        ("hook", ["method=slow\n", "verify=perhaps\n"]),
        ("hook", ["verify=yes\n", "method=slow\n"]),
    ] {
        assert!(!send(file, &pieces)[1], "{pieces:?}");
        assert_eq!(
            (record("namespace"), debugfs::state()),
            before,
            "{pieces:?}"
        );
    }
    assert_mentions(&read("error"), "one write()");
}

fn nothing_is_overwritten_before_its_size_is_known() {
    let region = Region::large_nvdimm(16 * GIB);
    let device = region.create("-m raw");
    let data = pattern(MIB);
    device.open().write_all_at(&data, 200 * MIB).unwrap();
    let survives = |pieces: &[&str], check: &dyn Fn()| {
        sh("sync");
        device.unbind();
        send("namespace", pieces);
        check();
        debugfs::request("namespace", "none");
        device.bind();
        let mut found = vec![0; data.len()];
        device.open().read_exact_at(&mut found, 200 * MIB).unwrap();
        found == data
    };
    let first = format!("map=dev base={} overwrite=yes\n", region.base());
    let has_size =
        |size: u64| move || record("namespace").assert(&format!("size={size} linear=yes"));
    let is_unmapped = || assert_eq!(read("namespace"), "none");
    assert!(survives(&[&first, "size=128M\n"], &has_size(128 * MIB)));
    assert!(survives(&[&first, "size = 128M\n"], &is_unmapped));
    assert!(survives(&["size=128Q\n", &first], &is_unmapped));
    assert!(!survives(&[&first], &has_size(16 * GIB)));
}
