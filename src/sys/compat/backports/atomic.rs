// SPDX-License-Identifier: GPL-2.0

//! `atomic64_t`. Every operation is the kernel's, so its memory model holds.

use core::cell::UnsafeCell;

// They are in `helpers.c`. Those that change the word are fully ordered.
extern "C" {
    fn pageinit_atomic_read(word: *mut u64) -> u64;
    fn pageinit_atomic_read_acquire(word: *mut u64) -> u64;
    fn pageinit_atomic_set_release(word: *mut u64, value: u64);
    fn pageinit_atomic_fetch_add(word: *mut u64, value: u64) -> u64;
    fn pageinit_atomic_xchg(word: *mut u64, value: u64) -> u64;
    fn pageinit_atomic_cmpxchg(word: *mut u64, old: u64, new: u64) -> u64;
}

/// The least ordering that an operation has.
#[derive(Clone, Copy)]
pub enum Order {
    /// None.
    Relaxed,
    /// Before all that follows.
    Acquire,
    /// After all that precedes.
    Release,
    /// Both, and as if by a barrier on either side.
    Full,
}

/// A type that is 64 bits of any value.
pub trait Word: Copy {
    /// Those bits.
    fn to_bits(self) -> u64;
    /// The reverse.
    fn from_bits(bits: u64) -> Self;
}

macro_rules! words {
    ($(impl$(<$parameter:ident>)? for $type:ty;)+) => {$(
        impl$(<$parameter>)? Word for $type {
            #[inline]
            fn to_bits(self) -> u64 {
                self as u64
            }

            #[inline]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }
    )+};
}

words! { impl for u64; impl for usize; impl<T> for *mut T; }

/// A word that threads share.
#[repr(transparent)]
pub struct Atomic<T: Word>(UnsafeCell<T>);

// SAFETY: Every access is atomic, and a pointer in it is only a number here.
unsafe impl<T: Word> Sync for Atomic<T> {}
// SAFETY: As above.
unsafe impl<T: Word> Send for Atomic<T> {}

impl<T: Word> Atomic<T> {
    /// One with this value.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// The one at `word`.
    ///
    /// # Safety
    ///
    /// That is valid and aligned during `'a`, and only changed atomically.
    pub unsafe fn from_ptr<'a>(word: *mut T) -> &'a Self {
        // SAFETY: As the caller promises, and the layouts are the same.
        unsafe { &*word.cast() }
    }

    /// Its address.
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }

    /// Reads it.
    #[inline]
    pub fn load(&self, order: Order) -> T {
        // SAFETY: It is an aligned word, as in each method below.
        T::from_bits(unsafe {
            match order {
                Order::Relaxed => pageinit_atomic_read(self.as_ptr().cast()),
                _ => pageinit_atomic_read_acquire(self.as_ptr().cast()),
            }
        })
    }

    /// Writes it.
    #[inline]
    pub fn store(&self, value: T, _: Order) {
        // SAFETY: As in `load`.
        unsafe { pageinit_atomic_set_release(self.as_ptr().cast(), value.to_bits()) };
    }

    /// Adds to it, and returns the old value.
    #[inline]
    pub fn fetch_add(&self, value: T, _: Order) -> T {
        // SAFETY: As in `load`.
        T::from_bits(unsafe { pageinit_atomic_fetch_add(self.as_ptr().cast(), value.to_bits()) })
    }

    /// Adds to it.
    #[inline]
    pub fn add(&self, value: T, order: Order) {
        self.fetch_add(value, order);
    }

    /// Takes from it, and returns the old value.
    #[inline]
    pub fn fetch_sub(&self, value: T, order: Order) -> T {
        self.fetch_add(T::from_bits(value.to_bits().wrapping_neg()), order)
    }

    /// Replaces it, and returns the old value.
    #[inline]
    pub fn xchg(&self, value: T, _: Order) -> T {
        // SAFETY: As in `load`.
        T::from_bits(unsafe { pageinit_atomic_xchg(self.as_ptr().cast(), value.to_bits()) })
    }

    /// Replaces `old` by `new`, or returns what it found.
    #[inline]
    pub fn cmpxchg(&self, old: T, new: T, _: Order) -> Result<T, T> {
        let (old, new) = (old.to_bits(), new.to_bits());
        // SAFETY: As in `load`.
        let found = unsafe { pageinit_atomic_cmpxchg(self.as_ptr().cast(), old, new) };
        if found == old {
            Ok(T::from_bits(found))
        } else {
            Err(T::from_bits(found))
        }
    }
}
