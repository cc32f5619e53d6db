// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a ring holds.

mod region;

pub use region::{Mark, Pass};

use std::fmt;

use pmu_notify_common::ring::{parse_header, WORD};

use crate::abi;
use crate::layout::Layout;

pub(crate) const SAMPLE_WORDS: usize = size_of::<abi::pmu_notify_record_sample>() / WORD;

/// One entry of a ring. Each CPU's records come in order; sort by time to merge them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A period ended.
    Sample(Sample<'a>),
    /// The ring was full, and this many records are missing here.
    Lost(u64),
    /// A pass through a region ended.
    Pass(Pass<'a>),
    /// Kernel code made a mark.
    Mark(Mark<'a>),
}

impl<'a> Record<'a> {
    /// Parses anything but a sample. Returns nothing for a record of an unknown type.
    #[inline(never)]
    pub(crate) fn parse_other(words: &'a [u64], layout: &'a Layout) -> Option<Self> {
        match parse_header(*words.first()?).type_.into() {
            abi::PMU_NOTIFY_RECORD_LOST => Some(Self::Lost(*words.get(1)?)),
            abi::PMU_NOTIFY_RECORD_PASS => Pass::parse(words, layout).map(Self::Pass),
            abi::PMU_NOTIFY_RECORD_MARK => Mark::parse(words, layout).map(Self::Mark),
            _ => None,
        }
    }
}

/// What a sample and a notification both tell, through their method `has`.
macro_rules! overflow_flags {
    () => {
        /// Whether the instruction pointer is known. If not, it reads 0.
        #[inline]
        pub fn has_ip(&self) -> bool {
            !self.has(abi::PMU_NOTIFY_SAMPLE_NO_IP)
        }

        /// Whether the thread was running a virtual machine. Then no address of any kind is known.
        #[inline]
        pub fn in_guest(&self) -> bool {
            self.has(abi::PMU_NOTIFY_SAMPLE_GUEST)
        }

        /// Whether the instruction pointer is the kernel's.
        #[inline]
        pub fn in_kernel(&self) -> bool {
            self.has(abi::PMU_NOTIFY_SAMPLE_KERNEL)
        }

        /// Whether the instruction pointer is free of skid.
        #[inline]
        pub fn is_exact(&self) -> bool {
            self.has(abi::PMU_NOTIFY_SAMPLE_EXACT)
        }

        /// Whether the kernel paused the counter after this overflow.
        #[inline]
        pub fn is_throttled(&self) -> bool {
            self.has(abi::PMU_NOTIFY_SAMPLE_THROTTLED)
        }
    };
}
pub(crate) use overflow_flags;

/// One overflow. It lasts until the handler returns.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    fixed: &'a abi::pmu_notify_record_sample,
    parts: &'a [u64],
    layout: &'a Layout,
}

impl<'a> Sample<'a> {
    /// Returns nothing for any other record.
    #[inline]
    pub(crate) fn parse(words: &'a [u64], layout: &'a Layout) -> Option<Self> {
        let (fixed, parts) = words.split_first_chunk::<SAMPLE_WORDS>()?;
        let is_sample = u32::from(parse_header(fixed[0]).type_) == abi::PMU_NOTIFY_RECORD_SAMPLE;
        is_sample.then(|| Self {
            // SAFETY: the struct has the array's size and no greater alignment, and holds only
            // integers, so any words are a value of it.
            fixed: unsafe { &*fixed.as_ptr().cast() },
            parts,
            layout,
        })
    }

    /// The instruction pointer, if it [has one](Self::has_ip).
    #[inline]
    pub fn ip(&self) -> u64 {
        self.fixed.ip
    }

    /// The event that overflowed, by its place among those that the builder was given.
    #[inline]
    pub fn event(&self) -> usize {
        self.layout.event_of(self.fixed.record.index.into())
    }

    /// The events that this sample stands for.
    #[inline]
    pub fn period(&self) -> u64 {
        self.fixed.period
    }

    /// When it happened, in nanoseconds of [`Monitor::clock`](crate::Monitor::clock); 0 if
    /// [`Builder::time`](crate::Builder::time) left it out.
    #[inline]
    pub fn time(&self) -> u64 {
        self.fixed.time
    }

    /// The process; 0 if it is outside the opener's pid namespace.
    #[inline]
    pub fn pid(&self) -> u32 {
        self.fixed.pid
    }

    /// The thread; 0 if it is outside the opener's pid namespace.
    #[inline]
    pub fn tid(&self) -> u32 {
        self.fixed.tid
    }

    /// The CPU on which it happened.
    #[inline]
    pub fn cpu(&self) -> u32 {
        self.fixed.cpu
    }

    overflow_flags!();

    /// Whether a stack was cut short.
    #[inline]
    pub fn is_truncated(&self) -> bool {
        self.has(abi::PMU_NOTIFY_SAMPLE_TRUNCATED)
    }

    /// The data address, if it was asked for and the event has one.
    #[inline]
    pub fn addr(&self) -> Option<u64> {
        let asked = self.fixed.fields & abi::PMU_NOTIFY_FIELD_ADDR != 0;
        self.parts
            .first()
            .copied()
            .filter(|&addr| asked && addr != 0)
    }

    /// An event's running total on this thread or CPU, if it was asked for and could be read.
    pub fn value(&self, event: usize) -> Option<u64> {
        let counters = self.layout.events().nth(event)?;
        let values = self.list(abi::PMU_NOTIFY_FIELD_VALUES).get(counters)?;
        values
            .iter()
            .copied()
            .filter(|&value| value != abi::PMU_NOTIFY_NO_VALUE)
            .reduce(u64::wrapping_add)
    }

    /// The kernel's stack, innermost address first; empty unless asked for and in kernel mode.
    pub fn kernel_stack(&self) -> &'a [u64] {
        self.list(abi::PMU_NOTIFY_FIELD_KERNEL_STACK)
    }

    /// The user's stack, innermost address first; empty unless asked for.
    pub fn user_stack(&self) -> &'a [u64] {
        self.list(abi::PMU_NOTIFY_FIELD_USER_STACK)
    }

    #[inline]
    fn has(&self, flag: u32) -> bool {
        u32::from(self.fixed.record.flags) & flag != 0
    }

    /// One of the parts that start with their length.
    fn list(&self, wanted: u32) -> &'a [u64] {
        let present = |field: &u32| self.fixed.fields & field != 0;
        let find = || {
            let mut rest = self
                .parts
                .get(present(&abi::PMU_NOTIFY_FIELD_ADDR).into()..)?;
            let lists = [
                abi::PMU_NOTIFY_FIELD_VALUES,
                abi::PMU_NOTIFY_FIELD_KERNEL_STACK,
                abi::PMU_NOTIFY_FIELD_USER_STACK,
            ];
            for field in lists.into_iter().filter(present) {
                let (&len, after) = rest.split_first()?;
                let (list, after) = after.split_at_checked(len as usize)?;
                if field == wanted {
                    return Some(list);
                }
                rest = after;
            }
            None
        };
        find().unwrap_or_default()
    }
}

impl fmt::Debug for Sample<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample")
            .field("event", &self.event())
            .field("ip", &format_args!("{:#x}", self.ip()))
            .field("time", &self.time())
            .field("tid", &self.tid())
            .field("cpu", &self.cpu())
            .finish_non_exhaustive()
    }
}
