// SPDX-License-Identifier: GPL-2.0

//! The frames of all caches, in the order of their age on each node.
//!
//! The lists run through the frames' own `struct page`s. A new frame waits in a batch of its CPU,
//! which takes no lock, so any context can add one.

use super::marks::Marks;
use crate::{
    base::AtomicWord,
    fill::Pfn,
    sys::{
        constants::INDEX,
        context::MaySleep,
        mm::{
            frames::Reference,
            layout::{page_to_pfn, pfn_to_page, RawPage, OFFSETS},
            oom::Memcg,
            walkers::Walkers,
        },
        per_cpu::{defaults, PerCpu},
        query, shim,
    },
};
use core::ptr::{null_mut, NonNull};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex, MutexGuard},
};

/// A CPU's batch joins the lists once it has this many frames.
const BATCH: u64 = 32;
/// So a CPU has at most this many that others do not count, those of its next fault included.
pub(crate) const MOST_UNLISTED: u64 = BATCH + 9;

/// Where a frame waits for reclaim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    /// It is new, or has been asked for again.
    Recent,
    /// Its pages were mapped when reclaim last looked, or could not be written back.
    Mapped,
    /// It could not go then, because it was pinned or had changed.
    Stuck,
}

/// The lists of a node: those of [`Queue`], and the later stages of reclaim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct List(usize);

impl List {
    /// Its entry has been frozen.
    pub(super) const FROZEN: Self = Self(3);
    /// No entry and no TLB has it any more. The list has its reference.
    pub(super) const UNUSED: Self = Self(4);
    /// It is a page table that has been unlinked. The list has its reference.
    const TABLES: Self = Self(5);
    /// It is in a batch.
    const NONE: Self = Self(6);
}

impl From<Queue> for List {
    fn from(queue: Queue) -> Self {
        Self(queue as usize)
    }
}

/// The words `lru` of a frame's `struct page`.
#[repr(C)]
struct Links {
    newer: *mut RawPage,
    older: *mut RawPage,
}

// The word `index` has its list, whether it is charged, its node, and the first PFN that it describes.
const LIST_MASK: u64 = 0x7;
const CHARGED: u64 = 0x8;
const NODE_SHIFT: u32 = 4;
const NODE_MASK: u64 = 0xffff;
const PFN_SHIFT: u32 = 20;

/// A frame that has been added.
///
/// # Invariants
///
/// It is in a batch or on a list. Only the holder of [`Lists`] has one, and changes those words.
#[derive(Clone, Copy)]
pub(super) struct Listed(NonNull<RawPage>);

impl Listed {
    /// # Safety
    ///
    /// The invariants hold while the result is used.
    #[inline]
    pub(super) unsafe fn of(frame: Pfn) -> Self {
        // SAFETY: No `struct page` lies at 0.
        Self(unsafe { NonNull::new_unchecked(pfn_to_page(frame)) })
    }

    fn links(self) -> *mut Links {
        self.0.as_ptr().wrapping_byte_add(OFFSETS.lru).cast()
    }

    fn place(self) -> u64 {
        // SAFETY: By the invariants.
        unsafe { *self.0.as_ptr().byte_add(INDEX as usize).cast() }
    }

    fn set_place(self, place: u64) {
        // SAFETY: By the invariants.
        unsafe { *self.0.as_ptr().byte_add(INDEX as usize).cast() = place };
    }

    fn newer(self) -> Option<Self> {
        // SAFETY: By the invariants, which hold for its neighbours too.
        NonNull::new(unsafe { (*self.links()).newer }).map(Self)
    }

    fn frame(self) -> Pfn {
        page_to_pfn(self.0.as_ptr() as usize)
    }

    fn first_described(self) -> Pfn {
        Pfn::new(self.place() >> PFN_SHIFT)
    }

    fn node(self) -> usize {
        (self.place() >> NODE_SHIFT & NODE_MASK) as usize
    }

