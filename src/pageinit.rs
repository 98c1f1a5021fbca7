// SPDX-License-Identifier: GPL-2.0

//! Measures and speeds up the initialization of `struct page`.
//!
//! Each folder is a feature, and uses only those after it: `bench`, `control`, `hook`, `lazy`,
//! `methods`. `docs/architecture.md` shows the paths through them.

mod base;
#[cfg(pageinit_bench)]
mod bench;
mod control;
// User space builds `fill`, `request` and `text` as a library, so their items are `pub`. Only the
// benchmark uses all of them.
#[allow(unreachable_pub)]
#[cfg_attr(not(pageinit_bench), allow(dead_code))]
mod fill;
mod hook;
mod lazy;
mod methods;
mod planted;
mod report;
#[allow(unreachable_pub)]
#[cfg_attr(not(pageinit_bench), allow(dead_code))]
mod request;
mod sys;
#[allow(unreachable_pub)]
#[cfg_attr(not(pageinit_bench), allow(dead_code))]
mod text;

use control::{hook_files::HookFiles, numbers, parameters, writer::LastError};
use hook::{replacements::Hooks, Hook};
use kernel::{
    prelude::*,
    sync::{Arc, Mutex},
};
use methods::workers::WorkerPool;
use planted::Planted;
use sys::{compat, context::MaySleep, fs::sysfs, machine};

module! {
    type: PageInit,
    name: "pageinit",
    description: "Measures and speeds up struct page initialization",
    license: "GPL",
}

struct PageInit {
    _parameter: parameters::Connection,
    _sysfs: sysfs::Directory<HookFiles>,
    #[cfg(CONFIG_DEBUG_FS)]
    _debugfs: sys::fs::debugfs::Directory,
    _hooks: Arc<Mutex<Hooks>>,
}

impl kernel::Module for PageInit {
    fn init(_: &'static ThisModule) -> Result<Self> {
        if Planted::Signature.is_on() {
            sys::compat::function::distrust_signatures();
        }
        let setting = numbers::setting_at_load().map_err(|refusal| {
            pr_err!("{}", format_args!("{refusal}\n"));
            machine::errno(refusal.cause())
        })?;
        let pool = Arc::new(WorkerPool::new()?, GFP_KERNEL)?;
        let error = Arc::pin_init(LastError::new(), GFP_KERNEL)?;
        #[cfg(pageinit_bench)]
        let bench = bench::BenchFiles::new(pool.clone(), error.clone())?;
        #[cfg(pageinit_bench)]
        let more: Option<Arc<dyn control::info::MoreInfo>> = Some(bench.clone());
        #[cfg(not(pageinit_bench))]
        let more = None;
        let is_tried = compat::is_tried() && parameters::untried() == 0;
        // SAFETY: Nothing is hooked before the last step that can fail, and then the module keeps it.
        let hooks = unsafe { Hooks::new(pool, is_tried) }?;
        let files = HookFiles::new(Hook::new(hooks.clone()), error, more)?;
        let parameter = parameters::Connection::new(files.clone())?;
        #[cfg(CONFIG_DEBUG_FS)]
        let mut debugfs = sys::fs::debugfs::Directory::new(c"pageinit");
        #[cfg(CONFIG_DEBUG_FS)]
        let of_hook = debugfs.prepare(files.clone())?;
        #[cfg(pageinit_bench)]
        let of_bench = debugfs.prepare(bench)?;
        let sysfs = sysfs::Directory::new(c"pageinit", &files)?;

        // Nothing may fail from here on: neither an open file nor a lazy range can hold
        // a module whose load fails.
        #[cfg(CONFIG_DEBUG_FS)]
        debugfs.add(of_hook);
        #[cfg(pageinit_bench)]
        debugfs.add(of_bench);
        // SAFETY: Modules are loaded by tasks.
        files.hook.arm_at_load(unsafe { MaySleep::new() }, setting);
        parameter.connect();
        Ok(Self {
            _parameter: parameter,
            _sysfs: sysfs,
            #[cfg(CONFIG_DEBUG_FS)]
            _debugfs: debugfs,
            _hooks: hooks,
        })
    }
}
