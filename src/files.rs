// SPDX-License-Identifier: GPL-2.0

//! What the debugfs files show, and where their requests go.

use crate::{
    info,
    requests::Writer,
    state::{File, State},
    sys::debugfs::{Files, Output},
};
use kernel::{prelude::*, uaccess::UserSliceReader};

impl Files for State {
    type File = File;
    type Writer = Writer;

    fn is_writable(file: File) -> bool {
        !matches!(
            file,
            File::Info | File::Summary | File::Footprint | File::Error
        )
    }

    fn records(&self, file: File) -> usize {
        match file {
            File::Results => self.bench.samples.len(),
            File::Pin => self.pinner.samples.len(),
            File::Binds => self.hook.binds().records(),
            _ => 1,
        }
    }

    fn show(&self, file: File, record: usize, out: &Output<'_>) -> Result {
        match file {
            File::Info => info::show(self, out),
            File::Namespace => self.namespace.show(out),
            File::Run => self.bench.show_progress(out),
            File::Results => self.bench.samples.show(record, out),
            File::Summary => self.bench.show_summary(out)?,
            File::Footprint => self.namespace.show_footprint(out),
            File::Pin => self.pinner.samples.show(record, out),
            File::Hook => self.hook.show(out),
            File::Binds => self.hook.binds().show(record, out),
            File::Lazy => self.hook.lazy().show(out),
            File::Error => {
                if let Some((file, refusal)) = &*self.error.lock() {
                    writeln!(out, "{file}: {refusal}");
                }
            }
        }
        Ok(())
    }

    fn write(&self, file: File, writer: &mut Writer, piece: UserSliceReader) -> Result {
        (writer.write(self, file, piece)).map_err(|refusal| self.report(file, refusal))
    }

    fn finish(&self, file: File, writer: Writer) {
        if let Err(refusal) = writer.finish(self) {
            self.report(file, refusal);
        }
    }
}
