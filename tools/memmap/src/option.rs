// SPDX-License-Identifier: GPL-2.0

//! Sizes on a command line, which allows a little more than the module's files do.

use alloc::{format, string::String, string::ToString};

use crate::text;

/// Reads bytes as [`text::size`] does, and also `16 GiB` and `1.5G`.
pub fn size(value: &str) -> Result<u64, String> {
    let value = match value.trim().split_once(' ') {
        Some((digits, unit)) if unit.starts_with(char::is_alphabetic) => format!("{digits}{unit}"),
        _ => value.trim().to_string(),
    };
    let whole_number = |value: &str| text::size("size", value).map_err(|it| it.to_string());
    let Some((whole, rest)) = value
        .split_once('.')
        .filter(|_| !value.contains(['x', 'X']))
    else {
        return whole_number(&value);
    };
    let unit = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let fraction = &rest[..rest.len() - unit.len()];
    // Without a unit, 1.000 may well mean a thousand.
    if !unit.starts_with(char::is_alphabetic) {
        return whole_number(&value);
    }
    let digits = whole_number(&format!("{whole}{fraction}"))?;
    let scaled = u128::from(digits) * u128::from(whole_number(&format!("1{unit}"))?);
    let divisor = 10u128.checked_pow(fraction.len() as u32);
    let bytes = divisor.filter(|it| scaled % it == 0).map(|it| scaled / it);
    let bytes = bytes.ok_or_else(|| format!("size '{value}' is not a whole number of bytes"))?;
    u64::try_from(bytes).map_err(|_| format!("size '{value}' overflows 64 bits"))
}
