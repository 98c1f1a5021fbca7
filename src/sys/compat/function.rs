// SPDX-License-Identifier: GPL-2.0

//! Kernel functions as types, so that their arguments keep theirs.

use crate::{base::AtomicWord, report::reason::Reason, sys::live::Live};
use core::marker::PhantomData;
use kernel::prelude::*;

/// The argument registers of a call. Those that the function lacks, and the upper bits of narrow
/// ones, are junk.
pub(crate) type Words = [usize; 6];

/// A value that is passed in one general register.
pub(crate) trait Word: Copy {
    fn from_word(word: usize) -> Self;
    fn to_word(self) -> usize;
}

macro_rules! words {
    ($(impl$(<$parameter:ident>)? for $type:ty;)+) => {$(
        impl$(<$parameter>)? Word for $type {
            #[inline]
            fn from_word(word: usize) -> Self {
                word as Self
            }

            fn to_word(self) -> usize {
                self as usize
            }
        }
    )+};
}

words! {
    impl for i32; impl for u32; impl for u64; impl for isize; impl for usize;
    impl<T> for *mut T; impl<T> for *const T;
}

impl Word for bool {
    fn from_word(word: usize) -> Self {
        word as u8 != 0
    }

    fn to_word(self) -> usize {
        self.into()
    }
}

impl Word for () {
    fn from_word(_: usize) {}

    fn to_word(self) -> usize {
        0
    }
}

/// A callback is only ever passed to the kernel, so none is made from a word.
impl<A, B> Word for Option<unsafe extern "C" fn(A, B)> {
    fn from_word(_: usize) -> Self {
        None
    }

    fn to_word(self) -> usize {
        self.map_or(0, |callback| callback as usize)
    }
}

/// The type that bindgen gives a pointer to a C function.
pub(crate) trait Signature {
    /// Its parameters, as a tuple.
    type Arguments: Copy;
    type Result: Word;

    fn decode(words: Words) -> Self::Arguments;
    fn encode(arguments: Self::Arguments) -> Words;
}

macro_rules! signatures {
    ($(($($type:ident $index:tt),+))+) => {$(
        impl<$($type: Word,)+ R: Word> Signature for Option<unsafe extern "C" fn($($type),+) -> R> {
            type Arguments = ($($type,)+);
            type Result = R;

            fn decode(words: Words) -> Self::Arguments {
                ($($type::from_word(words[$index]),)+)
            }

            fn encode(arguments: Self::Arguments) -> Words {
                let mut words = Words::default();
                $(words[$index] = arguments.$index.to_word();)+
                words
            }
        }
    )+};
}

signatures! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// An address that is found once, and read at each call.
pub(crate) struct Address(AtomicWord);

impl Address {
    pub(in crate::sys) const fn unknown() -> Self {
        Self(AtomicWord::new())
    }

    #[inline]
    pub(crate) fn get(&self) -> usize {
        self.0.load() as usize
    }

    pub(in crate::sys) fn set(&self, address: usize) {
        self.0.store(address as u64);
    }
}

/// The most rows that `functions.h` can have.
pub(in crate::sys) const MAX_FUNCTIONS: usize = 32;

/// What the module knows about one function.
///
/// # Invariants
///
/// `entry` is zero, or is where a call of the function may begin without being redirected. Then
/// `is_checked` holds, and `site` is where the function can be redirected, or zero.
pub(crate) struct Function {
    pub(crate) name: &'static CStr,
    /// Whether the kernel declares it as we do.
    pub(in crate::sys) is_checked: bool,
    pub(in crate::sys) entry: Address,
    pub(in crate::sys) site: Address,
    /// Its row, which is below [`MAX_FUNCTIONS`].
    pub(in crate::sys) number: usize,
}

/// Whether no signature counts as checked.
static DISTRUSTS: AtomicWord = AtomicWord::new();

/// Makes every function that has not been found yet look as if it had another signature.
pub(crate) fn distrust_signatures() {
    DISTRUSTS.store(1);
}

impl Function {
    /// Where it can be redirected, or zero.
    #[inline]
    pub(crate) fn site(&self) -> usize {
        self.site.get()
    }

