// SPDX-License-Identifier: GPL-2.0

//! What has to come after all other tests in a guest.

use std::io::Write;
use std::thread;
use std::time::Duration;

use pageinit_tests::suite;

use crate::fixtures::debugfs::{self, read, try_request, REQUESTS};
use crate::fixtures::module;
use crate::fixtures::system::{self, LOCKDOWN};

suite![kmemleak_finds_nothing, lockdown_is_respected];

fn kmemleak_finds_nothing() {
    const KMEMLEAK: &str = "/sys/kernel/debug/kmemleak";
    system::need(KMEMLEAK, "the kernel has no kmemleak");
    module::unload();
    // It reports only objects that are five seconds old, and unchanged between two scans.
    thread::sleep(Duration::from_secs(6));
    (0..2).for_each(|_| system::write(KMEMLEAK, "scan"));
    assert_eq!(system::read(KMEMLEAK), "");
}

fn lockdown_is_respected() {
    system::mount_pseudo("securityfs", "/sys/kernel/security", "lockdown");
    system::need(LOCKDOWN, "the kernel has no lockdown");
    let opened_before = REQUESTS.map(|(file, _)| debugfs::open(file).unwrap());
    system::write(LOCKDOWN, "integrity");

    for ((name, text), mut file) in REQUESTS.into_iter().zip(opened_before) {
        assert_eq!(try_request(name, text), Err(libc::EPERM), "{name}");
        let errno = file
            .write(text.as_bytes())
            .err()
            .and_then(|error| error.raw_os_error());
        assert_eq!(
            errno,
            Some(libc::EPERM),
            "{name}, opened before the lockdown"
        );
    }
    assert_eq!(read("footprint"), "none");
}
