// SPDX-License-Identifier: GPL-2.0

//! What reclaim takes for idle and for old, and the requests that steer it.

use pageinit_memmap::setting::{parse_lazy, LazyAction, Setting};
use pageinit_memmap::span::Shape;
use pageinit_memmap::states::idle::Significant;
use pageinit_memmap::Recipe;

type Page = [u64; 8];

#[test]
fn every_significant_bit_counts_and_no_other() {
    let (mut head, tail) = ([u64::MAX; 8], [u64::MAX; 8]);
    (head[0], head[2]) = (!4, 0);
    let bits = Significant { head, tail };
    for order in [0, 4, 9] {
        let fresh = |pfn: u64| -> Page {
            let index = if order == 0 {
                0
            } else {
                (pfn % (1 << order)).min(4)
            };
            [index << 20, 7, 0, 0, 0, 0, u64::MAX, 0]
        };
        let recipe = Recipe::learn_from(fresh, 1 << 40, 512, Shape::whole(order));
        for (position, word, bit) in
            (0..64).flat_map(|at| (0..8).flat_map(move |word| [(at, word, 4), (at, word, 1 << 63)]))
        {
            let flipped = |at: u64, index: usize| {
                fresh(1024 + at)[index]
                    ^ if (at, index) == (position, word) {
                        bit
                    } else {
                        0
                    }
            };
            let is_stale = position % (1 << order) == 0 && head[word] & bit == 0;
            assert_eq!(
                bits.follow(&recipe, order, 1024..1088, flipped),
                is_stale,
                "order {order}, page {position}, word {word}"
            );
        }
    }
}

#[test]
fn settings_read_back_or_name_their_fault() {
    let read = |text: &str| {
        Setting::parse(text.as_bytes())
            .map(|it| it.to_string())
            .map_err(|it| it.to_string())
    };
    assert_eq!(
        read("ADOPT=on driver=xe,amdgpu\r\nmax_ram=16MiB device=0000:03:00.0 overcommit=y method=lazy").unwrap(),
        "method=lazy overcommit=yes max_ram=16777216 device=0000:03:00.0 driver=xe,amdgpu adopt=yes"
    );
    assert_eq!(
        read("observe device=pfn0.0\n").unwrap(),
        "observe device=pfn0.0"
    );
    for (text, cause) in [
        ("method=lazy max_ram=1M", "need overcommit"),
        ("method=lazy adopt=yes", "need overcommit"),
        ("method=auto driver=xe", "options of lazy"),
        ("method=lazy device=a,", "empty item"),
        ("method=lazy device=/dev/dax0.0", "no path"),
        ("observe threads=2", "use device"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{text}");
    }
    let (action, devices) = parse_lazy(b"reclaim device=a,b\n").unwrap();
    assert!(action == LazyAction::Reclaim && devices.select("b") && !devices.select("ab"));
}