    /// Refuses a function that must be neither redirected nor called.
    pub(crate) fn check(&self) -> Result<(), Reason> {
        if !self.is_checked || DISTRUSTS.load() != 0 {
            return Err(Reason::Signature);
        }
        Ok(())
    }
}

/// Decides where a call goes.
pub(crate) trait Dispatch: 'static {
    /// The address of what is to run in place of the function at `site`, with the same
    /// registers, if anything is. It runs in any context.
    ///
    /// # Safety
    ///
    /// These are the site and the arguments of a call that an attachment has caught, and the
    /// caller goes to the result.
    unsafe fn divert(site: usize, arguments: impl Fn() -> Words) -> Option<usize>;
}

/// A row of `functions.h`.
pub(crate) trait Known: 'static {
    type Signature: Signature;

    fn function() -> &'static Function;
}

/// The arguments of `K`, as a tuple.
pub(crate) type Arguments<K> = <<K as Known>::Signature as Signature>::Arguments;
/// What `K` returns.
pub(crate) type Returned<K> = <<K as Known>::Signature as Signature>::Result;

/// The kernel's own code of `K`, past any redirection.
///
/// # Invariants
///
/// A call of `K` may begin at the address, and its signature has been checked.
pub(crate) struct Original<K>(usize, PhantomData<K>);

impl<K> Clone for Original<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Original<K> {}

impl<K: Known> Original<K> {
    /// `None` until the function has been found.
    #[inline]
    pub(crate) fn found() -> Option<Self> {
        // INVARIANT: By that of `Function`.
        Some(Self(K::function().entry.get(), PhantomData)).filter(|it| it.0 != 0)
    }

    /// # Safety
    ///
    /// `arguments` are what the function requires, and it may be called here.
    pub(crate) unsafe fn call(self, arguments: Arguments<K>) -> Returned<K> {
        #[rustfmt::skip]
        extern "C" {
            fn pageinit_enter(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, address: usize) -> usize;
        }
        let [a, b, c, d, e, f] = K::Signature::encode(arguments);
        // SAFETY: By the invariants this is a call of the function, with the registers that it
        // expects. Those that it lacks do no harm.
        Word::from_word(unsafe { pageinit_enter(a, b, c, d, e, f, self.0) })
    }
}

/// A function that is given an object which outlives the call.
///
/// # Safety
///
/// [`HasSubject::subject`] picks such an argument.
pub(crate) unsafe trait HasSubject: Known {
    type Subject;

    fn subject(arguments: Arguments<Self>) -> *mut Self::Subject;
}

/// A call of `K` that has been diverted.
///
/// # Invariants
///
/// This task has made it with `arguments`, and it does not return during `'a`. The function's own
/// code has not done its work.
pub(crate) struct Call<'a, K: Known> {
    original: Original<K>,
    arguments: Arguments<K>,
    in_progress: PhantomData<&'a *mut ()>,
}

impl<'a, K: Known> Call<'a, K> {
    /// # Safety
    ///
    /// The invariants hold.
    #[inline]
    pub(crate) unsafe fn new(arguments: Arguments<K>) -> Self {
        Self {
            // INVARIANT: Only a function that has been found can be diverted.
            original: Original(K::function().entry.get(), PhantomData),
            arguments,
            in_progress: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn arguments(&self) -> Arguments<K> {
        self.arguments
    }

    /// For running the function with other arguments, or more than once.
    #[inline]
    pub(crate) fn original(&self) -> Original<K> {
        self.original
    }

    /// The object that it is about.
    #[inline]
    pub(crate) fn subject(&self) -> &'a Live<K::Subject>
    where
        K: HasSubject,
    {
        // SAFETY: It outlives the call.
        unsafe { Live::from_raw(K::subject(self.arguments)) }
    }

    /// Runs the function as if nothing were hooked.
    #[inline]
    pub(crate) fn proceed(self) -> Returned<K> {
        // SAFETY: By the invariants this is the call that its caller has made, and it runs once.
        unsafe { self.original.call(self.arguments) }
    }
}
