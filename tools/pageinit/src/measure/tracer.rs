// SPDX-License-Identifier: GPL-2.0

//! Times `memmap_init_zone_device()` with the kernel's `function_graph` tracer, and no module.

use pageinit_memmap::request::Replacement;
use pageinit_memmap::Method;
use pageinit_results::Row;

use super::init_timer::{saw_nothing, InitTimer};
use super::rows::row;
use crate::failure::Result;
use crate::system::nvdimm::Device;
use crate::system::page_size;
use crate::system::tracing::{duration, Instance};

pub struct Tracer(Instance);

impl Tracer {
    pub fn new() -> Result<Self> {
        let instance = Instance::new("init")?;
        // The filter comes first, or every function would be traced.
        instance.set("set_ftrace_filter", "memmap_init_zone_device")?;
        instance.set("current_tracer", "function_graph")?;
        Ok(Self(instance))
    }
}

impl InitTimer for Tracer {
    fn arm(&mut self, _: Replacement) -> Result<()> {
        self.0.clear()
    }

    fn collect(&mut self, device: &Device) -> Result<Row> {
        let ns = total_duration(&self.0.trace()?).ok_or_else(|| saw_nothing(device))?;
        let whole = device.geometry.size / page_size();
        Ok(Row {
            ran: Method::Kernel.to_string(),
            threads: 1,
            pages: device.pfns().map_or(whole, |pfns| pfns.end - pfns.start),
            samples: vec![ns],
            ..row(&device.geometry, None)
        })
    }
}

/// The nanoseconds of all the calls in a trace, if there are any.
fn total_duration(trace: &str) -> Option<f64> {
    trace.lines().filter_map(duration).reduce(|a, b| a + b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_up_whole_and_interrupted_calls() {
        let header = "# tracer: function_graph\n# CPU  DURATION   FUNCTION CALLS\n";
        let calls = " 0) * 24000.12 us |  memmap_init_zone_device();\n\
             1)               |  memmap_init_zone_device() {\n\
             1)   7.500 us    |  } /* memmap_init_zone_device */\n";
        assert_eq!(
            total_duration(&[header, calls].concat()),
            Some(24_007_620.0)
        );
        assert_eq!(total_duration(header), None);
    }
}
