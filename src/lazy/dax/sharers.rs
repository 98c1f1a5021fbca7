// SPDX-License-Identifier: GPL-2.0

//! The files of pages that several entries point to. Such a folio has only a count of them.

#![forbid(unsafe_code)]

use crate::{
    base::AtomicWord,
    fill::Pfn,
    sys::{
        context::MaySleep,
        mm::{
            dax_file::Link,
            layout::{PFNS_IN_PAGE, SUBSECTION_PAGES},
        },
    },
};
use core::ops::Range;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Mutex,
};

const SHARDS: usize = 16;

/// A file may have pages of the frame that starts at a PFN.
pub(super) type Note = (Pfn, Link);

/// Each note is in its tree twice, so that it can be found by either half.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    ByFrame(Note),
    ByFile(usize, Note),
}

type Tree = RBTree<Key, ()>;

fn first_from(tree: &mut Tree, key: Key) -> Option<Key> {
    Some(*tree.cursor_lower_bound(&key)?.current().0)
}

fn remove(tree: &mut Tree, note: Note) {
    tree.remove(&Key::ByFrame(note));
    tree.remove(&Key::ByFile(note.1.file, note));
}

/// All notes. Reclaim takes the locks, so nothing is allocated under them.
#[pin_data]
pub(super) struct Sharers {
    /// Whether there has ever been one.
    is_used: AtomicWord,
    #[pin]
    shards: [Mutex<Tree>; SHARDS],
}

impl Sharers {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            is_used: AtomicWord::new(),
            shards <- pin_init::pin_init_array_from_fn(|_| new_mutex!(Tree::new())),
        })
    }

    fn shard(&self, pfn: Pfn) -> &Mutex<Tree> {
        &self.shards[(pfn / SUBSECTION_PAGES) as usize % SHARDS]
    }

    /// Notes that a file has the page of `pfn`, if `is_true` says so under the lock that
    /// [`Sharers::forget`] takes. Without memory for the note, that page's frame only stays.
    pub(super) fn add(
        &self,
        _: MaySleep<'_>,
        pfn: Pfn,
        link: Link,
        is_true: impl FnOnce() -> bool,
    ) {
        let note = (pfn.align_down(PFNS_IN_PAGE), link);
        if self.shard(pfn).lock().get(&Key::ByFrame(note)).is_some() {
            return;
        }
        let reserve = || RBTreeNodeReservation::new(GFP_KERNEL);
        let (Ok(by_frame), Ok(by_file)) = (reserve(), reserve()) else {
            return;
        };
        let _ = self.is_used.cmpxchg(0, 1);
        let mut tree = self.shard(pfn).lock();
        if is_true() {
            tree.insert(by_frame.into_node(Key::ByFrame(note), ()));
            tree.insert(by_file.into_node(Key::ByFile(link.file, note), ()));
        }
    }

    /// The next note after `last` for the frames of `pfns`, which lie in one subsection.
    pub(super) fn after(&self, last: Option<Note>, pfns: &Range<Pfn>) -> Option<Note> {
        let from = match last {
            Some((pfn, link)) => (pfn, link.successor()),
            None => (pfns.start, Link::default()),
        };
        match first_from(&mut self.shard(pfns.start).lock(), Key::ByFrame(from))? {
            Key::ByFrame(note) if note.0 < pfns.end => Some(note),
            _ => None,
        }
    }

    /// Removes a note, if `is_stale` says so under the lock that [`Sharers::add`] takes.
    pub(super) fn remove(&self, note: Note, is_stale: impl FnOnce() -> bool) {
        let mut tree = self.shard(note.0).lock();
        if is_stale() {
            remove(&mut tree, note);
        }
    }

    /// Removes the notes of `file`.
    pub(super) fn forget(&self, file: usize) {
        if self.is_used.cmpxchg(0, 0).is_ok() {
            return;
        }
        for shard in &self.shards {
            let mut tree = shard.lock();
            let first = Key::ByFile(file, Note::default());
            while let Some(Key::ByFile(its_file, note)) = first_from(&mut tree, first) {
                if its_file != file {
                    break;
                }
                remove(&mut tree, note);
            }
        }
    }

    /// Removes the notes for `pfns`.
    pub(super) fn forget_within(&self, pfns: &Range<Pfn>) {
        for shard in &self.shards {
            let mut tree = shard.lock();
            let first = Key::ByFrame((pfns.start, Link::default()));
            while let Some(Key::ByFrame(note)) = first_from(&mut tree, first) {
                if note.0 >= pfns.end {
                    break;
                }
                remove(&mut tree, note);
            }
        }
    }

    pub(super) fn forget_all(&self) {
        for shard in &self.shards {
            *shard.lock() = Tree::new();
        }
    }
}
