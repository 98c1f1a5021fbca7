// SPDX-License-Identifier: GPL-2.0

//! `footprint`: the memory that a namespace's vmemmap takes.

use pageinit_results::Row;

use super::namespace_request;
use crate::event::{Event, Sink};
use crate::failure::Result;
use crate::job::Shape;
use crate::system::module::Module;

pub fn run(shapes: &[Shape], sink: &mut dyn Sink) -> Result<()> {
    let module = Module::require()?;
    let _namespace = module.keep_namespace()?;
    sink.stage("namespaces");
    for (done, shape) in (0..).zip(shapes) {
        sink.send(Event::Progress(done, shapes.len() as u64));
        crate::interrupt::check()?;
        if let Some(reason) = module.ask_if_supported("namespace", &namespace_request(shape)?)? {
            sink.skip(shape.row(), reason.trim_start_matches("namespace: "));
            continue;
        }
        let (namespace, footprint) = (module.record("namespace")?, module.record("footprint")?);
        sink.samples(Row {
            align: namespace.number("align")?,
            pages: namespace.number("pages")?,
            descriptors: namespace.number("descriptors")?,
            descriptor_bytes: Some(footprint.number("descriptor_bytes")?),
            table_bytes: Some(footprint.number("table_bytes")?),
            ..shape.row()
        });
        // The next one then has all of the memory, and the range, to itself.
        module.ask("namespace", "none")?;
    }
    Ok(())
}
