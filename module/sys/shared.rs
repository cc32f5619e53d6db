// SPDX-License-Identifier: GPL-2.0

//! Shared ownership for what interrupts and probes can still be looking at.
//!
//! ```text
//!   live ── last drop ──► buried ── grace period ──► dropped and freed, in a workqueue
//! ```
//!
//! So nobody waits for a grace period, a reference may be dropped in any context but NMI, and the
//! value's own `drop` may sleep.

use super::{Rcu, GFP};
use core::{
    cell::UnsafeCell,
    ffi::c_void,
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::Deref,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr, AtomicUsize,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};
use kernel::prelude::*;

unsafe extern "C" {
    fn pmn_bury(header: *mut Header);
    safe fn pmn_reclaim_now();
}

/// How many values are buried and not yet freed.
static BURIED: AtomicUsize = AtomicUsize::new(0);

/// The part of every shared value that does not depend on its type.
#[repr(C)]
pub(super) struct Header {
    grave: UnsafeCell<[usize; 2]>,
    /// Each reference takes memory, so this cannot overflow.
    references: AtomicUsize,
    free: unsafe extern "C" fn(*mut Header),
}

impl Header {
    /// # Safety
    ///
    /// The caller must hold a reference to `header`.
    pub(super) unsafe fn get(header: *mut Header) {
        // SAFETY: The caller's reference keeps it alive.
        unsafe { &(*header).references }.fetch_add(1, Relaxed);
    }

    /// # Safety
    ///
    /// The caller gives up a reference to `header`.
    pub(super) unsafe fn put(header: *mut Header) {
        // SAFETY: The caller's reference keeps it alive.
        if unsafe { &(*header).references }.fetch_sub(1, AcqRel) == 1 {
            BURIED.fetch_add(1, Relaxed);
            // SAFETY: The count reaches zero only once, so the grave is unused.
            unsafe { pmn_bury(header) };
        }
    }
}

#[repr(C)]
struct Inner<T> {
    header: Header,
    value: T,
}

/// # Safety
///
/// `header` must start an `Inner<T>` from `Shared::new` that nothing refers to any more.
unsafe extern "C" fn free<T>(header: *mut Header) {
    // SAFETY: By the caller's promise.
    drop(unsafe { KBox::from_raw(header.cast::<Inner<T>>()) });
}

/// # Safety
///
/// `header` must have been buried a grace period ago, and not yet handed back.
#[no_mangle]
unsafe extern "C" fn pmn_on_reclaim(header: *mut Header) {
    // SAFETY: The shim hands back each buried header once, after a grace period. Its count is
    // zero, and the readers that held no count have gone.
    unsafe { ((*header).free)(header) };
    BURIED.fetch_sub(1, Release);
}

/// A counted reference to a `T` that outlives its last reference by a grace period.
///
/// # Invariants
///
/// The pointer came from `Shared::new`, and this owns one of its references.
pub(crate) struct Shared<T: Send + Sync + 'static>(NonNull<Inner<T>>);

// SAFETY: It only gives `&T`, and drops `T` on another thread; `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T: Send + Sync> Shared<T> {
    pub(crate) fn new(value: T) -> Result<Self> {
        let header = Header {
            grave: UnsafeCell::new([0; 2]),
            references: AtomicUsize::new(1),
            free: free::<T>,
        };
        let inner = KBox::new(Inner { header, value }, GFP)?;
        Ok(Self(NonNull::from(KBox::leak(inner))))
    }

    /// The pointer that stands for this value in C. It owns no reference.
    pub(super) fn as_raw(&self) -> *mut c_void {
        self.0.as_ptr().cast()
    }

    /// Like `as_raw`, but the pointer takes over this reference.
    pub(super) fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).as_raw()
    }

    /// # Safety
    ///
    /// `raw` must come from `into_raw` for this `T`, and gives up its reference.
    pub(super) unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: `into_raw` never gives null.
        Self(unsafe { NonNull::new_unchecked(raw.cast()) })
    }

    /// # Safety
    ///
    /// `raw` must come from `as_raw` or `into_raw` for this `T`, and not be freed during `'a`.
    #[inline(always)]
    pub(super) unsafe fn borrow_raw<'a>(raw: *mut c_void) -> &'a T {
        // SAFETY: By the caller's promise.
        unsafe { &(*raw.cast::<Inner<T>>()).value }
    }
}

impl<T: Send + Sync> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: By the invariant, our reference keeps it alive.
        unsafe { Self::borrow_raw(self.as_raw()) }
    }
}

impl<T: Send + Sync> Clone for Shared<T> {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant, we hold a reference.
        unsafe { Header::get(self.as_raw().cast()) };
        Self(self.0)
    }
}

impl<T: Send + Sync> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, we hold a reference.
        unsafe { Header::put(self.as_raw().cast()) };
    }
}

/// An `Option<Shared<T>>` that can be read, without writing anything, while it is replaced.
///
/// # Invariants
///
/// The pointer is null, or came from `Shared::<T>::into_raw`.
pub(crate) struct RcuCell<T: Send + Sync + 'static>(AtomicPtr<c_void>, PhantomData<Shared<T>>);

impl<T: Send + Sync> RcuCell<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get<'a>(&self, _rcu: &'a Rcu) -> Option<&'a T> {
        let raw = NonNull::new(self.0.load(Acquire))?;
        // SAFETY: The cell held a reference after this read-side section began, so the value is
        // not freed until it has ended.
        Some(unsafe { Shared::borrow_raw(raw.as_ptr()) })
    }

    /// A reference that may be held while sleeping.
    // Its successor, `try_update`, needs Rust 1.95.
    #[allow(deprecated)]
    pub(crate) fn share(&self) -> Option<Shared<T>> {
        Rcu::read(|_| loop {
            let raw = NonNull::new(self.0.load(Acquire))?.as_ptr();
            // SAFETY: As in `get`.
            let references = unsafe { &(*raw.cast::<Header>()).references };
            let revive = |count: usize| (count != 0).then(|| count.wrapping_add(1));
            // A count of zero means that the cell has just been given another value.
            if references.fetch_update(Acquire, Acquire, revive).is_ok() {
                // SAFETY: We have just taken a reference.
                return Some(unsafe { Shared::from_raw(raw) });
            }
        })
    }

    pub(crate) fn set(&self, value: Option<Shared<T>>) {
        let new = value.map_or(ptr::null_mut(), Shared::into_raw);
        let old = self.0.swap(new, AcqRel);
        if !old.is_null() {
            // SAFETY: By the invariant; the swap gave the cell's reference to us alone.
            unsafe { Header::put(old.cast()) };
        }
    }
}

impl<T: Send + Sync> Drop for RcuCell<T> {
    fn drop(&mut self) {
        self.set(None);
    }
}

/// Frees what is buried now, which may bury more. Returns false if nothing was. Sleeps.
pub(crate) fn reclaim() -> bool {
    let any = BURIED.load(Acquire) != 0;
    if any {
        pmn_reclaim_now();
    }
    any
}

/// Its drop waits until everything is freed, so that the module's code can go.
pub(crate) struct Reclaimer;

impl Drop for Reclaimer {
    fn drop(&mut self) {
        while reclaim() {}
        // The count drops before the callback and the work have returned.
        pmn_reclaim_now();
        super::wait_for_probes();
    }
}
