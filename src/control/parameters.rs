// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, which `parameters.c` declares.

use crate::{
    request::preset::Preset,
    sys::{context::MaySleep, query, shim},
};
use core::ptr::null_mut;
use kernel::{
    bindings,
    error::from_result,
    prelude::*,
    str::BStr,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

pub(crate) use query::{
    pageinit_adopt as adopt, pageinit_bare_metal as bare_metal,
    pageinit_hook_threads as hook_threads, pageinit_untried as untried,
};

/// `max_ram`, `device` and `driver`, each with its name. One that is not given is empty.
pub(super) fn texts() -> [(&'static str, &'static BStr); 3] {
    // SAFETY: They are C strings that are set before the module starts, and are read-only.
    unsafe {
        [
            ("max_ram", shim::pageinit_max_ram),
            ("device", shim::pageinit_device),
            ("driver", shim::pageinit_driver),
        ]
        .map(|(name, text)| (name, BStr::from_bytes(CStr::from_char_ptr(text).to_bytes())))
    }
}

/// What stands behind `hook` once the module has started.
pub(crate) trait Switch: Send + Sync {
    /// What comes closest to the present setting.
    fn get(&self) -> Preset;
    /// Changes to the preset that `word` names.
    fn set(&self, context: MaySleep<'_>, word: &str) -> Result;
}

/// The number of the last value that `hook` was given before that.
static AT_LOAD: Atomic<u64> = Atomic::new(0);

/// Null, or the box of the one [`Connection`]. The lock of the parameters protects it.
static SWITCH: Atomic<*mut Arc<dyn Switch>> = Atomic::new(null_mut());

/// # Safety
///
/// The lock of the parameters is held for `'a`.
unsafe fn switch<'a>() -> Option<&'a dyn Switch> {
    // SAFETY: A connection takes its pointer away under the lock.
    unsafe { SWITCH.load(Relaxed).as_ref() }.map(|it| &**it)
}

/// # Safety
///
/// The kernel calls it with the lock of the parameters held, and with a C string.
unsafe extern "C" fn set_hook(text: *const c_char, _: *const bindings::kernel_param) -> c_int {
    // SAFETY: The kernel passes a C string.
    let text = unsafe { CStr::from_char_ptr(text) };
    // SAFETY: The lock is held.
    let switch = unsafe { switch() };
    let word = core::str::from_utf8(text.to_bytes().trim_ascii()).unwrap_or("?");
    from_result(|| {
        match switch {
            // SAFETY: The module has started, so this is a task, and the lock is a mutex.
            Some(switch) => switch.set(unsafe { MaySleep::new() }, word)?,
            None => set_at_load(word)?,
        }
        Ok(0)
    })
}

/// Keeps a value of `hook` for the start. Built in, this runs before the kernel can allocate.
fn set_at_load(word: &str) -> Result {
    let Some(preset) = Preset::from_word(word) else {
        pr_err!(
            "{}",
            format_args!("hook={word:.24} is not {}\n", Preset::CHOICES)
        );
        return Err(EINVAL);
    };
    AT_LOAD.store(preset.number().into(), Relaxed);
    Ok(())
}

/// # Safety
///
/// The kernel calls it with the lock of the parameters held, and with a page to write.
unsafe extern "C" fn get_hook(page: *mut c_char, _: *const bindings::kernel_param) -> c_int {
    // SAFETY: The lock is held.
    let number = unsafe { switch() }
        .map_or(hook_at_load(), Switch::get)
        .number();
    // SAFETY: The page has room, and the format takes one such number.
    unsafe { bindings::scnprintf(page, 16, c"%u\n".as_char_ptr(), number) }
}

#[allow(non_upper_case_globals)] // It is a C name.
#[no_mangle]
static pageinit_hook_operations: bindings::kernel_param_ops = bindings::kernel_param_ops {
    set: Some(set_hook),
    get: Some(get_hook),
    ..pin_init::zeroed()
};

/// The value of `hook` that the module was loaded with.
pub(super) fn hook_at_load() -> Preset {
    Preset::from_number(AT_LOAD.load(Relaxed) as u32).unwrap_or(Preset::Off)
}

/// Runs `work` while no parameter is being read or written.
fn locked(work: impl FnOnce()) {
    // SAFETY: It is released below.
    unsafe { shim::pageinit_lock_parameters() };
    work();
    // SAFETY: It was taken above.
    unsafe { shim::pageinit_unlock_parameters() };
}

/// Sends reads and writes of `hook` to a [`Switch`], once it is connected and until it is dropped.
pub(crate) struct Connection(KBox<Arc<dyn Switch>>);

impl Connection {
    /// One that is not connected yet.
    pub(crate) fn new(switch: Arc<dyn Switch>) -> Result<Self> {
        Ok(Self(KBox::new(switch, GFP_KERNEL)?))
    }

    /// Connects it.
    pub(crate) fn connect(&self) {
        locked(|| SWITCH.store(core::ptr::from_ref(&*self.0).cast_mut(), Relaxed));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        locked(|| SWITCH.store(null_mut(), Relaxed));
    }
}
