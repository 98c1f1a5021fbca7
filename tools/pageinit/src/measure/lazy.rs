// SPDX-License-Identifier: GPL-2.0

//! The work that a lazy bind leaves for later.

use crate::failure::Result;
use crate::system::module::Module;

/// Writes every `struct page` that is still unwritten, and waits.
pub fn finish(module: &Module) -> Result<()> {
    module.ask("lazy", "finish")
}

/// Makes a first touch in each unfinished range, and returns the mean nanoseconds of one.
///
/// A range that this finishes leaves the file, and takes its figure with it.
pub fn touch(module: &Module) -> Result<Option<f64>> {
    let before = module.records("lazy")?;
    module.ask("lazy", "touch")?;
    let (mut faults, mut ns) = (0, 0);
    for after in module.records("lazy")? {
        if let Some(before) = before.iter().find(|it| it.get("pfn") == after.get("pfn")) {
            faults += after
                .number("faults")?
                .saturating_sub(before.number("faults")?);
            ns += after
                .number("fault_ns")?
                .saturating_sub(before.number("fault_ns")?);
        }
    }
    Ok((faults > 0).then(|| (ns / faults) as f64))
}
