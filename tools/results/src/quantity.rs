// SPDX-License-Identifier: GPL-2.0

//! Numbers as people read them.

use crate::statistics::Summary;
use crate::Unit;

/// A multiple of a unit in which a set of figures reads well.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// How many of the unit make one of this.
    pub factor: f64,
    suffix: &'static str,
    /// The name on a chart's axis.
    pub axis: &'static str,
}

impl Scale {
    /// The largest scale in which no figure but zero falls below one; seconds begin at ten.
    pub fn of(unit: Unit, figures: impl IntoIterator<Item = f64>) -> Self {
        let least = figures.into_iter().filter(|&f| f > 0.0).reduce(f64::min);
        let last = if unit == Unit::Ns { 1e10 } else { 1e9 };
        let step = [1e3, 1e6, last]
            .iter()
            .filter(|&&f| least >= Some(f))
            .count();
        Self::at(unit, step)
    }

    /// The unit times a power of a thousand, up to the largest that has a name.
    fn at(unit: Unit, step: usize) -> Self {
        let names: &[_] = match unit {
            Unit::Ns => &[
                (" ns", "nanoseconds"),
                (" µs", "microseconds"),
                (" ms", "milliseconds"),
                (" s", "seconds"),
            ],
            Unit::Instructions => &[
                ("", "instructions"),
                (" k", "thousands of instructions"),
                (" M", "millions of instructions"),
                (" G", "billions of instructions"),
                (" T", "trillions of instructions"),
            ],
        };
        let step = step.min(names.len() - 1);
        let (suffix, axis) = names[step];
        let factor = 1e3f64.powi(step as i32);
        Self {
            factor,
            suffix,
            axis,
        }
    }

    /// A figure in a scale of its own, to three digits.
    pub fn rounded(unit: Unit, figure: f64) -> String {
        // What would round to 1000 takes the next scale.
        let step = ((figure / 0.9995).log10() / 3.0).clamp(0.0, 4.0) as usize;
        let scale = Self::at(unit, step);
        let figure = figure / scale.factor;
        let decimals = usize::from(figure < 9.995) + usize::from(figure < 99.95);
        format!("{figure:.decimals$}{}", scale.suffix)
    }

    /// A figure with its suffix.
    pub fn show(self, figure: f64) -> String {
        format!("{:.2}{}", figure / self.factor, self.suffix)
    }
}

/// `top / bottom`, where that is a number.
pub fn quotient(top: f64, bottom: f64) -> Option<f64> {
    Some(top / bottom).filter(|quotient| quotient.is_finite())
}

/// Two decimals, or as many as show three digits of a small figure.
pub fn decimal(figure: f64) -> String {
    let zeros = if figure > 0.0 {
        -figure.log10().floor()
    } else {
        0.0
    };
    format!("{figure:.*}", 2 + zeros.clamp(0.0, 6.0) as usize)
}

/// A figure to three significant digits, such as `0.0452`, `47.7` or `2210`.
pub fn significant(figure: f64) -> String {
    let rounded: f64 = format!("{figure:.2e}").parse().unwrap_or(figure);
    let decimals = if rounded > 0.0 {
        (2.0 - rounded.log10().floor()).clamp(0.0, 8.0)
    } else {
        0.0
    };
    format!("{rounded:.*}", decimals as usize)
}

/// `top / bottom` as a factor; empty where there is none.
pub fn ratio(top: f64, bottom: f64) -> String {
    quotient(top, bottom).map_or_else(String::new, |ratio| format!("{ratio:.2}x"))
}

/// `part` as a percentage of `whole`; empty where there is none.
pub fn share(part: f64, whole: f64) -> String {
    quotient(100.0 * part, whole).map_or_else(String::new, |share| format!("{share:.1}%"))
}

/// The farther end of the interval, as a percentage of the median. A star marks a mere range.
pub fn spread(summary: &Summary) -> String {
    match share(summary.reach(), summary.median) {
        share if share.is_empty() || summary.n == 1 => String::new(),
        share if summary.is_confident() => format!("±{share}"),
        share => format!("±{share}*"),
    }
}

/// Explains the star of [`spread`].
pub const RANGE_NOTE: &str =
    "* The whole range: a 95% interval of the median needs at least 6 samples.";

const PREFIXES: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];

/// A size as the options take it, such as `16G`; rounded only where that would be unreadable.
pub fn size(count: u64) -> String {
    let step = count.trailing_zeros() as usize / 10;
    match count {
        0 => "0".to_owned(),
        _ if count >> (10 * step) < 10_000 => format!("{}{}", count >> (10 * step), PREFIXES[step]),
        _ => bytes(count as f64),
    }
}

/// An amount of memory, such as `32.06 MiB`.
pub fn bytes(count: f64) -> String {
    bytes_as(count, |figure| format!("{figure:.2}"))
}

/// The same to three digits.
pub fn rounded_bytes(count: f64) -> String {
    bytes_as(count, significant)
}

fn bytes_as(count: f64, show: fn(f64) -> String) -> String {
    match (count.log2() / 10.0).clamp(0.0, 6.0) as usize {
        0 => format!("{count:.0} B"),
        step => format!(
            "{} {}iB",
            show(count / 1024f64.powi(step as i32)),
            PREFIXES[step]
        ),
    }
}

/// A count with its noun, such as `1 boot` or `4,194,304 pages`.
pub fn counted(count: u64, noun: &str) -> String {
    let digits = count.to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", groups.collect::<Vec<_>>().join(","))
}

/// The distinct items that are not empty, in order, with `separator` between them.
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let distinct: indexmap::IndexSet<&str> = items.iter().map(AsRef::as_ref).collect();
    let kept: Vec<&str> = distinct
        .into_iter()
        .filter(|item| !item.is_empty())
        .collect();
    kept.join(separator)
}

/// `text` if `wanted`, else nothing: an optional cell or phrase.
pub fn when(wanted: bool, text: impl ToString) -> String {
    if wanted {
        text.to_string()
    } else {
        String::new()
    }
}

/// The first few names, and how many more there are.
pub fn some_of(mut names: impl Iterator<Item = String>) -> String {
    let first = listed(names.by_ref().take(4), "; ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