    pub(super) fn list(self) -> List {
        List((self.place() & LIST_MASK) as usize)
    }

    pub(super) fn is_charged(self) -> bool {
        self.place() & CHARGED != 0
    }
}

/// Notes in a frame or a page table that it is for `pfn`.
///
/// # Safety
///
/// The page is the caller's, and is on no list.
pub(super) unsafe fn label(page: Pfn, pfn: Pfn) {
    let page = pfn_to_page(page);
    // SAFETY: The word belongs to the page's owner.
    unsafe {
        let node = shim::pageinit_page_to_nid(page.cast()) as u64;
        let place = pfn.number() << PFN_SHIFT | node << NODE_SHIFT | List::NONE.0 as u64;
        *page.byte_add(INDEX as usize).cast() = place;
    }
}

/// What [`label`] has noted, if the page of RAM is one of ours. For any other it is just a number.
pub(crate) fn label_of(page: Pfn) -> Option<Pfn> {
    if query::pageinit_plain_page_count(page.raw()) == 0 {
        return None;
    }
    // SAFETY: The page is online, so it has a `struct page`.
    let place =
        unsafe { (pfn_to_page(page).byte_add(INDEX as usize).cast::<u64>()).read_volatile() };
    Some(Pfn::new(place >> PFN_SHIFT))
}

#[derive(Clone, Copy, Default)]
struct Ends {
    oldest: Option<Listed>,
    newest: Option<Listed>,
    len: u64,
}

#[derive(Default)]
struct NodeLists {
    lists: [Ends; List::NONE.0],
    /// What the node's `NR_KERNEL_MISC_RECLAIMABLE` has from us.
    reclaimable: u64,
}

// SAFETY: The frames belong to no particular task.
unsafe impl Send for NodeLists {}

/// The frames that one CPU has added, the newest first.
#[derive(Default)]
struct Batch {
    newest: AtomicWord,
    len: AtomicWord,
}

/// Whether an [`Lru`] has been made since the load.
static EXISTS: AtomicWord = AtomicWord::new();

/// All of them.
///
/// # Invariants
///
/// There is only one. A frame is freed only by the holder of `nodes`, or after that has removed it.
#[pin_data]
pub(crate) struct Lru {
    batches: PerCpu<Batch>,
    /// The frames on the queues, and the page tables of caches.
    pages: AtomicWord,
    /// Whether any frame has been freed since [`Lru::take_freed`].
    has_freed: AtomicWord,
    /// The frames on each node's queues, when the lock was last let go.
    on_nodes: KVVec<AtomicWord>,
    #[pin]
    nodes: Mutex<KVVec<NodeLists>>,
}

