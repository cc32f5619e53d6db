// SPDX-License-Identifier: GPL-2.0

//! Memory that is shared with user space.

use super::{
    checked,
    ffi::{self, vm_area_struct},
    pages_available,
    rcu_shared::Header,
    yield_cpu, Shared, GFP,
};
use core::{marker::PhantomData, mem, ops::Deref, ptr::NonNull, slice, sync::atomic::AtomicU64};
use kernel::{bindings, error::to_result, prelude::*, sync::Arc};

pub(crate) use kernel::page::PAGE_SIZE;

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
        // SAFETY: The invariant has it from `__vmalloc`. A mapping holds the pages by itself.
        unsafe { bindings::kvfree(self.0.as_ptr().cast()) };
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
        if bytes / PAGE_SIZE > pages_available() {
            return Err(ENOMEM);
        }
        let start = checked(ffi::pmn_area_new(bytes))?.cast();
        // INVARIANT: The allocation is that call's, and the area is the whole of it.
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
        // INVARIANT: The words are some of ours, in the same allocation.
        Ok(Self {
            start: NonNull::from(words).cast(),
            length: words.len(),
            allocation: self.allocation.clone(),
        })
    }

    /// The word at `offset`.
    pub(crate) fn word(&self, offset: usize) -> Result<Word> {
        // INVARIANT: Eight bytes are one word.
        self.part(offset, 8).map(Word)
    }
}

impl Deref for Area {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: The invariant puts the words in pages that we hold: zeroed, and used as atomics.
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

    #[inline]
    fn deref(&self) -> &AtomicU64 {
        // SAFETY: The invariants give the area one word, in pages that it holds.
        unsafe { self.0.start.as_ref() }
    }
}

/// A mapping that `mmap` is setting up.
///
/// # Invariants
///
/// The pointer is the `vma` of an `mmap` file operation that is under way during `'a`.
pub(crate) struct Mapping<'a>(*mut vm_area_struct, PhantomData<&'a ()>);

impl Mapping<'_> {
    /// # Safety
    ///
    /// `vma` must be that of an `mmap` that is under way for as long as the result lives.
    pub(super) unsafe fn new(vma: *mut vm_area_struct) -> Self {
        // INVARIANT: It is what the caller promises.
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
        let mut address = 0;
        // SAFETY: The invariant has an `mmap` under way, which may change its `vma`.
        let length = unsafe { ffi::pmn_vma_restrict(self.0, *size, writable, &mut address) };
        let length = usize::try_from(length).map_err(|_| Error::from_errno(length as i32))?;
        for at in (0..length).step_by(PAGE_SIZE) {
            // SAFETY: The shim has seen that `length` bytes lie in the allocation, which is from
            // `__vmalloc`. They are the `vma`'s, from `address` on.
            to_result(unsafe {
                let page = bindings::vmalloc_to_page(start.as_ptr().byte_add(at).cast());
                bindings::vm_insert_page(self.0, address.wrapping_add(at), page)
            })?;
            yield_cpu();
        }
        // SAFETY: As for the first call. We borrow `owner` until the mapping has its own reference.
        unsafe {
            (*self.0).vm_private_data = owner.as_raw();
            (*self.0).vm_ops = &OPERATIONS.0;
            open(self.0);
        }
        Ok(())
    }
}

struct Operations(bindings::vm_operations_struct);

// SAFETY: Nobody writes to it, and the pointer to data that some configurations add is null.
unsafe impl Sync for Operations {}

static OPERATIONS: Operations = Operations(bindings::vm_operations_struct {
    open: Some(open),
    close: Some(close),
    // SAFETY: The rest are optional, and zero means none.
    ..unsafe { mem::zeroed() }
});

/// # Safety
///
/// The private data of `vma` must be a live `Shared`. The mapping gets a reference to it.
unsafe extern "C" fn open(vma: *mut vm_area_struct) {
    // SAFETY: Either `Mapping::map` borrows the owner, or the mapping being split or moved holds it.
    unsafe { Header::get((*vma).vm_private_data.cast()) };
}

/// # Safety
///
/// `vma` must have been opened, and gives up its reference.
unsafe extern "C" fn close(vma: *mut vm_area_struct) {
    // SAFETY: Each mapping took a reference when it was opened.
    unsafe { Header::put((*vma).vm_private_data.cast()) };
}
