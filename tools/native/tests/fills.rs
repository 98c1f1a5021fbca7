// SPDX-License-Identifier: GPL-2.0

//! Seeded properties of the module's fills, for `struct page`s of 56 to 96 bytes.

use pageinit_memmap::{
    round::{Before, Cache, Controls, Round},
    runtime::RawPage,
    span::Shape,
    verify, write, Filler, Identity, Mode, Named, Plan, Recipe, Runtime, Span, Store,
};
use pageinit_native::{model, runtime::User};
use proptest::{
    prelude::*,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

const UNTOUCHED: u64 = 0xa5a5_a5a5_a5a5_a5a5;
const GUARD: usize = 256;

#[derive(Clone, Debug)]
struct Case {
    identity: Identity,
    shape: Shape,
    pfn: u64,
    pages: usize,
    /// Words by which the `struct page`s are off a cache line.
    skew: usize,
    threads: u32,
}

fn cases() -> impl Strategy<Value = Case> {
    let modes = proptest::sample::select(Mode::ALL);
    let order = prop_oneof![4 => 3..10u32, 1 => Just(15)];
    let length = prop_oneof![6 => 1..40usize, 3 => 40..3000usize, 1 => 30_000..90_000usize];
    (
        modes,
        order,
        0..3u32,
        0..1u64 << 24,
        length,
        0..8usize,
        1..4u32,
        0..1024u64,
    )
        .prop_map(
            |(mode, order, sharing, start, length, skew, threads, node)| {
                let shape = match (mode, sharing) {
                    (Mode::Hugetlb, _) => Shape::tails(order),
                    (Mode::Devdax, 0) => Shape::shared(order, 128.min(1 << order)),
                    (Mode::Devdax, 1) if order > 7 => Shape {
                        depth: 64,
                        ..Shape::shared(order, 128)
                    },
                    (Mode::Devdax, _) => Shape::whole(order),
                    _ => Shape::whole(0),
                };
                let units = if shape.order == 0 {
                    length + 1
                } else {
                    (length >> shape.order) + length % 3 + 1
                };
                Case {
                    identity: Identity {
                        node,
                        ..model::identity(mode)
                    },
                    shape,
                    pfn: start << shape.order,
                    pages: units << shape.order,
                    // Half of the cases are aligned, which has the fastest path.
                    skew: skew.saturating_sub(3) * 2 % 7,
                    threads,
                }
            },
        )
}

/// `struct page`s between guards, always at the same address.
struct Memory {
    words: Vec<u64>,
    start: usize,
    case: Case,
}

impl Memory {
    fn new(case: &Case, words_each: usize) -> Self {
        let words = vec![UNTOUCHED; case.pages * words_each + 2 * GUARD + 16];
        let start = GUARD + words.as_ptr().align_offset(64) + case.skew;
        Self {
            words,
            start,
            case: case.clone(),
        }
    }

    fn span<P: RawPage>(&mut self) -> Span<'_, P> {
        // SAFETY: A `struct page` is an array of words.
        let (_, pages, _) = unsafe { self.words[self.start..].align_to_mut::<P>() };
        Span::over(
            &mut pages[..self.case.pages],
            self.case.pfn,
            self.case.shape,
        )
        .unwrap()
    }

    /// Everything, guards included, after `plan` has run over untouched memory.
    fn after<H: Runtime>(&mut self, runtime: &H, plan: Plan, threads: u32) -> Vec<u64> {
        self.words.fill(UNTOUCHED);
        let identity = self.case.identity;
        write::initialize(runtime, &mut self.span(), &identity, plan.on(threads)).unwrap();
        self.words.clone()
    }

    /// Whether a fill should write the word at `index`, worked out afresh.
    fn is_due(&self, index: usize, words_each: usize) -> bool {
        let Some(page) = index
            .checked_sub(self.start)
            .map(|word| (word / words_each) as u64)
        else {
            return false;
        };
        let shape = self.case.shape;
        let depth = if page < shape.unit() {
            shape.first_depth
        } else {
            shape.depth
        };
        page < self.case.pages as u64 && (shape.first..depth).contains(&(page % shape.unit()))
    }
}