impl Lru {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let nodes = query::pageinit_nr_node_ids() as usize;
        let (batches, on_nodes, lists) = (PerCpu::new()?, defaults(nodes)?, defaults(nodes)?);
        let (pages, has_freed) = Default::default();
        let lru =
            pin_init!(Self { batches, pages, has_freed, on_nodes, nodes <- new_mutex!(lists) });
        let lru = Arc::pin_init(lru, GFP_KERNEL)?;
        EXISTS.cmpxchg(0, 1).map_err(|_| EBUSY)?;
        Ok(lru)
    }

    /// Adds the frame for `pfn`, in any context.
    ///
    /// # Safety
    ///
    /// The frame came from the page allocator and is on no list. The caller holds its section.
    #[inline]
    pub(super) unsafe fn add(&self, frame: Pfn, pfn: Pfn) {
        let batch = self.batches.here();
        let page = pfn_to_page(frame);
        // SAFETY: Until it is in the batch, its words are the caller's.
        unsafe {
            label(frame, pfn);
            Marks::of(page).reset();
            let links = page.byte_add(OFFSETS.lru).cast::<Links>();
            let mut newest = batch.newest.load();
            loop {
                (*links).older = newest as *mut RawPage;
                match batch.newest.cmpxchg(newest, page as u64) {
                    Ok(_) => break,
                    Err(found) => newest = found,
                }
            }
        }
        batch.len.fetch_add(1);
    }

    /// Counts page tables that a cache has gained or lost.
    pub(super) fn count_tables(&self, tables: i64) {
        self.pages.fetch_add(tables as u64);
    }

    /// The frames and page tables of all caches, but for the batches of other CPUs.
    #[inline]
    pub(crate) fn pages(&self) -> u64 {
        self.pages
            .load()
            .wrapping_add(self.batches.here().len.load())
    }

    /// How many nodes there can be.
    pub(crate) fn nodes(&self) -> usize {
        self.on_nodes.len()
    }

    /// Whether any frame has been freed since the last call.
    pub(crate) fn take_freed(&self) -> bool {
        self.has_freed.take() != 0
    }

    /// About how many frames `node` has.
    pub(crate) fn frames_on(&self, node: usize) -> u64 {
        let batched = self.batches.iter().map(|batch| batch.len.load());
        batched.fold(self.on_nodes[node].load(), u64::wrapping_add)
    }

    /// Moves this CPU's batch to the lists, if it is full and they are not locked.
    #[inline]
    pub(crate) fn drain_if_full(&self, _: MaySleep<'_>) {
        let batch = self.batches.here();
        if batch.len.load() < BATCH {
            return;
        }
        if let Some(nodes) = self.nodes.try_lock() {
            Lists::new(self, nodes).drain(batch);
        }
    }

    /// Takes the lock, without draining the batches, and lets it go again.
    pub(crate) fn wait_for_holder(&self, _: MaySleep<'_>) {
        drop(self.nodes.lock());
    }

    /// Takes the lock. Its holder must not allocate, nor wait for anybody who might.
    pub(crate) fn lock(&self, _: MaySleep<'_>) -> Lists<'_> {
        let mut lists = Lists::new(self, self.nodes.lock());
        lists.drain_all();
        lists
    }

    /// Frees the page tables that have been unlinked, and returns whether there were any. Direct
    /// reclaim must not call it.
    pub(crate) fn free_tables(&self, context: MaySleep<'_>, walkers: &Walkers) -> bool {
        let mut had_any = false;
        for node in 0..self.nodes() {
            let tables = core::mem::take(self.lock(context).ends(node, List::TABLES));
            if tables.len > 0 {
                walkers.wait(context);
                // SAFETY: They are on no list any more, and nobody knows them.
                unsafe { free_all(tables) };
                had_any = true;
            }
        }
        had_any
    }
}

/// # Safety
///
/// The list has the last reference to each of its pages, and no TLB knows any.
unsafe fn free_all(ends: Ends) {
    let mut next = ends.oldest;
    while let Some(page) = next {
        next = page.newer();
        // SAFETY: As the caller promises.
        drop(unsafe { Reference::from_pfn(page.frame()) });
    }
}

/// A cgroup that has been charged for frames.
pub(crate) struct Debtor {
    pub(crate) memcg: Memcg,
    /// Its number.
    pub(crate) cgroup: u64,
    /// One of the pages that it pins.
    pub(crate) pfn: Pfn,
}

/// The lists, while they are locked. That is the lock of all reclaim.
pub(crate) struct Lists<'a> {
    lru: &'a Lru,
    nodes: MutexGuard<'a, KVVec<NodeLists>>,
    /// Whether every TLB has been flushed since a frame was last frozen.
    pub(super) is_flushed: bool,
}

impl<'a> Lists<'a> {
    fn new(lru: &'a Lru, nodes: MutexGuard<'a, KVVec<NodeLists>>) -> Self {
        Self {
            lru,
            nodes,
            is_flushed: false,
        }
    }

    fn ends(&mut self, node: usize, list: List) -> &mut Ends {
        &mut self.nodes[node].lists[list.0]
    }

