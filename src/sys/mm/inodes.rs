// SPDX-License-Identifier: GPL-2.0

//! Finds the DAX files of all file systems.

use super::dax_file::DaxFile;
use crate::{
    report::reason::Reason,
    sys::{compat::IterateSupers, context::MaySleep, live::Live, redirect::attach, shim},
};
use core::ptr::{null_mut, NonNull};
use kernel::{bindings, prelude::*};

type Visitor<'a> = &'a dyn Fn(DaxFile<'_>) -> Result<(), Reason>;

/// An inode of a file system that is locked.
///
/// # Invariants
///
/// We hold a reference to it.
struct Inode(NonNull<bindings::inode>);

impl Drop for Inode {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { bindings::iput(self.0.as_ptr()) };
    }
}

/// The next inode after `last` that has DAX entries. It may also be another, since the lock of the
/// list is not held for long.
///
/// # Safety
///
/// The caller holds the lock of `sb`, whose inode `last` is.
unsafe fn inode_after(
    sb: *mut bindings::super_block,
    last: Option<&Inode>,
) -> Result<Option<Inode>, Reason> {
    const MOST_UNDER_LOCK: u32 = 1024;
    let mut inode = last.map_or(null_mut(), |last| last.0.as_ptr());
    let mut passed = 0;
    // SAFETY: The lock of the list keeps each inode in it, and so valid. `last` is in it, since it
    // has a reference.
    unsafe {
        shim::pageinit_lock_inodes(sb);
        let result = loop {
            inode = shim::pageinit_inode_after(sb, inode);
            let Some(found) = NonNull::new(inode) else {
                break Ok(None);
            };
            let file = DaxFile::of(Live::from_raw(inode));
            let has_entries = file.is_some_and(|it| it.entries(0..u64::MAX).next().is_some());
            passed += 1;
            // To drop the last reference to such a file would wait for the thaw, and that for us.
            if shim::pageinit_super_is_frozen(sb) && shim::pageinit_inode_is_deleted(inode) {
                if has_entries {
                    break Err(Reason::Busy);
                }
            } else if (has_entries || passed > MOST_UNDER_LOCK) && shim::pageinit_grab_inode(inode)
            {
                break Ok(Some(Inode(found)));
            }
        };
        shim::pageinit_unlock_inodes(sb);
        result
    }
}

/// # Safety
///
/// The caller holds the lock of `sb`.
unsafe fn walk(sb: *mut bindings::super_block, visit: Visitor<'_>) -> Result<(), Reason> {
    let mut last = None;
    // SAFETY: As the caller promises.
    while let Some(inode) = unsafe { inode_after(sb, last.as_ref()) }? {
        // SAFETY: We hold the inode.
        if let Some(file) = DaxFile::of(unsafe { Live::from_raw(inode.0.as_ptr()) }) {
            visit(file)?;
        }
        last = Some(inode);
        crate::sys::machine::cond_resched();
    }
    Ok(())
}

/// Calls `visit` for each DAX file that has entries, up to the first error.
pub(crate) fn each_dax_file(_: MaySleep<'_>, visit: Visitor<'_>) -> Result<(), Reason> {
    struct Walk<'a>(Visitor<'a>, Result<(), Reason>);

    /// # Safety
    ///
    /// Only `iterate_supers()` calls it, with a `Walk`.
    unsafe extern "C" fn each(sb: *mut bindings::super_block, data: *mut c_void) {
        // SAFETY: It is such a pointer, and is lent to one call at a time.
        let Walk(visit, result) = unsafe { &mut *data.cast() };
        // SAFETY: The caller holds the lock.
        *result = result.and_then(|()| unsafe { walk(sb, *visit) });
    }

    let mut data = Walk(visit, Ok(()));
    // SAFETY: The callback takes this data, and is not called afterwards.
    unsafe { attach::original::<IterateSupers>()?.call((Some(each), (&raw mut data).cast())) };
    data.1
}
