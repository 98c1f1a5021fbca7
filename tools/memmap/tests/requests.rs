// SPDX-License-Identifier: GPL-2.0

//! Seeded properties and examples of the module's request parsers.

use pageinit_memmap::{
    pieces::continues_setting,
    request::{parse_clear, NamespaceRequest, PinRequest, RunRequest},
    setting::{parse_lazy, Setting},
    text::{self, Size},
    Cause, Mode, Named, Refusal,
};
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

fn for_all<S: Strategy>(strategy: S, property: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let config = Config {
        cases: 4000,
        failure_persistence: None,
        ..Config::default()
    };
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    TestRunner::new_with_rng(config, rng)
        .run(&strategy, property)
        .unwrap();
}

fn namespace(request: &str) -> Result<Option<NamespaceRequest>, Refusal> {
    NamespaceRequest::parse(request.as_bytes(), 4096)
}

#[test]
fn every_spelling_of_a_namespace_means_the_same() {
    let units = select(&["g", "G", "GB", "gb", "GiB", "GIB"][..]);
    let gaps = select(&[" ", "\t", "  ", "\r\n", "\n"][..]);
    let ends = select(&["", "\n", "\r\n", " \n", "\0"][..]);
    let order = Just(vec![0, 1, 2]).prop_shuffle();
    let spelling = (units, gaps, ends, order, any::<bool>(), 0..3);
    for_all(
        (select(Mode::ALL), 1..65536u64, spelling),
        |(mode, gib, (unit, gap, end, order, upper, radix))| {
            let size = match radix {
                0 => format!("{gib}{unit}"),
                1 => format!("{gib:#x}{unit}"),
                _ => format!("{:#x}", gib << 30),
            };
            let words = [
                format!("mode={mode}"),
                format!("size={size}"),
                "map=mem".into(),
            ];
            let text = order
                .iter()
                .map(|&it| words[it].as_str())
                .collect::<Vec<_>>()
                .join(gap)
                + end;
            let text = if upper { text.to_uppercase() } else { text };
            let geometry = namespace(&text).unwrap().unwrap().geometry;
            prop_assert_eq!((geometry.mode, geometry.size), (mode, gib << 30));
            prop_assert_eq!(
                namespace(&geometry.to_string()).unwrap().unwrap().geometry,
                geometry
            );
            Ok(())
        },
    );
}

#[test]
fn a_displayed_size_reads_back() {
    for_all((any::<u64>(), 0..64u32), |(bytes, shift)| {
        prop_assert_eq!(
            text::size("size", &Size(bytes << shift).to_string()).unwrap(),
            bytes << shift
        );
        Ok(())
    });
}

#[test]
fn any_jumble_is_accepted_soundly_or_refused_in_one_printable_line() {
    let pieces =
        "mode= size= align= map= base= overwrite= layout= method= rounds= threads= verify= \
        corrupt= address= devdax hugetlb dev shared stream auto yes 0 1 2M 1G 0x ffffffffffffffff \
        99999999999999999999 P , . - = é \u{1b} \0 none off clear observe finish reclaim lazy \
        overcommit 5 device= driver= max_ram= adopt= overcommit=";
    let pieces: Vec<_> = pieces.split(' ').chain([" "; 12]).collect();
    for_all(prop::collection::vec(select(pieces), 0..12), |pieces| {
        let text = pieces.concat();
        let bytes = text.as_bytes();
        if let Ok(Some(NamespaceRequest { geometry, base, .. })) = namespace(&text) {
            prop_assert!(geometry.size > 0 && geometry.size % geometry.align == 0);
            prop_assert!(base.unwrap_or(0).checked_add(geometry.size).is_some());
        }
        if let Ok(hook) = Setting::parse(bytes) {
            prop_assert!(Setting::parse(hook.to_string().as_bytes()).unwrap() == hook);
        }
        let refusals = [
            namespace(&text).err(),
            RunRequest::parse(bytes).err(),
            Setting::parse(bytes).err(),
            parse_lazy(bytes).err(),
            PinRequest::parse(bytes, 4096).err(),
            parse_clear(bytes).err(),
        ];
        for message in refusals.iter().flatten().map(Refusal::to_string) {
            prop_assert!(
                !message.is_empty() && message.bytes().all(|byte| (b' '..=b'~').contains(&byte))
            );
        }
        Ok(())
    });
}