    /// Appends a frame that is on no list.
    fn push(&mut self, frame: Listed, list: List) {
        frame.set_place(frame.place() & !LIST_MASK | list.0 as u64);
        let ends = self.ends(frame.node(), list);
        let older = ends.newest.replace(frame);
        // SAFETY: By the invariants of `Listed`.
        unsafe {
            (*frame.links()).newer = null_mut();
            (*frame.links()).older = older.map_or(null_mut(), |it| it.0.as_ptr());
            match older {
                Some(older) => (*older.links()).newer = frame.0.as_ptr(),
                None => ends.oldest = Some(frame),
            }
        }
        ends.len += 1;
    }

    fn unlink(&mut self, frame: Listed) {
        if frame.list() == List::NONE {
            self.drain_all();
        }
        let ends = self.ends(frame.node(), frame.list());
        // SAFETY: By the invariants of `Listed`.
        unsafe {
            let Links { newer, older } = frame.links().read();
            let (next, previous) = (
                NonNull::new(newer).map(Listed),
                NonNull::new(older).map(Listed),
            );
            match next {
                Some(next) => (*next.links()).older = older,
                None => ends.newest = previous,
            }
            match previous {
                Some(previous) => (*previous.links()).newer = newer,
                None => ends.oldest = next,
            }
        }
        ends.len -= 1;
    }

    fn drain(&mut self, batch: &Batch) {
        let mut older = batch.newest.take() as *mut RawPage;
        let mut oldest = null_mut();
        let mut len = 0;
        while let Some(frame) = NonNull::new(older).map(Listed) {
            // SAFETY: The frames of the batch are ours now.
            unsafe {
                older = (*frame.links()).older;
                (*frame.links()).newer = oldest;
            }
            oldest = frame.0.as_ptr();
            len += 1;
        }
        let mut next = NonNull::new(oldest).map(Listed);
        while let Some(frame) = next {
            next = frame.newer();
            self.push(frame, Queue::Recent.into());
        }
        self.lru.pages.fetch_add(len);
        batch.len.fetch_add(len.wrapping_neg());
    }

    fn drain_all(&mut self) {
        let lru = self.lru;
        for batch in lru.batches.iter().filter(|it| it.newest.load() != 0) {
            self.drain(batch);
        }
    }

    /// Makes `frame` the newest of `list`.
    ///
    /// # Safety
    ///
    /// What `list` says of its frames is true of this one.
    pub(super) unsafe fn put(&mut self, frame: Listed, list: List) {
        self.unlink(frame);
        self.push(frame, list);
    }

    /// Forgets `frame`, which is the kernel's from now on.
    pub(super) fn remove(&mut self, frame: Listed) {
        self.unlink(frame);
        self.lru.pages.fetch_add(u64::MAX);
    }

    /// Takes a page table that has been unlinked, for [`Lru::free_tables`].
    ///
    /// # Safety
    ///
    /// The caller gives up the last reference to it.
    pub(super) unsafe fn add_table(&mut self, table: Pfn) {
        // SAFETY: It is ours, and is put on a list at once.
        unsafe {
            label(table, Pfn::new(0));
            self.push(Listed::of(table), List::TABLES);
        }
        self.lru.count_tables(-1);
    }

    /// Frees the frames that are unused.
    pub(crate) fn free_unused(&mut self) {
        self.lru.has_freed.store(1);
        for node in 0..self.nodes() {
            let unused = core::mem::take(self.ends(node, List::UNUSED));
            self.lru.pages.fetch_add(unused.len.wrapping_neg());
            // SAFETY: That is what the list says of them.
            unsafe { free_all(unused) };
        }
    }

    /// How many nodes there can be.
    pub(crate) fn nodes(&self) -> usize {
        self.nodes.len()
    }

