// SPDX-License-Identifier: GPL-2.0

//! The choice that `auto` makes from given costs.

use pageinit_memmap::{
    race::{Course, Race},
    Choice, Plan,
};

const PLANS: [Plan; 3] = [Plan::Slow, Plan::Template, Plan::TemplateNt];

fn winner(bytes: u64, mut cost: impl FnMut(Choice) -> Option<u64>) -> Option<Choice> {
    let course = Course {
        bytes,
        room: u64::MAX,
        unit: 64,
        threads: 6,
        tries: 5,
        caches: &|_| 0,
    };
    let mut trial = |choice, _| Ok::<_, ()>(cost(choice));
    let winner = Race::new(course, &mut trial).run(PLANS.into_iter());
    winner.unwrap().map(|winner| winner.choice)
}

#[test]
fn the_median_decides_and_not_one_lucky_try() {
    let mut lucky = true;
    let cost = |choice: Choice| match choice.plan {
        Plan::Slow if std::mem::take(&mut lucky) => Some(70),
        Plan::Template => Some(90),
        _ => Some(100),
    };
    assert_eq!(winner(4096, cost), Some(Plan::Template.on(1)));
}

#[test]
fn what_fails_once_cannot_win() {
    let mut tries = 0;
    let cost = |choice: Choice| match choice.plan {
        Plan::TemplateNt => {
            tries += 1;
            (tries != 3).then_some(95)
        }
        Plan::Template => Some(100),
        _ => Some(300),
    };
    assert_eq!(winner(4096, cost), Some(Plan::Template.on(1)));
    assert_eq!(winner(4096, |_| None), None);
}

#[test]
fn threads_need_a_large_range_and_a_real_gain() {
    let scaling = |choice: Choice| Some(6000 / u64::from(choice.threads));
    assert_eq!(winner(1 << 30, scaling), Some(Plan::TemplateNt.on(6)));
    assert_eq!(winner(1 << 20, scaling), Some(Plan::TemplateNt.on(1)));
    let saturated = |choice: Choice| Some(6000 - u64::from(choice.threads));
    assert_eq!(winner(1 << 30, saturated), Some(Plan::TemplateNt.on(1)));
}

#[test]
fn every_thread_of_a_trial_gets_a_whole_compound_page() {
    let (unit, bytes) = (16 << 20, 16 << 30);
    let course = Course {
        bytes,
        room: bytes,
        unit,
        threads: 32,
        tries: 3,
        caches: &|_| 0,
    };
    let mut trial = |choice: Choice, length: u64| {
        Ok::<_, ()>(Some(6000 / (length / unit).min(choice.threads.into())))
    };
    let winner = Race::new(course, &mut trial).run([Plan::TemplateNt].into_iter());
    assert_eq!(winner.unwrap().unwrap().choice.threads, 32);
}
