// SPDX-License-Identifier: GPL-2.0

//! A test is a function. It fails by panicking, and skips by calling [`skip`].

use std::cell::RefCell;
use std::panic;
use std::time::Duration;

/// A named test.
#[derive(Clone, Copy)]
pub struct Test {
    /// The path of the function, from its crate's root.
    pub path: &'static str,
    /// The test itself.
    pub body: fn(),
}

/// Defines `TESTS`, the listed functions of this module in order.
#[macro_export]
macro_rules! suite {
    ($($test:ident),+ $(,)?) => {
        /// This suite's tests, in the order in which they run.
        pub const TESTS: &[$crate::case::Test] = &[$($crate::case::Test {
            path: concat!(module_path!(), "::", stringify!($test)),
            body: $test,
        }),+];
    };
}

impl Test {
    /// The name in reports and filters: `suite::test`.
    pub fn name(&self) -> &'static str {
        self.path
            .split_once("suites::")
            .map_or(self.path, |(_, name)| name)
    }

    /// The first half of the name.
    pub fn suite(&self) -> &'static str {
        self.name().split("::").next().unwrap_or_default()
    }
}

/// Whether `name` contains one of the `filters`. No filter selects everything.
pub fn selected(name: &str, filters: &[String]) -> bool {
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}

/// The time that one guest test may take. It is there to end hangs, so it is far above the usual.
pub fn test_deadline(debug: bool, full: bool) -> Duration {
    let factor = if debug { 4 } else { 1 } * if full { 6 } else { 1 };
    Duration::from_secs(300) * factor
}

/// How a test ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Every check held.
    Pass,
    /// It could not run here, for this reason.
    Skip(String),
    /// A check failed, with these details.
    Fail(String),
}

struct Skipped(String);

/// Ends the running test as skipped.
pub fn skip(reason: &str) -> ! {
    panic::resume_unwind(Box::new(Skipped(reason.to_owned())))
}

thread_local! {
    /// Inside [`attempt`], the messages of this thread's panics.
    static PANICS: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Makes panics inside [`attempt`] part of its outcome, instead of printing them.
pub fn capture_panics() {
    panic::set_hook(Box::new(|info| {
        PANICS.with_borrow_mut(|panics| match panics {
            Some(text) => text.push_str(&format!("{info}\n")),
            None => eprintln!("{info}"),
        });
    }));
}

/// Runs `body`, and says how it ended.
pub fn attempt(body: fn()) -> Outcome {
    PANICS.set(Some(String::new()));
    let result = panic::catch_unwind(body);
    let details = PANICS.take().unwrap_or_default();
    match result.map_err(|payload| payload.downcast::<Skipped>()) {
        Ok(()) => Outcome::Pass,
        Err(Ok(skipped)) => Outcome::Skip(skipped.0),
        Err(Err(_)) => Outcome::Fail(details),
    }
}

/// Asserts that `text` contains `part`, in any case.
#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    let found = text.to_lowercase().contains(&part.to_lowercase());
    assert!(found, "no {part:?} in:\n{text}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_endings_are_told_apart() {
        assert_eq!(attempt(|| ()), Outcome::Pass);
        assert_eq!(attempt(|| skip("why")), Outcome::Skip("why".into()));
        assert!(matches!(attempt(|| panic!("no")), Outcome::Fail(_)));
    }
}