    /// How many frames a queue has on `node`.
    pub(crate) fn len(&self, node: usize, queue: Queue) -> u64 {
        self.nodes[node].lists[queue as usize].len
    }

    /// The same for all nodes.
    pub(crate) fn total(&self, queue: Queue) -> u64 {
        (0..self.nodes()).map(|node| self.len(node, queue)).sum()
    }

    fn oldest_of(&self, node: usize, list: List) -> Option<Pfn> {
        let frame = self.nodes[node].lists[list.0].oldest?;
        Some(frame.first_described())
    }

    /// The first PFN that the oldest frame of a queue describes.
    pub(crate) fn oldest(&self, node: usize, queue: Queue) -> Option<Pfn> {
        self.oldest_of(node, queue.into())
    }

    /// Makes that frame the newest that is stuck.
    pub(crate) fn pass_over(&mut self, node: usize, queue: Queue) {
        if let Some(frame) = self.ends(node, queue.into()).oldest {
            self.unlink(frame);
            self.push(frame, Queue::Stuck.into());
        }
    }

    /// The first PFN that a frozen frame describes.
    pub(crate) fn any_frozen(&self) -> Option<Pfn> {
        (0..self.nodes()).find_map(|node| self.oldest_of(node, List::FROZEN))
    }

    /// How many page tables wait for [`Lru::free_tables`].
    pub(crate) fn tables(&self) -> u64 {
        self.nodes
            .iter()
            .map(|it| it.lists[List::TABLES.0].len)
            .sum()
    }

    /// Charges each stuck frame, once, to the last cgroup whose DAX fault asked for it. Returns one of
    /// those cgroups that is over its limit.
    pub(crate) fn charge_stuck(&mut self) -> Option<Debtor> {
        let oldest = self
            .nodes
            .iter()
            .map(|node| node.lists[Queue::Stuck as usize].oldest);
        let frames =
            oldest.flat_map(|oldest| core::iter::successors(oldest, |frame| frame.newer()));
        let is_over_limit = |debtor: &Debtor| debtor.memcg.is_over_limit();
        // Finding a cgroup takes a search, and several may have pinned in turn.
        let mut known: [(u64, Option<Debtor>); 8] = Default::default();
        let mut over_limit = None;
        for frame in frames {
            query::pageinit_cond_resched();
            // SAFETY: It is a frame of a cache, and we hold the lock.
            let cgroup = unsafe { Marks::of(frame.0.as_ptr()) }.cgroup();
            if cgroup == 0 {
                continue;
            }
            let place = known.iter().position(|it| it.0 == cgroup || it.0 == 0);
            let (known_cgroup, debtor) = &mut known[place.unwrap_or(cgroup as usize % known.len())];
            if *known_cgroup != cgroup {
                over_limit = over_limit.or(debtor.take().filter(is_over_limit));
                let pfn = frame.first_described();
                *debtor = Memcg::find(cgroup).map(|memcg| Debtor { memcg, cgroup, pfn });
                *known_cgroup = cgroup;
            }
            if let (Some(debtor), false) = (debtor, frame.is_charged()) {
                frame.set_place(frame.place() | CHARGED);
                // SAFETY: The frame is ours, and was not charged.
                unsafe { debtor.memcg.charge(frame.frame()) };
            }
        }
        over_limit.or(known.into_iter().filter_map(|it| it.1).find(is_over_limit))
    }
}

impl Drop for Lists<'_> {
    fn drop(&mut self) {
        for node in 0..self.nodes() {
            let reclaimable = self.len(node, Queue::Recent) + self.len(node, Queue::Mapped);
            let before = core::mem::replace(&mut self.nodes[node].reclaimable, reclaimable);
            if reclaimable != before {
                query::pageinit_count_reclaimable(
                    node as u32,
                    reclaimable as isize - before as isize,
                );
            }
            self.lru.on_nodes[node].store(reclaimable + self.len(node, Queue::Stuck));
        }
    }
}
