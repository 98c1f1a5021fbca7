// SPDX-License-Identifier: GPL-2.0

//! Puts the replacements in place, as many as a setting needs.

mod binds;
#[cfg_attr(not(all(CONFIG_DAX = "y", CONFIG_FS_DAX)), allow(dead_code))]
mod dax;
mod kernel_fault;
mod memory;

use super::handler::Handler;
use crate::{
    lazy::{ranges::Level, vmemmap::OBSTACLE_TO_OVERCOMMIT},
    methods::workers::WorkerPool,
    planted::Planted,
    report::reason::Reason,
    sys::{
        compat::{
            self,
            function::{Function, Known, Words},
        },
        context::MaySleep,
        query,
        redirect::{
            self,
            attach::{self, MISSES_INLINED_CALLS},
            Loadable, Redirects, Table,
        },
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// Runs the last block first.
macro_rules! backwards {
    () => {};
    ($first:block $($rest:block)*) => {
        backwards! { $($rest)* }
        $first
    };
}

/// Lists the hooked functions, each under the first level that needs it. Those of DAX faults are
/// called most and come last, so a call is looked for from the end.
macro_rules! hooks {
    ($($(#[$condition:meta])? $level:ident: $function:ident,)+) => {
        const LEVELS: &[Level] = &[$($(#[$condition])? Level::$level,)+];

        impl Table for Handler {
            const FUNCTIONS: &'static [fn() -> &'static Function] = &[$($(#[$condition])? compat::$function::function,)+];

            #[inline]
            unsafe fn divert(&self, site: usize, arguments: impl Fn() -> Words) -> Option<usize> {
                backwards! {$({
                    $(#[$condition])?
                    if site == compat::$function::function().site() {
                        // SAFETY: It is a call of that function.
                        return unsafe { redirect::catch::<Self, compat::$function>(self, arguments) };
                    }
                })+}
                if compat::DEVICE_DAX_IS_LOADABLE && site == compat::PgoffToPhys::function().site() {
                    // SAFETY: As above.
                    return unsafe { redirect::catch::<Self, compat::PgoffToPhys>(self, arguments) };
                }
                None
            }
        }
    };
}

hooks! {
    Init: InitZoneDevice,
    Named: DevmMemremap,
    Lazy: MemremapPages,
    Lazy: MoveToZone,
    Lazy: RemoveSection,
    #[cfg(CONFIG_DEBUG_VM)]
    Lazy: InitPoison,
    Lazy: KernelFault,
    Lazy: PopulateSection,
    #[cfg(all(CONFIG_DAX = "y", not(has_loadable_device_dax)))]
    Entries: PgoffToPhys,
    Cache: OutOfMemory,
    Cache: IsolateRange,
    #[cfg(CONFIG_MEMORY_FAILURE)]
    Cache: MemoryFailure,
    #[cfg(CONFIG_FS_DAX)]
    Cache: TruncateFinal,
    #[cfg(CONFIG_FS_DAX)]
    Cache: EvictInodes,
    #[cfg(CONFIG_FS_DAX)]
    Cache: SyncFault,
    #[cfg(CONFIG_FS_DAX)]
    Cache: FileFault,
    #[cfg(CONFIG_FS_DAX)]
    Cache: DirectAccess,
    #[cfg(CONFIG_DAX = "y")]
    Cache: DaxReadUnlock,
}

/// Hooks the faults of a device-dax driver that is loadable.
///
/// # Safety
///
/// As for [`Loadable::new`], with the redirects of [`Hooks`].
unsafe fn hook_device_dax() -> Result<Loadable, Reason> {
    // SAFETY: As the caller promises.
    unsafe { Loadable::new::<Handler>(compat::PgoffToPhys::function) }
}

/// How many functions `level` hooks.
fn count(level: Level) -> usize {
    LEVELS.iter().take_while(|&&it| it <= level).count()
}

/// Each function that can be hooked, and what stands in the way of that.
pub(crate) fn functions() -> impl Iterator<Item = (&'static str, Option<Reason>)> {
    let functions = Handler::FUNCTIONS.iter().map(|function| function());
    functions.map(|it| (it.name.to_str().unwrap_or_default(), attach::site(it).err()))
}

/// What stands in the way of `level`, if anything does.
pub(crate) fn obstacle(level: Level) -> Option<Reason> {
    // An inlined call escapes its hook, and Xen must be told of each new page table.
    // As a module, DAX could be unloaded under its hooks.
    if level >= Level::Lazy && (MISSES_INLINED_CALLS || Planted::Lto.is_on()) {
        Some(Reason::Lto)
    } else if level >= Level::Lazy && (query::pageinit_is_xen_pv() || Planted::XenPv.is_on()) {
        Some(Reason::XenPv)
    } else if level >= Level::Lazy && !compat::CAN_WRITE_TABLES {
        Some(Reason::Helper)
    } else if level >= Level::Cache && OBSTACLE_TO_OVERCOMMIT.is_some() {
        OBSTACLE_TO_OVERCOMMIT
    } else if level >= Level::Entries && !cfg!(CONFIG_DAX = "y") {
        Some(Reason::NotTraceable)
    } else {
        functions()
            .take(count(level))
            .find_map(|(_, obstacle)| obstacle)
    }
}

/// The hooks that are in place. Dropping it waits for every replacement.
///
/// # Invariants
///
/// The functions of `level` are redirected. It is dropped only when no range is unfinished, since
/// such a range holds the module.
pub(crate) struct Hooks {
    redirects: Redirects<Handler>,
    level: Level,
}

impl Hooks {
    /// With nothing hooked.
    ///
    /// # Safety
    ///
    /// If anything is hooked, a clone of the result is kept until the module is unloaded.
    pub(crate) unsafe fn new(pool: Arc<WorkerPool>, is_tried: bool) -> Result<Arc<Mutex<Self>>> {
        let handler = Arc::pin_init(Handler::new(pool, is_tried), GFP_KERNEL)?;
        let hooks = Self {
            redirects: Redirects::new(handler)?,
            level: Level::Off,
        };
        Arc::pin_init(new_mutex!(hooks), GFP_KERNEL)
    }

    /// What serves the calls.
    pub(super) fn handler(&self) -> Arc<Handler> {
        self.redirects.context().clone()
    }

    /// How much is hooked.
    pub(crate) fn level(&self) -> Level {
        self.level
    }

    /// Hooks as much of `wanted` as this kernel allows, and fails only if that is nothing.
    /// Hooks that an unfinished range needs stay, and so do the others beside them.
    pub(crate) fn set(&mut self, context: MaySleep<'_>, wanted: Level) -> Result<(), Reason> {
        if wanted < self.level.min(Level::Lazy) {
            self.lower(context, wanted);
        }
        let mut lack = Reason::Busy;
        for level in [
            Level::Cache,
            Level::Entries,
            Level::Lazy,
            Level::Named,
            Level::Init,
        ] {
            if self.level < level && level <= wanted {
                match obstacle(level).map_or_else(|| self.redirects.set(count(level)), Err) {
                    Ok(()) => self.level = level,
                    Err(reason) => lack = reason,
                }
            }
        }
        if self.level == Level::Off && wanted != Level::Off {
            return Err(lack);
        }
        if wanted >= Level::Lazy {
            // SAFETY: By the invariant, and only `lower` takes hooks away.
            unsafe {
                self.redirects
                    .context()
                    .lazy
                    .ranges
                    .admit(self.level, lack, hook_device_dax)
            };
        }
        Ok(())
    }

    fn lower(&mut self, context: MaySleep<'_>, level: Level) {
        let ranges = self.redirects.context().lazy.ranges.clone();
        if !ranges.retire() {
            return;
        }
        if ranges.all().next().is_some() {
            // A task that faulted before the end may have been switched out on its way to the handler.
            query::pageinit_synchronize_rcu_tasks();
        }
        if self.redirects.set(count(level)).is_ok() {
            self.level = level;
            // SAFETY: Only levels below those of DAX are lowered to, and `set` has waited.
            unsafe { ranges.dax.reset() };
        }
        for range in ranges.all() {
            ranges.remove(context, &range);
        }
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        self.redirects.context().lazy.stop();
        // SAFETY: It is dropped by the loading or the unloading of the module.
        self.lower(unsafe { MaySleep::new() }, Level::Off);
    }
}
