// SPDX-License-Identifier: MIT OR Apache-2.0

//! A hardware event of one thread, which that thread reads with no system call.
//!
//! Perf's mapped page says which register holds the event, and what to add to it. The kernel changes
//! the page only while the thread is interrupted, and then raises its sequence number.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{compiler_fence, Ordering::SeqCst};

use perf_event_open_sys::bindings::perf_event_mmap_page as Header;
use pmu_notify_common::spec::Spec;

use super::event::{self, Event};
use super::{registers, ring};
use crate::os::Mapping;
use crate::reasons::Refusal;

// Bits of `capabilities`.
const HAS_REGISTER: u64 = 1 << 2;
const HAS_TIME: u64 = 1 << 3;
const HAS_SHORT_TIMER: u64 = 1 << 5;

/// The count, the time enabled and the time running.
pub(super) type Figures = [u64; 3];

/// Invariant: every CPU has the same PMU, and `mapping` is the event's first page.
pub(super) struct Page {
    event: Event,
    mapping: Mapping,
}

// SAFETY: the page is only read, and each read expects the kernel to change it.
unsafe impl Sync for Page {}

/// Invariant: it is the mapped header of a `Page`, which it borrows. Unlike that, it stays in a register.
#[derive(Clone, Copy)]
struct View<'a>(*const Header, PhantomData<&'a Page>);

/// Reads a field of a `View`.
macro_rules! field {
    ($page:ident . $($name:ident).+) => {
        // SAFETY: by its invariant the header is mapped, and any bytes are a value of the field.
        unsafe { (&raw const (*$page.0).$($name).+).read_volatile() }
    };
}

impl View<'_> {
    /// What is read between two of these holds together, if they are equal.
    #[inline(always)]
    fn sequence(self) -> u32 {
        compiler_fence(SeqCst);
        let sequence = field!(self.lock);
        compiler_fence(SeqCst);
        sequence
    }

    /// The times enabled and running. Gives `None` if the timer has turned out to be unsteady.
    #[inline(always)]
    fn times_once(self) -> Option<(u64, u64)> {
        let (mut ticks, has) = (
            registers::timer(),
            field!(self.__bindgen_anon_1.capabilities),
        );
        if has & HAS_TIME == 0 {
            return None;
        }
        if has & HAS_SHORT_TIMER != 0 {
            let base = field!(self.time_cycles);
            ticks = base.wrapping_add(ticks.wrapping_sub(base) & field!(self.time_mask));
        }
        // In two parts, as the product may need more than 64 bits.
        let (shift, factor) = (
            u32::from(field!(self.time_shift)),
            u64::from(field!(self.time_mult)),
        );
        let whole = ticks.wrapping_shr(shift);
        let part = (ticks ^ whole.wrapping_shl(shift))
            .wrapping_mul(factor)
            .wrapping_shr(shift);
        let since = whole
            .wrapping_mul(factor)
            .wrapping_add(part)
            .wrapping_add(field!(self.time_offset));
        Some((
            field!(self.time_enabled).wrapping_add(since),
            field!(self.time_running).wrapping_add(since),
        ))
    }

    /// # Safety
    ///
    /// The caller is the event's thread.
    #[inline(always)]
    unsafe fn count_once(self) -> Option<u64> {
        let index = field!(self.index).checked_sub(1)?;
        // SAFETY: the page is this thread's and has given the index. By the page's invariant, the CPU that
        // it may have moved to since has that counter too.
        let value = unsafe { registers::counter(index) }?;
        let unused = 64u32.wrapping_sub(field!(self.pmc_width).into());
        let value = (value as i64).wrapping_shl(unused).wrapping_shr(unused);
        Some(value.wrapping_add(field!(self.offset)) as u64)
    }
}

impl Page {
    /// Opens the event on the calling thread, running, if that thread can read it so.
    ///
    /// # Safety
    ///
    /// Every CPU has the same PMU.
    pub(super) unsafe fn open(spec: &Spec, counter: usize) -> Option<Self> {
        let mut attr = event::attr(spec.raw());
        attr.config1 |= registers::REQUEST;
        let event = event::try_out(attr, counter).ok()?;
        // INVARIANT: the caller promises the one, and this maps the other.
        let page = Self {
            mapping: ring::map(&event, 0).ok()?,
            event,
        };
        let (view, wanted) = (page.view(), HAS_REGISTER | HAS_TIME);
        let is_readable = field!(view.__bindgen_anon_1.capabilities) & wanted == wanted;
        (is_readable && field!(view.index) != 0).then_some(page)
    }

    pub(super) fn turn(&self, on: bool) -> Result<(), Refusal> {
        self.event.turn(on)
    }

    #[inline(always)]
    fn view(&self) -> View<'_> {
        // INVARIANT: by ours, that is the first page.
        View(self.mapping.start().cast(), PhantomData)
    }

    /// Gives `None` if the event is not on the PMU.
    ///
    /// # Safety
    ///
    /// The caller is the event's thread.
    #[inline(always)]
    pub(super) unsafe fn count(&self) -> Option<u64> {
        let page = self.view();
        loop {
            let sequence = page.sequence();
            // SAFETY: the caller is that thread.
            let count = unsafe { page.count_once() }?;
            if page.sequence() == sequence {
                return Some(count);
            }
        }
    }

    /// The times enabled and running. Gives `None` if the event is not on the PMU, or the timer has
    /// turned out to be unsteady. They are true only in the event's thread.
    #[inline(always)]
    pub(super) fn times(&self) -> Option<(u64, u64)> {
        let page = self.view();
        loop {
            let sequence = page.sequence();
            let times = page.times_once().filter(|_| field!(page.index) != 0)?;
            if page.sequence() == sequence {
                return Some(times);
            }
        }
    }

    /// Both of those.
    ///
    /// # Safety
    ///
    /// The caller is the event's thread.
    #[inline(always)]
    pub(super) unsafe fn figures(&self) -> Option<Figures> {
        let page = self.view();
        loop {
            let sequence = page.sequence();
            // SAFETY: the caller is that thread.
            let count = unsafe { page.count_once() }?;
            let (enabled, running) = page.times_once()?;
            if page.sequence() == sequence {
                return Some([count, enabled, running]);
            }
        }
    }

    /// From any thread, with a system call. Also says whether it has lost its hardware counter.
    #[cold]
    pub(super) fn ask(&self) -> Result<(Figures, bool), Refusal> {
        let view = self.view();
        Ok(match self.event.read()? {
            Some(it) => ([it.count, it.enabled, it.running], false),
            None => (
                [
                    field!(view.offset) as u64,
                    field!(view.time_enabled),
                    field!(view.time_running),
                ],
                true,
            ),
        })
    }
}

impl AsFd for Page {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
