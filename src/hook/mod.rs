// SPDX-License-Identifier: GPL-2.0

//! Observes or replaces `memmap_init_zone_device()` on a running kernel.

mod eager_bind;
mod earlier;
mod handler;
pub(crate) mod intercepted;
mod lazy_bind;
mod log;
mod outer_calls;
mod proofs;
pub(crate) mod replacements;
mod schedule;

pub(crate) use log::MAX_BINDS;

use crate::{
    lazy::{drivers, ranges::Level, vmemmap::OBSTACLE_TO_OVERCOMMIT, Lazy},
    methods::{self, auto_cache::AutoCache},
    report::{
        output::Output,
        reason::{Reason, ReasonSuffix},
    },
    request::setting::{HookRequest, Setting},
    sys::{context::MaySleep, machine},
    text::refusal::{ensure, refusal, Cause, Refusal},
};
use handler::{Current, Handler};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use log::Binds;
use replacements::Hooks;

/// The `hook` and `binds` files.
pub(crate) struct Hook {
    /// Held across a change of setting. Binds never take it.
    hooks: Arc<Mutex<Hooks>>,
    handler: Arc<Handler>,
    /// How many settings have replaced the kernel's work. The first reports the binds before it.
    replacements: Atomic<u64>,
}

/// Refuses a setting that this system cannot have.
pub(crate) fn check(setting: &Setting) -> Result<(), Refusal> {
    if let HookRequest::Replace(how) = setting.request {
        methods::check_store(how.store)?;
        methods::check_method(how.method)?;
        ensure!(
            how.corrupt.is_none() || !machine::is_locked_down(),
            Forbidden,
            "corrupt changes the kernel's memory, and the kernel is locked down"
        );
    }
    let overcommit = setting.lazy().is_some_and(|how| how.overcommit);
    for driver in setting.drivers.iter() {
        if let Some(why) = drivers::objection(driver, overcommit) {
            return Err(refusal!(
                Unsupported,
                "driver {driver} cannot be lazy: it {why}"
            ));
        }
    }
    Ok(())
}

impl Hook {
    /// Off.
    pub(crate) fn new(hooks: Arc<Mutex<Hooks>>) -> Self {
        let handler = hooks.lock().handler();
        Self {
            hooks,
            handler,
            replacements: Atomic::new(0),
        }
    }

    /// Changes the setting, and returns the old one. `off` waits for binds in progress. Any setting
    /// but `lazy` first finishes the lazy ranges of the devices that it is for.
    #[inline(never)]
    pub(crate) fn set(
        &self,
        context: MaySleep<'_>,
        setting: Arc<Setting>,
    ) -> Result<Arc<Setting>, Refusal> {
        check(&setting)?;
        let (lazy, off) = (
            &self.handler.lazy,
            Arc::new(Setting::new(HookRequest::Off), GFP_KERNEL)?,
        );
        let mut hooks = self.hooks.lock();
        let level = match (setting.request, setting.lazy()) {
            (HookRequest::Off, _) => Level::Off,
            (_, Some(how)) if lazy.is_tried && how.overcommit => Level::Cache,
            (_, Some(_)) if lazy.is_tried => Level::Entries,
            _ => Level::Named,
        };
        if level != Level::Off {
            self.handler.binds.allocate()?;
        }
        // All that can fail comes while the setting is still the old one.
        let _pause = if level < Level::Lazy {
            Some(lazy.finish_for(context, &setting.devices)?)
        } else {
            None
        };
        // What serves a level uses its helpers.
        let served = if OBSTACLE_TO_OVERCOMMIT.is_none() {
            level
        } else {
            level.min(Level::Entries)
        };
        let result = lazy.start(context, served).and_then(|()| {
            hooks
                .set(context, level)
                .map_err(|why| methods::needs_ftrace("the hook", why))
        });
        if hooks.level() < Level::Lazy {
            lazy.stop();
        }
        result?;
        let current = Current {
            setting: Some(setting.clone()).filter(|_| level != Level::Off),
            disarmed: None,
            obstacle: setting.lazy().and_then(|_| self.obstacle_to(Level::Lazy)),
        };
        let old = core::mem::replace(&mut *self.handler.current.lock(), current)
            .setting
            .unwrap_or(off);
        if *old != *setting {
            pr_info!("{}", format_args!("hook: {}\n", *setting));
        }
        if level >= Level::Lazy {
            lazy.set_cap(context, setting.max_ram);
        }
        let is_first = matches!(setting.request, HookRequest::Replace(_))
            && self.replacements.fetch_add(1, Relaxed) == 0;
        if setting.adopt {
            earlier::adopt(context, &self.handler, &setting)?;
        } else if is_first {
            earlier::report(&self.handler, &setting);
        }
        Ok(old)
    }

    /// Applies the setting that a parameter asks for. Nobody may be watching, and a new series of
    /// Linux may have changed what a bind does, so there it only observes.
    pub(crate) fn set_by_parameter(
        &self,
        context: MaySleep<'_>,
        mut setting: Setting,
    ) -> Result<(), Refusal> {
        let is_untried =
            !self.handler.lazy.is_tried && matches!(setting.request, HookRequest::Replace(_));
        if is_untried {
            setting = Setting::new(HookRequest::Observe);
        }
        self.set(context, Arc::new(setting, GFP_KERNEL)?)?;
        if is_untried {
            self.handler.current.lock().disarmed = Some(Reason::UntriedKernel);
            pr_notice!(
                "hook: observe reason=untried-kernel: pageinit has not been tested on this series of Linux; \
                 to replace the kernel's work anyway, write a method to the hook file\n"
            );
        }
        Ok(())
    }

    /// Applies the setting of the load. A kernel that cannot be hooked does not fail the load, since
    /// the rest of the module works there.
    pub(crate) fn arm_at_load(&self, context: MaySleep<'_>, setting: Setting) {
        if setting.request == HookRequest::Off {
            return;
        }
        if let Err(why) = self.set_by_parameter(context, setting) {
            pr_notice!("{}", format_args!("hook: off: {why}\n"));
        }
    }

    /// Why the hooks of `level`, which serve lazy ranges, cannot be had.
    pub(crate) fn obstacle_to(&self, level: Level) -> Option<Reason> {
        let untried = (!self.handler.lazy.is_tried).then_some(Reason::UntriedKernel);
        replacements::obstacle(level).or(untried)
    }

    /// What it does now.
    pub(crate) fn request(&self) -> HookRequest {
        let current = self.handler.current.lock();
        let setting = current.setting.as_ref();
        setting.map_or(HookRequest::Off, |setting| setting.request)
    }

    /// Prints the `hook` file.
    pub(crate) fn show(&self, out: &Output<'_>) {
        let Current {
            setting, disarmed, ..
        } = self.handler.current.lock().clone();
        match setting {
            Some(setting) => writeln!(out, "{}{}", *setting, ReasonSuffix(disarmed)),
            None => writeln!(out, "off{}", ReasonSuffix(disarmed)),
        }
    }

    /// The calls that it has seen.
    pub(crate) fn binds(&self) -> &Binds {
        &self.handler.binds
    }

    /// The ranges that it has left unwritten.
    pub(crate) fn lazy(&self) -> &Lazy {
        &self.handler.lazy
    }

    /// What `auto` has chosen for them.
    pub(crate) fn auto_cache(&self) -> &AutoCache {
        &self.handler.auto_cache
    }
}
