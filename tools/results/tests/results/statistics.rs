// SPDX-License-Identifier: GPL-2.0

//! The statistics against SciPy's.

use pageinit_results::statistics::Sample;
use serde::Deserialize;

#[derive(Deserialize)]
struct Vectors {
    tests: Vec<Vector>,
    /// For the samples 0, 1, ... n - 1: n, and the lower end of the interval.
    lowest_ranks: Vec<(u32, f64)>,
}

#[derive(Debug, Deserialize)]
struct Vector {
    a: Vec<f64>,
    b: Vec<f64>,
    u: f64,
    p: f64,
    median: f64,
    interval: Option<(f64, f64)>,
}

fn vectors() -> Vectors {
    serde_json::from_str(include_str!("../data/scipy.json")).unwrap()
}

fn counting(range: std::ops::Range<u32>) -> Sample {
    Sample::new(range.map(f64::from).collect()).unwrap()
}

#[test]
fn tests_and_summaries_equal_scipys() {
    let vectors = vectors().tests;
    assert!(vectors.len() > 100);
    for vector in vectors {
        let [a, b] = [&vector.a, &vector.b].map(|set| Sample::new(set.clone()).unwrap());
        assert_eq!(a.mann_whitney(&b).u, vector.u, "{vector:?}");
        for test in [a.mann_whitney(&b), b.mann_whitney(&a)] {
            assert!(
                (test.p / vector.p - 1.0).abs() < 1e-8,
                "{test:?} {vector:?}"
            );
        }
        let summary = a.summary();
        let interval = summary
            .is_confident()
            .then_some((summary.low, summary.high));
        assert_eq!((summary.median, interval), (vector.median, vector.interval));
    }
}

#[test]
fn intervals_take_scipys_ranks() {
    for (n, low) in vectors().lowest_ranks {
        let summary = counting(0..n).summary();
        assert_eq!(
            (summary.low, summary.high),
            (low, f64::from(n - 1) - low),
            "{n}"
        );
    }
}

#[test]
fn knows_how_many_samples_can_show_a_difference() {
    for (n, m, enough) in [
        (3, 3, false),
        (3, 4, false),
        (4, 4, true),
        (3, 5, true),
        (1, 99, false),
    ] {
        assert_eq!(
            counting(0..n).mann_whitney(&counting(n..n + m)).enough,
            enough,
            "{n}+{m}"
        );
    }
}

#[test]
fn equal_constants_do_not_differ() {
    for n in [1, 5, 20, 1000] {
        let constant = Sample::new(vec![7.0; n]).unwrap();
        assert_eq!(constant.mann_whitney(&constant).p, 1.0);
    }
}
