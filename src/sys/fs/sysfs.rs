// SPDX-License-Identifier: GPL-2.0

//! A directory in `/sys/kernel`, which lockdown leaves open and which needs no debugfs.
//!
//! Its files are binary attributes, since others end after one page.

use super::{c_name, Files};
use crate::{
    base::Message,
    report::output::Output,
    sys::{compat::AttributePointer, context::MaySleep, query},
    text::Named,
};
use core::{cell::Cell, fmt::Write, ptr::NonNull};
use kernel::{
    bindings,
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    types::Opaque,
};

/// Files that take each request in one piece.
pub(crate) trait WholeRequests: Files {
    /// Carries out a request.
    fn serve(&self, context: MaySleep<'_>, file: Self::File, text: &[u8]) -> Result;
}

/// How many readers of one file keep their text from one `read()` to the next.
const READERS: usize = 8;

/// What one reader found at offset 0.
struct Snapshot {
    /// The address of its open file.
    reader: usize,
    text: Message,
}

/// One file.
#[repr(C)]
#[pin_data]
struct Attribute<F: Files> {
    /// First, so that its address is ours.
    #[pin]
    raw: Opaque<bindings::bin_attribute>,
    name: [u8; 16],
    files: Arc<F>,
    file: F::File,
    /// Those of the latest readers.
    #[pin]
    texts: Mutex<KVec<Snapshot>>,
}

impl<F: WholeRequests> Attribute<F> {
    fn render(&self) -> Result<Message> {
        let text = Cell::new(Message::default());
        let is_whole = Cell::new(true);
        let print = |piece: core::fmt::Arguments<'_>| {
            let mut longer = text.take();
            if longer.write_fmt(piece).is_err() {
                is_whole.set(false);
            }
            text.set(longer);
        };
        for record in 0..self.files.records(self.file) {
            self.files.show(self.file, record, &Output(&print))?;
        }
        if !is_whole.get() {
            return Err(ENOMEM);
        }
        Ok(text.into_inner())
    }

    fn copy_text(&self, reader: usize, offset: usize, buffer: &mut [u8]) -> Result<usize> {
        let mut texts = self.texts.lock();
        if offset == 0 || texts.iter().all(|it| it.reader != reader) {
            texts.retain(|it| it.reader != reader);
            if texts.len() == READERS {
                texts.remove(0)?;
            }
            let text = self.render()?;
            texts.push(Snapshot { reader, text }, GFP_KERNEL)?;
        }
        let Snapshot { text, .. } = texts.iter().find(|it| it.reader == reader).ok_or(EINVAL)?;
        let rest = text.as_str().as_bytes().get(offset..).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        if rest.is_empty() {
            texts.retain(|it| it.reader != reader);
        }
        Ok(len)
    }

    /// # Safety
    ///
    /// Only sysfs calls it, as `write` if `WRITES` and otherwise as `read`, for an `Attribute<F>`.
    unsafe extern "C" fn transfer<const WRITES: bool>(
        open: *mut bindings::file,
        _: *mut bindings::kobject,
        raw: AttributePointer,
        buffer: *mut c_char,
        offset: bindings::loff_t,
        len: usize,
    ) -> isize {
        // SAFETY: `raw` is the first field of a `Self`, whose removal waits for this call.
        let this = unsafe { &*raw.cast::<Self>() };
        // SAFETY: sysfs lends a buffer of this size.
        let buffer = unsafe { core::slice::from_raw_parts_mut(buffer, len) };
        let result = if !query::pageinit_is_admin() {
            Err(EPERM)
        } else if WRITES {
            // SAFETY: It is a system call.
            let context = unsafe { MaySleep::new() };
            this.files.serve(context, this.file, buffer).map(|()| len)
        } else {
            this.copy_text(open as usize, offset as usize, buffer)
        };
        match result {
            Ok(len) => len as isize,
            Err(error) => error.to_errno() as isize,
        }
    }
}

/// The directory, removed when it is dropped.
///
/// # Invariants
///
/// We hold the only reference to `directory`, whose files are among `attributes`.
pub(crate) struct Directory<F: Files> {
    directory: NonNull<bindings::kobject>,
    attributes: KVec<Pin<KBox<Attribute<F>>>>,
}

// SAFETY: A kobject may be put from any task, and sysfs only reads the raw attributes.
unsafe impl<F: Files> Send for Directory<F> {}
// SAFETY: It has no method that takes `&self`.
unsafe impl<F: Files> Sync for Directory<F> {}

impl<F: WholeRequests> Directory<F> {
    /// Creates it, with its files.
    pub(crate) fn new(name: &CStr, files: &Arc<F>) -> Result<Self> {
        // SAFETY: The name is a C string, and the parent is set early in the boot, for ever.
        let directory =
            unsafe { bindings::kobject_create_and_add(name.as_char_ptr(), bindings::kernel_kobj) };
        let mut this = Self {
            directory: NonNull::new(directory).ok_or(ENOMEM)?,
            attributes: KVec::new(),
        };
        for &file in F::File::ALL {
            let attribute = pin_init!(Attribute {
                raw: Opaque::uninit(),
                name: c_name(file),
                files: files.clone(),
                file,
                texts <- new_mutex!(KVec::new()),
            });
            let attribute = KBox::pin_init(attribute, GFP_KERNEL)?;
            let raw = attribute.raw.get();
            let mut fields = bindings::bin_attribute::default();
            fields.attr.name = attribute.name.as_ptr();
            fields.attr.mode = F::mode(file);
            #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
            fields.attr.set_ignore_lockdep(true);
            fields.read = Some(Attribute::<F>::transfer::<false>);
            fields.write = Some(Attribute::<F>::transfer::<true>);
            this.attributes.push(attribute, GFP_KERNEL)?;
            // SAFETY: Nobody else has the attribute yet. It does not move, and outlives its file.
            to_result(unsafe {
                raw.write(fields);
                bindings::sysfs_create_bin_file(directory, raw)
            })?;
        }
        Ok(this)
    }
}

impl<F: Files> Drop for Directory<F> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. Deleting removes the files, and waits for their callbacks.
        unsafe {
            bindings::kobject_del(self.directory.as_ptr());
            bindings::kobject_put(self.directory.as_ptr());
        }
    }
}
