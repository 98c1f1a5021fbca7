// SPDX-License-Identifier: GPL-2.0

//! A debugfs directory of line-oriented files that pin the module while open.
//!
//! The kernel crate's debugfs files have no `owner`, so closing one after `rmmod`
//! calls into freed text.

use super::{c_name, Files};
use crate::{
    report::output::Output,
    sys::{compat, context::MaySleep, query, shim},
    text::Named,
};
use core::{
    fmt::{self, Write},
    mem,
    ptr::{self, null_mut},
};
use kernel::{
    bindings, new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    types::ForeignOwnable,
    uaccess::UserSlice,
};

/// This module, for a file that must hold it.
const fn this_module() -> *mut bindings::module {
    #[cfg(MODULE)]
    {
        #[allow(improper_ctypes)] // Only its address is used.
        extern "C" {
            static mut __this_module: bindings::module;
        }
        &raw mut __this_module
    }
    #[cfg(not(MODULE))]
    null_mut()
}

/// The directory, removed when it is dropped.
///
/// # Invariants
///
/// `dentry` is the directory or an error pointer. The inode of each file points to an [`Entry`]
/// in `owners`.
pub(crate) struct Directory {
    dentry: *mut bindings::dentry,
    owners: KVec<Arc<dyn Send + Sync>>,
}

/// One file.
struct Entry<F: Files> {
    files: Arc<F>,
    file: F::File,
}

// SAFETY: A dentry may be removed from any task.
unsafe impl Send for Directory {}
// SAFETY: It has no method that takes `&self`.
unsafe impl Sync for Directory {}

/// The files of one owner, with the memory to add them.
pub(crate) struct Prepared<F: Files>(Arc<KVec<Entry<F>>>);

impl Directory {
    /// Creates it empty. As is usual with debugfs, that being closed is no error.
    pub(crate) fn new(name: &CStr) -> Self {
        // SAFETY: The name is a C string.
        let dentry = unsafe { shim::pageinit_debugfs_directory(name.as_char_ptr()) };
        Self {
            dentry,
            owners: KVec::new(),
        }
    }

    /// Does the part of [`Directory::add`] that can fail. Once a file can be opened, the load
    /// must succeed, since an open file cannot hold a module whose load fails.
    pub(crate) fn prepare<F: Files>(&mut self, files: Arc<F>) -> Result<Prepared<F>> {
        self.owners
            .reserve(self.owners.capacity() + 1, GFP_KERNEL)?;
        let mut entries = KVec::new();
        for &file in F::File::ALL {
            let files = files.clone();
            entries.push(Entry { files, file }, GFP_KERNEL)?;
        }
        Ok(Prepared(Arc::new(entries, GFP_KERNEL)?))
    }

    /// Creates the files.
    pub(crate) fn add<F: Files>(&mut self, Prepared(entries): Prepared<F>) {
        if self.owners.push_within_capacity(entries.clone()).is_err() {
            return;
        }
        for entry in entries.iter() {
            let (name, mode) = (c_name(entry.file), F::mode(entry.file));
            let data = ptr::from_ref(entry).cast_mut().cast();
            let operations = const { &Open::<F>::OPERATIONS };
            // SAFETY: The name ends in NUL, an error pointer is a valid parent, and the
            // operations are static.
            // INVARIANT: `data` is in `owners`.
            unsafe {
                shim::pageinit_debugfs_file(name.as_ptr(), mode, self.dentry, data, operations)
            };
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: It is our directory, or an error pointer, which is ignored.
        unsafe { shim::pageinit_debugfs_remove(self.dentry) };
    }
}

/// Appends to a record.
///
/// # Invariants
///
/// It is a `seq_file` whose lock the caller holds.
struct Sequence(*mut bindings::seq_file);

impl Write for Sequence {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: By the invariant, and these are that many bytes.
        unsafe { bindings::seq_write(self.0, text.as_ptr().cast(), text.len()) };
        Ok(())
    }
}

/// An open file, which needs nothing of its [`Directory`]. Its `seq_file` owns it.
#[pin_data]
struct Open<F: Files> {
    files: Arc<F>,
    file: F::File,
    #[pin]
    writer: Mutex<F::Writer>,
}

impl<F: Files> Open<F> {
    const OPERATIONS: bindings::file_operations = bindings::file_operations {
        owner: this_module(),
        open: Some(Self::open),
        read: Some(bindings::seq_read),
        write: Some(Self::write),
        llseek: Some(bindings::seq_lseek),
        release: Some(Self::release),
        ..pin_init::zeroed()
    };

    const SEQUENCE: bindings::seq_operations = bindings::seq_operations {
        start: Some(Self::start),
        next: Some(Self::next),
        stop: Some(Self::stop),
        show: Some(Self::show),
    };

    /// # Safety
    ///
    /// `seq` is that of a file that [`Self::open`] opened, and that stays open for `'a`.
    unsafe fn of<'a>(seq: *mut bindings::seq_file) -> &'a Self {
        // SAFETY: `open` put a `Self` there, and only `release` takes it away.
        unsafe { &*(*seq).private.cast() }
    }