fn check<H: Runtime>(runtime: &H, case: &Case, flip: u64) -> Result<(), TestCaseError> {
    let each = H::RawPage::WORDS;
    let mut memory = Memory::new(case, each);
    let slow = memory.after(runtime, Plan::Slow, 1);
    let reference = Recipe::learn(&memory.span::<H::RawPage>());
    let due: Vec<bool> = (0..slow.len())
        .map(|index| memory.is_due(index, each))
        .collect();
    prop_assert!(slow
        .iter()
        .zip(&due)
        .all(|(&word, &due)| (word != UNTOUCHED) == due));
    let written = due.iter().filter(|&&due| due).count() / each;
    prop_assert_eq!(memory.span::<H::RawPage>().struct_pages(), written as u64);

    let streams = Store::ALL.iter().map(|&store| Plan::Stream(store));
    for plan in streams.chain([
        Plan::Slow,
        Plan::Template,
        Plan::TemplateNt,
        Plan::TemplateFlushcache,
    ]) {
        prop_assert!(
            memory.after(runtime, plan, case.threads) == slow,
            "{plan} differs from slow"
        );
    }

    // Verification passes, and then finds any one byte.
    let mut span = memory.span::<H::RawPage>();
    prop_assert_eq!(verify::written(runtime, &span, &reference), Ok(None));
    prop_assert!(!span.corrupt(span.bytes()));
    prop_assert!(span.corrupt(flip % span.bytes()));
    let found = verify::written(runtime, &span, &reference)
        .unwrap()
        .unwrap();
    let word = memory
        .words
        .iter()
        .zip(&slow)
        .position(|(a, b)| a != b)
        .unwrap();
    let byte = (memory.words[word] ^ slow[word]).trailing_zeros() / 8;
    let word = word - memory.start;
    prop_assert_eq!(
        (found.pfn, found.offset),
        (
            case.pfn + (word / each) as u64,
            (word % each) as u32 * 8 + byte
        )
    );

    // Poison differs in every word, links no tail to a head, and strays no more than a fill does.
    let controls = Controls {
        before: Some(Before::Poison),
        cache: Some(if flip % 2 == 0 {
            Cache::Cold
        } else {
            Cache::Warm
        }),
        store: Store::widest(runtime, 0),
        reader: false,
        corrupt: None,
    };
    let mut round = Round {
        runtime,
        span: memory.span(),
        identity: case.identity,
        reference: Some(&reference),
        controls,
    };
    round.prepare().unwrap();
    let only_due = |words: &[u64], wanted: &dyn Fn(u64) -> u64| {
        (words.iter().zip(&slow).zip(&due))
            .all(|((&now, &was), &due)| now == if due { wanted(was) } else { was })
    };
    for (index, ((&now, &was), &due)) in memory.words.iter().zip(&slow).zip(&due).enumerate() {
        let wanted = match index.wrapping_sub(memory.start) % each {
            _ if !due => was,
            0 => was ^ H::POISON_FLAG,
            _ => !was & !1,
        };
        prop_assert_eq!(now, wanted);
    }

    for byte in [0, 0x5a] {
        for filler in Filler::all().filter(|filler| filler.can_write(byte, runtime)) {
            let filled = memory.after(runtime, Plan::Floor(filler, byte), case.threads);
            prop_assert!(
                only_due(&filled, &|_| u64::from_ne_bytes([byte; 8]) >> 16),
                "{filler} wrote other bytes"
            );
        }
    }
    Ok(())
}

fn holds_for<H: Runtime>(runtime: H) {
    let config = Config {
        cases: 96,
        failure_persistence: None,
        ..Config::default()
    };
    let seed = [H::RawPage::WORDS as u8; 32];
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &seed));
    runner
        .run(&(cases(), any::<u64>()), |(case, flip)| {
            check(&runtime, &case, flip)
        })
        .unwrap();
}

macro_rules! sizes {
    ($($name:ident: $words:literal, $mask:literal;)+) => {$(
        #[test]
        fn $name() {
            holds_for(User::<$words, $mask>::new(true));
        }
    )+};
}

sizes! {
    descriptors_of_56_bytes: 7, false;
    descriptors_of_64_bytes_whose_tails_hold_a_mask: 8, true;
    descriptors_of_64_bytes_whose_tails_hold_the_head: 8, false;
    descriptors_of_72_bytes: 9, false;
    descriptors_of_80_bytes: 10, false;
    descriptors_of_88_bytes: 11, false;
    descriptors_of_96_bytes: 12, false;
}

/// A kernel with `page->virtual` has a word that follows the PFN and is no pointer
/// into the `struct page`s. No layout that `slow` knows has one.
#[test]
fn a_recipe_follows_any_word_that_steps_with_the_pfn() {
    let (runtime, identity) = (<User>::new(true), model::identity(Mode::Fsdax));
    for order in [0, 4] {
        let wanted: Vec<[u64; 8]> = (64..320)
            .map(|pfn| [1, 2, 3, 4, 5, 6, pfn << 12, !pfn])
            .collect();
        let mut seed = wanted.clone();
        let recipe = Recipe::learn(&Span::over(&mut seed, 64, Shape::whole(order)).unwrap());
        let streams = Store::ALL.iter().map(|&store| Plan::Stream(store));
        for plan in streams.chain([Plan::Template, Plan::TemplateNt]) {
            let mut words = vec![0u64; 257 * 8];
            let aligned = words.as_ptr().align_offset(64);
            // SAFETY: A `struct page` is an array of words.
            let pages = &mut unsafe { words[aligned..].align_to_mut::<[u64; 8]>() }.1[..256];
            let mut span = Span::over(pages, 64, Shape::whole(order)).unwrap();
            write::write(&runtime, &mut span, &identity, &recipe, plan.on(1)).unwrap();
            assert_eq!(pages, &wanted[..], "{plan} at order {order}");
        }
    }
}

#[test]
fn a_span_is_whole_aligned_units() {
    let mut pages = vec![[0u64; 8]; 1024];
    assert!(Span::over(&mut pages, 512, Shape::whole(9)).is_some());
    assert!(Span::over(&mut pages, 256, Shape::whole(9)).is_none());
    assert!(Span::over(&mut pages[..768], 512, Shape::whole(9)).is_none());
    assert!(Span::over(&mut pages[..0], 512, Shape::tails(9)).is_none());
    assert!(Span::over(&mut pages, 512, Shape::whole(1)).is_none());
}