#[test]
fn a_refusal_names_its_cause() {
    let long = format!("size=16G{}", " ".repeat(text::MAX_REQUEST));
    for (request, cause, words) in [
        ("", Cause::Invalid, "empty"),
        ("colour=red", Cause::Invalid, "unknown key 'colour'"),
        ("size=0", Cause::Invalid, "zero"),
        ("size=1.5G", Cause::Invalid, "ambiguous"),
        ("size=16 G", Cause::Invalid, "no space"),
        ("size=-1", Cause::Invalid, "unsigned"),
        ("size=16Q", Cause::Invalid, "unknown unit"),
        ("size=3M", Cause::Invalid, "misaligned"),
        ("size=1G size=2G", Cause::Invalid, "twice"),
        ("size=16384P", Cause::Range, "overflows"),
        ("size=65T", Cause::Range, "limit of 64T"),
        (
            "mode=devdax align=1G size=2G base=0x110000000",
            Cause::Invalid,
            "misaligned",
        ),
        (
            "mode=private map=dev base=4G overwrite=yes",
            Cause::Invalid,
            "cannot have map=dev",
        ),
        ("map=dev", Cause::Invalid, "base="),
        ("map=dev base=4G", Cause::Forbidden, "overwrite=yes"),
        ("layout=shared", Cause::Invalid, "devdax"),
        (&long, Cause::TooLong, "longer"),
    ] {
        let refusal = namespace(request).unwrap_err();
        assert_eq!(refusal.cause(), cause, "{request}");
        assert!(refusal.to_string().contains(words), "{request}: {refusal}");
    }
}

#[test]
fn words_and_numbers_stand_for_settings() {
    let shown = |request: &str| Setting::parse(request.as_bytes()).unwrap().to_string();
    for (word, number, setting) in [
        ("off", "0", "off"),
        ("auto", "1", "method=auto"),
        ("observe", "2", "observe"),
        ("stream", "3", "method=stream"),
        ("lazy", "4", "method=lazy"),
        ("overcommit", "5", "method=lazy overcommit=yes"),
    ] {
        for request in [
            word,
            number,
            setting,
            &format!(" {}\r\n", word.to_uppercase()),
        ] {
            assert_eq!(shown(request), setting, "{request}");
        }
    }
    for (request, setting) in [
        (
            "overcommit adopt=yes max_ram=32M",
            "method=lazy overcommit=yes max_ram=33554432 adopt=yes",
        ),
        ("lazy driver=nvme", "method=lazy driver=nvme"),
        (
            "5 device=pfn0.0",
            "method=lazy overcommit=yes device=pfn0.0",
        ),
        ("2 device=pfn0.0", "observe device=pfn0.0"),
        ("lazy overcommit=yes", "method=lazy overcommit=yes"),
        ("overcommit=yes method=lazy", "method=lazy overcommit=yes"),
        ("stream threads=2", "method=stream threads=2"),
    ] {
        assert_eq!(shown(request), setting, "{request}");
    }
}

#[test]
fn a_bad_word_is_refused_with_its_cause() {
    for (request, words) in [
        ("6", "lazy, overcommit or a number from 0 to 5"),
        ("6 device=a", "'6' is no setting"),
        ("-1", "'-1' is no setting"),
        ("lazzy", "'lazzy' is no setting"),
        ("overcommit=yes", "add method=NAME"),
        ("method = lazy", "no space around"),
        ("0 device=a", "off takes nothing"),
        ("lazy auto", "'auto' is not key=value"),
        ("4 method=stream", "method=stream contradicts lazy"),
        ("overcommit overcommit=no", "contradicts overcommit"),
        ("lazy max_ram=32M", "need overcommit"),
        ("auto driver=nvme", "options of lazy"),
    ] {
        let refusal = Setting::parse(request.as_bytes()).err().expect(request);
        assert_eq!(refusal.cause(), Cause::Invalid, "{request}");
        assert!(refusal.to_string().contains(words), "{request}: {refusal}");
    }
}

#[test]
fn a_word_begins_a_request_and_keys_go_on_with_it() {
    for (earlier, piece, expected) in [
        ("overcommit\n", "adopt=yes\n", true),
        ("4\n", "overcommit=yes\n", true),
        ("method=lazy\n", "overcommit=yes\n", true),
        ("stream threads=1", "2", true),
        ("method=lazy\n", "overcommit\n", false),
        ("lazy\n", "method=stream\n", false),
        ("lazy driver=nvme\n", "1\n", false),
        ("5", "0", false),
        ("0\n", "verify=yes\n", false),
    ] {
        let found = continues_setting(earlier.as_bytes(), piece.as_bytes());
        assert_eq!(found, expected, "{earlier:?}, {piece:?}");
    }
}

#[test]
fn alignment_follows_the_page_size() {
    let align = |request: &str| {
        NamespaceRequest::parse(request.as_bytes(), 65536)
            .ok()
            .flatten()
            .map(|it| it.geometry.align)
    };
    assert_eq!(align("mode=devdax"), Some(65536));
    assert_eq!(align("mode=devdax align=4K"), None);
}

#[test]
fn requests_display_as_they_were_read() {
    let text = "mode=devdax size=1073741824 align=2097152 map=dev layout=kernel base=4294967296 \
        overwrite=yes guard=no";
    assert_eq!(namespace(text).unwrap().unwrap().to_string(), text);
    let text = "rounds=3 method=slow,stream threads=1,2 store=general before=zero cache=cold \
        reader=yes force=yes corrupt=8";
    let run = RunRequest::parse(text.as_bytes()).unwrap();
    assert_eq!(run.to_string(), text);
}
