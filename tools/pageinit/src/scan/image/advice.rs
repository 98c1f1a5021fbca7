// SPDX-License-Identifier: GPL-2.0

//! Which setting the figures speak for.

use pageinit_results::Clock;
use serde::Serialize;

use super::{Figures, Outcome, Row};
use crate::scan::mib;
use crate::scan::setting::Setting;

/// Overcommit must save this many MiB, and slow a warm run by no more than this many percent.
const OVERCOMMIT: Terms = Terms {
    saves: 4.0,
    slows: 10.0,
};
/// The same for a cap, against overcommit without one.
const CAP: Terms = Terms {
    saves: 1.0,
    slows: 2.0,
};

struct Terms {
    saves: f64,
    slows: f64,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    /// The module's parameters, or none if it is not worth it.
    parameters: Option<String>,
    pub sentence: String,
}

/// One setting against another.
struct Trade {
    /// In MiB of the guest's RAM.
    saves: f64,
    /// In percent of a warm run. Emulated time follows the host's load, so there it is not judged.
    slows: Option<f64>,
}

impl Trade {
    fn new(from: &Figures, to: &Figures, clock: &Clock) -> Self {
        let slows = 100.0 * (to.warm as f64 / from.warm as f64 - 1.0);
        Self {
            saves: mib(from.guest_ram_bytes as i64 - to.guest_ram_bytes as i64),
            slows: (*clock != Clock::Tcg).then_some(slows),
        }
    }

    fn meets(&self, terms: &Terms) -> bool {
        self.saves >= terms.saves && self.slows.is_none_or(|slows| slows <= terms.slows)
    }

    fn describe(&self) -> String {
        let verb = if self.saves < 0.0 { "costs" } else { "saves" };
        let ram = format!("{verb} {:.1} MiB of each guest's RAM", self.saves.abs());
        match self.slows {
            Some(-0.05..0.05) => format!("{ram}, and a warm run takes no longer"),
            Some(slows @ 0.0..) => format!("{ram}, and a warm run takes {slows:.1}% more"),
            Some(slows) => format!("{ram}, and a warm run takes {:.1}% less", -slows),
            None => format!("{ram}; for its cost in time, use --accel icount or kvm"),
        }
    }
}

impl Advice {
    /// The rows are in the order of [`Setting::all`]. Without overcommit's there is no advice.
    pub(super) fn of(rows: &[Row], clock: &Clock) -> Option<Self> {
        let [kernel, overcommit, caps @ ..] = rows else {
            return None;
        };
        let uncapped = overcommit.figures()?;
        let alone = match &kernel.outcome {
            Outcome::Measured(figures) => Some(figures),
            Outcome::DoesNotFit(_) | Outcome::CommandFailed { .. } => None,
            Outcome::Error(_) => return None,
        };
        let is_worth_it =
            |ours| alone.is_none_or(|it| Trade::new(it, ours, clock).meets(&OVERCOMMIT));

        let mut candidates = vec![(overcommit.setting, uncapped)];
        for cap in caps {
            let Some(capped) = cap.figures() else {
                continue;
            };
            let trade = Trade::new(uncapped, capped, clock);
            // Where time is not judged, refaults stand in for it.
            if trade.meets(&CAP) && (trade.slows.is_some() || capped.refaults == Some(0)) {
                candidates.push((cap.setting, capped));
            }
        }
        candidates.retain(|(_, figures)| is_worth_it(figures));
        let best = candidates.iter().min_by_key(|it| it.1.guest_ram_bytes);

        let Some(&(setting, figures)) = best else {
            let trade = Trade::new(alone?, uncapped, clock).describe();
            return Some(Self {
                parameters: None,
                sentence: format!("Use the kernel alone: overcommit {trade}."),
            });
        };
        let why = match alone {
            Some(alone) => format!("it {}", Trade::new(alone, figures, clock).describe()),
            None => "the kernel alone cannot run this command in this guest".to_owned(),
        };
        let parameters = match setting {
            Setting::Capped(_) => format!("hook=overcommit {setting}"),
            _ => "hook=overcommit".to_owned(),
        };
        Some(Self {
            sentence: format!("Use {parameters}: {why}."),
            parameters: Some(parameters),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::MIB;

    fn measured(ram: u64, warm: u64, refaults: u64) -> Outcome {
        Outcome::Measured(Figures {
            guest_ram_bytes: ram * MIB,
            warm,
            refaults: Some(refaults),
            ..Figures::default()
        })
    }

    /// The outcomes are those of the kernel, overcommit, 16M and 4M, as far as they go.
    fn advice<const N: usize>(clock: Clock, outcomes: [Outcome; N]) -> String {
        let settings = Setting::all(&[16 * MIB, 4 * MIB]).into_iter();
        let rows = Vec::from_iter(
            settings
                .zip(outcomes)
                .map(|(it, outcome)| Row::new(it, outcome)),
        );
        Advice::of(&rows, &clock).map_or(String::new(), |it| it.sentence)
    }

    #[test]
    fn overcommit_must_save_ram_and_cost_little() {
        let against_kernel = |ours| advice(Clock::Icount, [measured(100, 1000, 0), ours]);
        assert_eq!(
            against_kernel(measured(67, 1060, 0)),
            "Use hook=overcommit: it saves 33.0 MiB of each guest's RAM, and a warm run takes \
             6.0% more."
        );
        assert!(against_kernel(measured(67, 1200, 0)).starts_with("Use the kernel alone"));
        assert!(against_kernel(measured(101, 1000, 0)).contains("alone: overcommit costs 1.0 MiB"));
        assert_eq!(against_kernel(Outcome::Error(String::new())), "");
    }

    #[test]
    fn the_lowest_cap_that_does_not_thrash_is_chosen() {
        let with_caps = |clock, high, low| {
            advice(
                clock,
                [measured(200, 1000, 0), measured(100, 1000, 0), high, low],
            )
        };
        let fits = || measured(90, 1010, 0);
        assert!(with_caps(Clock::Icount, fits(), measured(80, 3000, 9)).contains("max_ram=16M:"));
        assert!(with_caps(Clock::Icount, fits(), measured(80, 1010, 9)).contains("max_ram=4M:"));
        let unreached = || measured(100, 1000, 0);
        assert!(with_caps(Clock::Icount, unreached(), unreached()).contains("overcommit:"));
        let emulated = with_caps(Clock::Tcg, measured(90, 5000, 0), measured(80, 900, 9));
        assert!(emulated.contains("max_ram=16M:") && !emulated.contains('%'));
    }

    #[test]
    fn overcommit_wins_where_the_kernel_alone_does_not_fit() {
        let outcomes = [Outcome::DoesNotFit(String::new()), measured(100, 1000, 0)];
        assert!(advice(Clock::Kvm, outcomes).starts_with("Use hook=overcommit: the kernel alone"));
    }
}
