// SPDX-License-Identifier: GPL-2.0

//! Memory that is shared with user space.

use super::{checked, shared::Header, Foreign, Shared, GFP};
use core::{marker::PhantomData, ops::Deref, ptr::NonNull, slice, sync::atomic::AtomicU64};
use kernel::{error::to_result, prelude::*, sync::Arc};

pub(crate) use kernel::page::PAGE_SIZE;

unsafe extern "C" {
    safe fn pmn_area_new(size: usize) -> *mut AtomicU64;
    fn pmn_area_map(
        vma: *mut Foreign,
        area: *mut AtomicU64,
        size: usize,
        writable: bool,
        owner: *mut Header,
    ) -> i32;
}

/// # Invariants
///
/// The pointer came from `pmn_area_new`, for that many bytes.
struct Allocation(NonNull<AtomicU64>, usize);

// SAFETY: The memory is only used as atomics, and any thread may free it.
unsafe impl Send for Allocation {}
// SAFETY: As above.
unsafe impl Sync for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it came from `__vmalloc`. A mapping holds its own references
        // to the pages.
        unsafe { kernel::bindings::kvfree(self.0.as_ptr().cast()) };
    }
}

/// Zeroed pages, or a part of them. They are atomics, because user space may use them at any time.
///
/// # Invariants
///
/// `start` and the `length` words after it lie in `allocation`.
pub(crate) struct Area {
    start: NonNull<AtomicU64>,
    length: usize,
    allocation: Arc<Allocation>,
}

// SAFETY: As for `Allocation`.
unsafe impl Send for Area {}
// SAFETY: As for `Allocation`.
unsafe impl Sync for Area {}

impl Area {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        let start = checked(pmn_area_new(bytes))?;
        Ok(Self {
            start,
            length: bytes / 8,
            allocation: Arc::new(Allocation(start, bytes), GFP)?,
        })
    }

    /// The `bytes` bytes at `offset`, as an area that keeps the whole alive.
    pub(crate) fn part(&self, offset: usize, bytes: usize) -> Result<Self> {
        let rest = self.get(offset / 8..).ok_or(EINVAL)?;
        let words = rest.get(..bytes / 8).ok_or(EINVAL)?;
        Ok(Self {
            start: NonNull::from(words).cast(),
            length: words.len(),
            allocation: self.allocation.clone(),
        })
    }

    /// The word at `offset`.
    pub(crate) fn word(&self, offset: usize) -> Result<Word> {
        self.part(offset, 8).map(Word)
    }
}

impl Deref for Area {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: By the invariant; the pages were zeroed, and are only used as atomics.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

/// One word of an [`Area`].
///
/// # Invariants
///
/// The area's length is 1.
pub(crate) struct Word(Area);

impl Deref for Word {
    type Target = AtomicU64;

    #[inline(always)]
    fn deref(&self) -> &AtomicU64 {
        // SAFETY: By the invariants, the word exists.
        unsafe { self.0.start.as_ref() }
    }
}

/// A mapping that `mmap` is setting up.
///
/// # Invariants
///
/// The pointer is the `vma` of an `mmap` file operation that is under way during `'a`.
pub(crate) struct Mapping<'a>(*mut Foreign, PhantomData<&'a ()>);

impl Mapping<'_> {
    /// # Safety
    ///
    /// See the invariant.
    pub(super) unsafe fn new(vma: *mut Foreign) -> Self {
        Self(vma, PhantomData)
    }

    /// Maps the allocation that `area` lies in, from its start, and holds `owner` until unmapped.
    pub(crate) fn map<T: Send + Sync>(
        self,
        area: &Area,
        writable: bool,
        owner: &Shared<T>,
    ) -> Result {
        let Allocation(start, size) = &*area.allocation;
        // SAFETY: By the invariants of `self` and `Allocation`. The shim checks the length, and
        // takes its own reference to `owner`.
        to_result(unsafe {
            pmn_area_map(
                self.0,
                start.as_ptr(),
                *size,
                writable,
                owner.as_raw().cast(),
            )
        })
    }
}

/// # Safety
///
/// `owner` must be a live `Shared`. The mapping gets a reference to it.
#[no_mangle]
unsafe extern "C" fn pmn_on_vma_open(owner: *mut Header) {
    // SAFETY: Either `Mapping::map` borrows `owner`, or the mapping being split or moved holds it.
    unsafe { Header::get(owner) };
}

/// # Safety
///
/// The mapping gives up its reference to `owner`.
#[no_mangle]
unsafe extern "C" fn pmn_on_vma_close(owner: *mut Header) {
    // SAFETY: Each mapping took a reference when it was opened.
    unsafe { Header::put(owner) };
}