    /// The lock is not held across a request, which can take long.
    fn take_writer(&self) -> F::Writer {
        mem::take(&mut *self.writer.lock())
    }

    /// # Safety
    ///
    /// Only debugfs calls it, as `open`.
    unsafe extern "C" fn open(inode: *mut bindings::inode, raw: *mut bindings::file) -> c_int {
        if !query::pageinit_is_admin() {
            return EPERM.to_errno();
        }
        // SAFETY: By the invariant of `Directory`, whose removal waits for this call.
        let entry = unsafe { &*(*inode).i_private.cast::<Entry<F>>() };
        let (files, file) = (entry.files.clone(), entry.file);
        let open = pin_init!(Self { files, file, writer <- new_mutex!(F::Writer::default()) });
        let Ok(open) = KBox::pin_init(open, GFP_KERNEL) else {
            return ENOMEM.to_errno();
        };
        // SAFETY: The file is being opened, and the operations are static.
        let status = unsafe { bindings::seq_open(raw, const { &Self::SEQUENCE }) };
        if status == 0 {
            let private: *const c_void = open.into_foreign();
            // SAFETY: `seq_open` has put a `seq_file` there, which nobody else has yet.
            unsafe {
                (*(*raw).private_data.cast::<bindings::seq_file>()).private = private.cast_mut()
            };
        }
        status
    }

    /// # Safety
    ///
    /// Only debugfs calls it, as `release`.
    unsafe extern "C" fn release(inode: *mut bindings::inode, raw: *mut bindings::file) -> c_int {
        // SAFETY: `open` gave the file a `seq_file`.
        let private = unsafe { (*(*raw).private_data.cast::<bindings::seq_file>()).private };
        // SAFETY: `open` made it with `into_foreign`, and this is the file's last use.
        let open = unsafe { Pin::<KBox<Self>>::from_foreign(private) };
        // SAFETY: The VFS calls this in a task.
        let context = unsafe { MaySleep::new() };
        open.files.finish(context, open.file, open.take_writer());
        // SAFETY: It undoes `seq_open`.
        unsafe { bindings::seq_release(inode, raw) }
    }

    /// # Safety
    ///
    /// Only debugfs calls it, as `write`.
    unsafe extern "C" fn write(
        raw: *mut bindings::file,
        buffer: *const c_char,
        len: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: The file is open during the call, so it has its `seq_file`.
        let open = unsafe { Self::of((*raw).private_data.cast()) };
        let text = UserSlice::new(compat::user_pointer(buffer as usize), len).reader();
        let mut writer = open.take_writer();
        // SAFETY: It is a system call.
        let context = unsafe { MaySleep::new() };
        let result = open.files.write(context, open.file, &mut writer, text);
        *open.writer.lock() = writer;
        match result {
            Ok(()) => len as isize,
            Err(error) => error.to_errno() as isize,
        }
    }

    /// The cursor is the number of the record plus one, and is never dereferenced.
    ///
    /// # Safety
    ///
    /// Only `seq_file` calls it, as `start`.
    unsafe extern "C" fn start(
        seq: *mut bindings::seq_file,
        position: *mut bindings::loff_t,
    ) -> *mut c_void {
        // SAFETY: The file is open during the call.
        let open = unsafe { Self::of(seq) };
        // SAFETY: The call is lent `position`.
        let record = unsafe { *position } as usize;
        // SAFETY: The VFS calls this in a task.
        let context = unsafe { MaySleep::new() };
        open.files.finish(context, open.file, open.take_writer());
        if record >= open.files.records(open.file) {
            return null_mut();
        }
        ptr::without_provenance_mut(record + 1)
    }

    /// # Safety
    ///
    /// Only `seq_file` calls it, as `next`.
    unsafe extern "C" fn next(
        seq: *mut bindings::seq_file,
        _: *mut c_void,
        position: *mut bindings::loff_t,
    ) -> *mut c_void {
        // SAFETY: The call is lent `position` to advance it.
        unsafe { *position += 1 };
        // SAFETY: `next` has the arguments of `start`, under the same lock.
        unsafe { Self::start(seq, position) }
    }

    extern "C" fn stop(_: *mut bindings::seq_file, _: *mut c_void) {}

    /// # Safety
    ///
    /// Only `seq_file` calls it, as `show`.
    unsafe extern "C" fn show(seq: *mut bindings::seq_file, cursor: *mut c_void) -> c_int {
        // SAFETY: The file is open during the call.
        let open = unsafe { Self::of(seq) };
        // If a record does not fit, it is asked for again.
        let print = |text: fmt::Arguments<'_>| {
            // INVARIANT: The call holds the `seq_file`'s lock.
            let _ = Sequence(seq).write_fmt(text);
        };
        let shown = open
            .files
            .show(open.file, cursor.addr() - 1, &Output(&print));
        match shown {
            Ok(()) => 0,
            Err(error) => error.to_errno(),
        }
    }
}
