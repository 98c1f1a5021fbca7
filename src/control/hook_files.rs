// SPDX-License-Identifier: GPL-2.0

//! What the hook's files show, and where their requests go.

#![forbid(unsafe_code)]

use super::{
    info::{self, MoreInfo},
    numbers,
    parameters::Switch,
    writer::{LastError, Writer},
};
use crate::{
    hook::Hook,
    report::output::Output,
    request::{
        parse_clear, pieces,
        preset::Preset,
        setting::{parse_lazy, Setting},
    },
    sys::{
        context::MaySleep,
        fs::{sysfs::WholeRequests, Files},
    },
    text::{
        named,
        refusal::{refusal, Cause, Refusal},
        Named,
    },
};
use kernel::{prelude::*, sync::Arc, uaccess::UserSliceReader};

named! {
    /// The files.
    pub(crate) enum File {
        Info = "info",
        Hook = "hook",
        Binds = "binds",
        Lazy = "lazy",
        Error = "error",
    }
}

/// The state behind them.
pub(crate) struct HookFiles {
    /// The hook.
    pub(crate) hook: Hook,
    error: Arc<LastError>,
    more: Option<Arc<dyn MoreInfo>>,
}

impl HookFiles {
    /// With the hook off.
    pub(crate) fn new(
        hook: Hook,
        error: Arc<LastError>,
        more: Option<Arc<dyn MoreInfo>>,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { hook, error, more }, GFP_KERNEL)?)
    }

    /// Carries out a write to the `hook` parameter.
    fn set_by_parameter(&self, context: MaySleep<'_>, word: &str) -> Result<(), Refusal> {
        let Some(preset) = Preset::from_word(word) else {
            return Err(refusal!(
                Invalid,
                "hook={word:.24} is not {}",
                Preset::CHOICES
            ));
        };
        self.hook
            .set_by_parameter(context, numbers::setting(preset)?)?;
        if preset != Preset::Off {
            numbers::log_unused(preset);
        }
        Ok(())
    }

    /// Carries out a request. The first setting that it replaces goes to `replaced`.
    fn carry_out(
        &self,
        context: MaySleep<'_>,
        file: File,
        text: &[u8],
        replaced: &mut Option<Arc<Setting>>,
    ) -> Result<(), Refusal> {
        match file {
            File::Hook => {
                let setting = Arc::new(Setting::parse(text)?, GFP_KERNEL)?;
                let old = self.hook.set(context, setting)?;
                replaced.get_or_insert(old);
                Ok(())
            }
            File::Lazy => {
                let (action, devices) = parse_lazy(text)?;
                self.hook.lazy().serve(context, action, &devices)
            }
            File::Binds => {
                parse_clear(text)?;
                self.hook.binds().clear();
                Ok(())
            }
            File::Info | File::Error => Err(refusal!(Invalid, "this file is read-only")),
        }
    }
}

impl Files for HookFiles {
    type File = File;
    type Writer = Writer<Option<Arc<Setting>>>;

    fn is_writable(file: File) -> bool {
        !matches!(file, File::Info | File::Error)
    }

    fn records(&self, file: File) -> usize {
        match file {
            File::Binds => self.hook.binds().records(),
            _ => 1,
        }
    }

    fn show(&self, file: File, record: usize, out: &Output<'_>) -> Result {
        match file {
            File::Info => info::show(&self.hook, self.more.as_deref(), out),
            File::Hook => self.hook.show(out),
            File::Binds => self.hook.binds().show(record, out),
            File::Lazy => self.hook.lazy().show(out),
            File::Error => self.error.show(out),
        }
        Ok(())
    }

    fn write(
        &self,
        context: MaySleep<'_>,
        file: File,
        writer: &mut Self::Writer,
        piece: UserSliceReader,
    ) -> Result {
        let undo = |replaced| {
            if let Some(old) = replaced {
                // The refusal of the whole is the one to report.
                let _ = self.hook.set(context, old);
            }
        };
        let continues = match file {
            File::Hook => pieces::continues_setting,
            _ => pieces::continues,
        };
        let result = writer.write(
            piece,
            continues,
            |text, replaced| self.carry_out(context, file, text, replaced),
            undo,
        );
        result.map_err(|refusal| self.error.report(file, refusal))
    }
}

impl WholeRequests for HookFiles {
    fn serve(&self, context: MaySleep<'_>, file: File, text: &[u8]) -> Result {
        self.carry_out(context, file, text, &mut None)
            .map_err(|refusal| self.error.report(file, refusal))
    }
}

impl Switch for HookFiles {
    fn get(&self) -> Preset {
        Preset::closest_to(self.hook.request())
    }

    fn set(&self, context: MaySleep<'_>, word: &str) -> Result {
        self.set_by_parameter(context, word)
            .map_err(|refusal| self.error.report(File::Hook, refusal))
    }
}
