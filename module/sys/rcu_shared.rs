// SPDX-License-Identifier: GPL-2.0

//! Shared ownership for what interrupts and probes can still be looking at.
//!
//! ```text
//!   live ── last drop ──► buried ── grace period ──► dropped and freed, in a workqueue
//! ```
//!
//! So nobody waits for a grace period, a reference may be dropped in any context but NMI, and the
//! value's own `drop` may sleep.

use super::{ffi, workqueue::enqueue, yield_cpu, Rcu, GFP};
use core::{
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
use kernel::{
    bindings::{self, callback_head},
    prelude::*,
    types::Opaque,
};

/// How many values are buried and not yet freed.
static BURIED: AtomicUsize = AtomicUsize::new(0);

/// Those whose grace periods have ended, linked through their graves.
static RIPE: AtomicPtr<callback_head> = AtomicPtr::new(ptr::null_mut());

/// The part of every shared value that does not depend on its type.
#[repr(C)]
pub(super) struct Header {
    grave: Opaque<callback_head>,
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
            unsafe { bindings::call_rcu(header.cast(), Some(grace_ended)) };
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
    // SAFETY: `Shared::new` leaked this box, and the caller has the last pointer to it.
    drop(unsafe { KBox::from_raw(header.cast::<Inner<T>>()) });
}

/// # Safety
///
/// `grave` must start a `Header` that was buried a grace period ago.
unsafe extern "C" fn grace_ended(grave: *mut callback_head) {
    let mut first = RIPE.load(Relaxed);
    loop {
        // SAFETY: RCU has finished with the grave, and nobody else has it until it is listed.
        unsafe { (*grave).next = first };
        match RIPE.compare_exchange_weak(first, grave, Release, Relaxed) {
            Ok(_) => break,
            Err(other) => first = other,
        }
    }
    // SAFETY: The queue and the work are static.
    unsafe { enqueue(bindings::system_long_wq, &raw mut ffi::pmn_reclaim_work) };
}

#[no_mangle]
pub(super) extern "C" fn pmn_on_reclaim(_: *mut ffi::work_struct) {
    let mut next = RIPE.swap(ptr::null_mut(), Acquire);
    while !next.is_null() {
        let header = next.cast::<Header>();
        // SAFETY: The swap gave the list to us alone. Each count in it is zero, and the readers
        // that held no count have gone.
        unsafe {
            next = (*next).next;
            ((*header).free)(header);
        }
        BURIED.fetch_sub(1, Release);
        yield_cpu();
    }
}

/// Waits for what is buried now to be freed.
fn flush() {
    // SAFETY: The first has no preconditions, and the work is static.
    unsafe {
        bindings::rcu_barrier();
        bindings::flush_work(&raw mut ffi::pmn_reclaim_work);
    }
}

/// A counted reference to a `T` that outlives its last reference by a grace period.
///
/// # Invariants
///
/// The pointer came from `Shared::new`, and this owns one of its references.
#[repr(transparent)]
pub(crate) struct Shared<T: Send + Sync + 'static>(NonNull<Inner<T>>);

// SAFETY: It only gives `&T`, and drops `T` on another thread; `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T: Send + Sync> Shared<T> {
    pub(crate) fn new(value: T) -> Result<Self> {
        let header = Header {
            grave: Opaque::uninit(),
            references: AtomicUsize::new(1),
            free: free::<T>,
        };
        let inner = KBox::new(Inner { header, value }, GFP)?;
        // INVARIANT: The one reference is ours.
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
    #[inline]
    pub(super) unsafe fn borrow_raw<'a>(raw: *mut c_void) -> &'a T {
        // SAFETY: It points to an `Inner<T>` that outlives `'a`, and values are only ever shared.
        unsafe { &(*raw.cast::<Inner<T>>()).value }
    }
}

impl<T: Send + Sync> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: The reference of the invariant keeps it alive.
        unsafe { Self::borrow_raw(self.as_raw()) }
    }
}

impl<T: Send + Sync> Clone for Shared<T> {
    fn clone(&self) -> Self {
        // SAFETY: We hold the reference of the invariant.
        unsafe { Header::get(self.as_raw().cast()) };
        // INVARIANT: The clone gets the new reference.
        Self(self.0)
    }
}

impl<T: Send + Sync> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { Header::put(self.as_raw().cast()) };
    }
}

/// An `Option<Shared<T>>` that can be read, without writing anything, while it is replaced.
///
/// Like any cell it is invariant in `T`, or `set` could put in a supertype of what `get` gives.
///
/// # Invariants
///
/// The pointer is null, or came from `Shared::<T>::into_raw`.
pub(crate) struct RcuCell<T: Send + Sync + 'static>(AtomicPtr<c_void>, PhantomData<fn(T) -> T>);

impl<T: Send + Sync> RcuCell<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline]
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
        // INVARIANT: It is null, or from `into_raw`.
        let old = self.0.swap(new, AcqRel);
        if !old.is_null() {
            // SAFETY: The invariant gives the old pointer a reference, and the swap gave it to us.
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
        flush();
    }
    any
}

/// Its drop waits until everything is freed, so that the module's code can go.
pub(crate) struct Reclaimer;

impl Drop for Reclaimer {
    fn drop(&mut self) {
        while reclaim() {}
        // The count drops before the callback and the work have returned.
        flush();
        super::wait_for_probes();
    }
}
