// SPDX-License-Identifier: GPL-2.0

//! A debugfs directory of line-oriented files that pin the module while open.
//!
//! The kernel crate's debugfs files have no `owner`, so closing one after `rmmod`
//! calls into freed text.

use crate::memmap::Named;
use core::{fmt, ptr::null_mut};
use kernel::{
    bindings,
    prelude::*,
    seq_file::SeqFile,
    sync::Arc,
    uaccess::{UserSlice, UserSliceReader},
};

/// What a read has produced so far.
pub(crate) struct Output<'a>(&'a SeqFile);

impl Output<'_> {
    /// Appends text, for `write!`. If it does not fit, the record is asked for again.
    pub(crate) fn write_fmt(&self, text: fmt::Arguments<'_>) {
        self.0.call_printf(text);
    }
}

/// The contents of a directory.
pub(crate) trait Files: Send + Sync + 'static {
    /// Its files.
    type File: Named + Send + Sync;

    /// Whether `file` takes requests.
    fn is_writable(file: Self::File) -> bool;

    /// How many records `file` has now.
    fn records(&self, file: Self::File) -> usize;

    /// Prints one record, if it is still there. It may be called twice for one.
    fn show(&self, file: Self::File, record: usize, out: &Output<'_>);

    /// Carries out the request of one `write()`.
    fn write(&self, file: Self::File, request: UserSliceReader) -> Result;
}

/// What a file's inode points to.
struct Entry<F: Files> {
    files: Arc<F>,
    file: F::File,
}

/// The directory, removed when it is dropped.
///
/// # Invariants
///
/// `dentry` is the directory or an error pointer. Its files point into `_entries`
/// and to `_operations`, and name this module as their owner.
pub(crate) struct Directory<F: Files> {
    dentry: *mut bindings::dentry,
    _entries: KVec<Entry<F>>,
    _operations: KBox<bindings::file_operations>,
}

// SAFETY: A dentry may be removed from any task, and the rest is only freed.
unsafe impl<F: Files> Send for Directory<F> {}
// SAFETY: It has no method that takes `&self`.
unsafe impl<F: Files> Sync for Directory<F> {}

impl<F: Files> Directory<F> {
    /// Creates it. As is usual with debugfs, that being closed is no error.
    ///
    /// It must be dropped only when `module` exits: open files then hold that off,
    /// and so outlive neither the entries nor the operations.
    pub(crate) fn new(module: &'static ThisModule, name: &CStr, files: &Arc<F>) -> Result<Self> {
        let operations = bindings::file_operations {
            owner: module.as_ptr(),
            open: Some(Self::open),
            read: Some(bindings::seq_read),
            write: Some(Self::write),
            llseek: Some(bindings::seq_lseek),
            release: Some(bindings::seq_release),
            ..pin_init::zeroed()
        };
        let operations = KBox::new(operations, GFP_KERNEL)?;
        let mut entries = KVec::with_capacity(F::File::ALL.len(), GFP_KERNEL)?;
        for &file in F::File::ALL {
            let files = files.clone();
            entries.push(Entry { files, file }, GFP_KERNEL)?;
        }

        // SAFETY: The name is a C string, and no parent means debugfs's root.
        let dentry = unsafe { bindings::debugfs_create_dir(name.as_char_ptr(), null_mut()) };
        for entry in &entries {
            let mut name = [0; 32];
            (name[..31].iter_mut().zip(entry.file.name().bytes()))
                .for_each(|(to, from)| *to = from);
            let mode = if F::is_writable(entry.file) {
                0o600
            } else {
                0o400
            };
            let data = core::ptr::from_ref(entry).cast_mut().cast();
            // SAFETY: The name ends in NUL, and an error pointer is a valid parent.
            // The entry and the operations are on the heap until after removal.
            unsafe {
                bindings::debugfs_create_file_full(
                    name.as_ptr(),
                    mode,
                    dentry,
                    data,
                    null_mut(),
                    &*operations,
                );
            }
        }
        // INVARIANT: As created above.
        Ok(Self {
            dentry,
            _entries: entries,
            _operations: operations,
        })
    }

    const SEQUENCE: bindings::seq_operations = bindings::seq_operations {
        start: Some(Self::start),
        next: Some(Self::next),
        stop: Some(Self::stop),
        show: Some(Self::show),
    };

    /// # Safety
    ///
    /// `file` is one of ours, within a call that debugfs makes on it.
    unsafe fn entry<'a>(file: *const bindings::file) -> &'a Entry<F> {
        // SAFETY: Its inode points to an entry, and removal waits for such calls.
        unsafe { &*(*(*file).f_inode).i_private.cast() }
    }

    /// # Safety
    ///
    /// Only debugfs calls it, as `open`.
    unsafe extern "C" fn open(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `file` is being opened, and the operations are a promoted constant.
        unsafe {
            match bindings::capable(bindings::CAP_SYS_ADMIN as c_int) {
                true => bindings::seq_open(file, const { &Self::SEQUENCE }),
                false => EPERM.to_errno(),
            }
        }
    }

    /// # Safety
    ///
    /// Only debugfs calls it, as `write`.
    unsafe extern "C" fn write(
        file: *mut bindings::file,
        buffer: *const c_char,
        len: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: As the caller promises.
        let Entry { files, file } = unsafe { Self::entry(file) };
        let request = UserSlice::new(UserPtr::from_addr(buffer as usize), len).reader();
        match files.write(*file, request) {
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
        // SAFETY: As the caller promises.
        let (Entry { files, file }, record) =
            unsafe { (Self::entry((*seq).file), *position as usize) };
        match record < files.records(*file) {
            true => core::ptr::without_provenance_mut(record + 1),
            false => null_mut(),
        }
    }

    /// # Safety
    ///
    /// Only `seq_file` calls it, as `next`.
    unsafe extern "C" fn next(
        seq: *mut bindings::seq_file,
        _: *mut c_void,
        position: *mut bindings::loff_t,
    ) -> *mut c_void {
        // SAFETY: As the caller promises.
        unsafe {
            *position += 1;
            Self::start(seq, position)
        }
    }

    extern "C" fn stop(_: *mut bindings::seq_file, _: *mut c_void) {}

    /// # Safety
    ///
    /// Only `seq_file` calls it, as `show`.
    unsafe extern "C" fn show(seq: *mut bindings::seq_file, cursor: *mut c_void) -> c_int {
        // SAFETY: As the caller promises. It holds the `seq_file`'s lock.
        let (Entry { files, file }, out) =
            unsafe { (Self::entry((*seq).file), SeqFile::from_raw(seq)) };
        files.show(*file, cursor.addr() - 1, &Output(out));
        0
    }
}

impl<F: Files> Drop for Directory<F> {
    fn drop(&mut self) {
        // SAFETY: It is our directory, or an error pointer, which is ignored.
        unsafe { bindings::debugfs_remove(self.dentry) };
    }
}
