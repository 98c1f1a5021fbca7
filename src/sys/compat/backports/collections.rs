// SPDX-License-Identifier: GPL-2.0

//! Methods of a vector.

use kernel::{alloc::Allocator, prelude::*};

/// Those that an older one lacks.
pub trait KVecExt<T> {
    /// Appends `value` if that needs no allocation, and otherwise returns it.
    fn push_within_capacity(&mut self, value: T) -> Result<(), T>;
    /// Takes the last value.
    fn pop(&mut self) -> Option<T>;
    /// Takes the value at `index`, and closes the gap.
    fn remove(&mut self, index: usize) -> Result<T>;
    /// Drops the values that `keeps` refuses.
    fn retain(&mut self, keeps: impl FnMut(&mut T) -> bool);
    /// Drops all but the first `len` values.
    fn truncate(&mut self, len: usize);
    /// Takes `count` more values as its own.
    ///
    /// # Safety
    ///
    /// They have been written to its spare capacity.
    unsafe fn inc_len(&mut self, count: usize);
    /// Drops all values.
    fn clear(&mut self) {
        self.truncate(0);
    }
}

impl<T, A: Allocator> KVecExt<T> for Vec<T, A> {
    fn push_within_capacity(&mut self, value: T) -> Result<(), T> {
        let len = self.len();
        let Some(place) = self.spare_capacity_mut().first_mut() else {
            return Err(value);
        };
        place.write(value);
        // SAFETY: One more value has been written, within the capacity.
        unsafe { self.set_len(len + 1) };
        Ok(())
    }

    fn pop(&mut self) -> Option<T> {
        let last = self.len().checked_sub(1)?;
        // SAFETY: The last value is no longer the vector's, and is read once.
        unsafe {
            self.set_len(last);
            Some(self.as_ptr().add(last).read())
        }
    }

    fn remove(&mut self, index: usize) -> Result<T> {
        let rest = self.get_mut(index..).filter(|it| !it.is_empty());
        rest.ok_or(EINVAL)?.rotate_left(1);
        self.pop().ok_or(EINVAL)
    }

    fn retain(&mut self, mut keeps: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len() {
            if keeps(&mut self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        self.truncate(kept);
    }

    unsafe fn inc_len(&mut self, count: usize) {
        // SAFETY: As the caller promises.
        unsafe { self.set_len(self.len() + count) };
    }

    fn truncate(&mut self, len: usize) {
        while self.len() > len {
            self.pop();
        }
    }
}
