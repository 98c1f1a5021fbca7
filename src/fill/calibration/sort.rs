// SPDX-License-Identifier: GPL-2.0

//! Sorting. The library's can end in a panic that objtool does not know, and then warns of.

#![forbid(unsafe_code)]

/// A Shell sort, which needs no stack.
pub fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut gap = items.len();
    while gap > 1 {
        gap = (gap * 5 / 11).max(1);
        for mut index in gap..items.len() {
            while index >= gap && key(&items[index]) < key(&items[index - gap]) {
                items.swap(index, index - gap);
                index -= gap;
            }
        }
    }
}
