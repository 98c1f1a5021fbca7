// SPDX-License-Identifier: GPL-2.0

//! A directory in `/sys/kernel`, which lockdown leaves open and which needs no debugfs.
//!
//! Its files are binary attributes, since others end after one page.

use super::Files;
use crate::{
    base::Message,
    report::output::Output,
    sys::{context::MaySleep, query},
    text::Named,
};
use core::{cell::RefCell, fmt::Write, ptr::NonNull};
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
    /// What the latest readers found at offset 0, by the address of their open file.
    #[pin]
    texts: Mutex<KVec<(usize, Message)>>,
}

impl<F: WholeRequests> Attribute<F> {
    fn render(&self) -> Result<Message> {
        let text = RefCell::new((Message::default(), Ok(())));
        let print = |piece: core::fmt::Arguments<'_>| {
            let Ok(mut text) = text.try_borrow_mut() else {
                return;
            };
            let (text, result) = &mut *text;
            *result = result.and(text.write_fmt(piece));
        };
        for record in 0..self.files.records(self.file) {
            self.files.show(self.file, record, &Output(&print))?;
        }
        let (text, result) = text.into_inner();
        result.map(|()| text).map_err(|_| ENOMEM)
    }

    fn copy_text(&self, reader: usize, offset: usize, buffer: &mut [u8]) -> Result<usize> {
        let mut texts = self.texts.lock();
        if offset == 0 || texts.iter().all(|it| it.0 != reader) {
            texts.retain(|it| it.0 != reader);
            if texts.len() == READERS {
                texts.remove(0)?;
            }
            texts.push((reader, self.render()?), GFP_KERNEL)?;
        }
        let text = texts.iter().find(|it| it.0 == reader).ok_or(EINVAL)?;
        let rest = text.1.as_str().as_bytes().get(offset..).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        if rest.is_empty() {
            texts.retain(|it| it.0 != reader);
        }
        Ok(len)
    }

    /// # Safety
    ///
    /// Only sysfs calls it, as `write` if `WRITES` and otherwise as `read`, for an `Attribute<F>`.
    unsafe extern "C" fn transfer<const WRITES: bool>(
        open: *mut bindings::file,
        _: *mut bindings::kobject,
        raw: *const bindings::bin_attribute,
        buffer: *mut c_char,
        offset: bindings::loff_t,
        len: usize,
    ) -> isize {
        // SAFETY: `raw` is the first field of a `Self`, whose removal waits for this call. sysfs
        // lends a buffer of this size.
        let (this, buffer) = unsafe {
            (
                &*raw.cast::<Self>(),
                core::slice::from_raw_parts_mut(buffer, len),
            )
        };
        let result = if !query::pageinit_is_admin() {
            Err(EPERM)
        } else if WRITES {
            // SAFETY: It is a system call.
            let context = unsafe { MaySleep::new() };
            this.files.serve(context, this.file, buffer).map(|()| len)
        } else {
            this.copy_text(open as usize, offset as usize, buffer)
        };
        result.map_or_else(|error| error.to_errno() as isize, |len| len as isize)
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
                raw: Opaque::zeroed(),
                name: F::name(file),
                files: files.clone(),
                file,
                texts <- new_mutex!(KVec::new()),
            });
            let attribute = KBox::pin_init(attribute, GFP_KERNEL)?;
            let (raw, mut fields) = (attribute.raw.get(), bindings::bin_attribute::default());
            (fields.attr.name, fields.attr.mode) = (attribute.name.as_ptr(), F::mode(file));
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
