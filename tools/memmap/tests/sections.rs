// SPDX-License-Identifier: GPL-2.0

//! Ranges on kernels whose sections do not fill a huge page of the vmemmap.

use pageinit_memmap::sections::Sections;

const MIB: u64 = 1 << 20;

fn x86(pfn_to_page: u64) -> Sections {
    Sections {
        size: 128 * MIB,
        vmemmap: 32768 * pfn_to_page,
        vmemmap_page: 2 * MIB,
        page: 4096,
    }
}

#[test]
fn an_island_fills_its_huge_pages() {
    let islands = [56, 64, 80, 96, 128].map(|pfn_to_page| x86(pfn_to_page).exclusive() / MIB);
    assert_eq!(islands, [1024, 128, 512, 256, 128]);
    let base_pages = Sections {
        vmemmap_page: 4096,
        ..x86(80)
    };
    assert_eq!(base_pages.exclusive(), 128 * MIB);
}

#[test]
fn whole_and_partial_sections_mix_only_at_64_bytes() {
    for (start, end, mixed) in [
        (0, 256, false),
        (18, 26, false),
        (2, 254, false),
        (0, 130, true),
        (2, 256, true),
        (2, 258, true),
    ] {
        let bytes = start * MIB..end * MIB;
        assert!(x86(64).check(&bytes).is_ok());
        for pfn_to_page in [56, 80, 96] {
            let refusal = x86(pfn_to_page).check(&bytes).err();
            assert_eq!(refusal.is_some(), mixed, "{start}M to {end}M");
            assert!(refusal.is_none_or(|it| it.to_string().ends_with("multiples of 128M")));
        }
    }
}

#[test]
fn a_range_starts_with_a_page_of_vmemmap() {
    let arm64 = |size: u64, page: u64| Sections {
        size,
        vmemmap: size / page * 64,
        vmemmap_page: page,
        page,
    };
    let kernels = [
        x86(56),
        x86(64),
        x86(80),
        arm64(128 * MIB, 16 << 10),
        arm64(512 * MIB, 64 << 10),
    ];
    assert_eq!(kernels.map(|it| it.grain() / MIB), [2, 2, 2, 4, 64]);
    assert!(kernels[3].check(&(20 * MIB..26 * MIB)).is_ok());
    assert!(kernels[3].check(&(18 * MIB..26 * MIB)).is_err());
}
