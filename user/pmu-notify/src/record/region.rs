// SPDX-License-Identifier: MIT OR Apache-2.0

//! The records that regions write.

use std::fmt;

use pmu_notify_common::ring::WORD;

use crate::abi;
use crate::layout::Layout;

const FIXED_WORDS: usize = size_of::<abi::pmu_notify_record_region>() / WORD;

macro_rules! region_record {
    ($(#[$doc:meta])* $name:ident, $(#[$value_doc:meta])* $value:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'a> {
            fixed: &'a abi::pmu_notify_record_region,
            values: &'a [u64],
            layout: &'a Layout,
        }

        impl<'a> $name<'a> {
            pub(super) fn parse(words: &'a [u64], layout: &'a Layout) -> Option<Self> {
                let (fixed, rest) = words.split_first_chunk::<FIXED_WORDS>()?;
                // SAFETY: the struct has the array's size and no greater alignment, and holds only
                // integers, so any words are a value of it.
                let fixed: &abi::pmu_notify_record_region = unsafe { &*fixed.as_ptr().cast() };
                let values = rest.get(..fixed.nr_values.into())?;
                Some(Self { fixed, values, layout })
            }

            /// The region, by its place among those attached.
            pub fn region(&self) -> usize {
                self.fixed.record.index.into()
            }

            /// When it happened, in nanoseconds of [`Monitor::clock`](crate::Monitor::clock).
            pub fn time(&self) -> u64 {
                self.fixed.time
            }

            /// The process; 0 if it is outside the opener's pid namespace.
            pub fn pid(&self) -> u32 {
                self.fixed.pid
            }

            /// The thread; 0 if it is outside the opener's pid namespace.
            pub fn tid(&self) -> u32 {
                self.fixed.tid
            }

            /// The CPU on which it happened.
            pub fn cpu(&self) -> u32 {
                self.fixed.cpu
            }

            $(#[$value_doc])*
            pub fn value(&self, event: usize) -> Option<$value> {
                let counters = self.layout.events().nth(event)?;
                let present = counters.filter(|counter| self.fixed.missing >> counter & 1 == 0);
                let values = present.filter_map(|counter| self.values.get(counter).copied());
                values.reduce(u64::wrapping_add).map(|value| value as $value)
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("region", &self.region())
                    .field("time", &self.time())
                    .field("tid", &self.tid())
                    .field("cpu", &self.cpu())
                    .finish_non_exhaustive()
            }
        }
    };
}

region_record!(
    /// The end of one pass through a region. It lasts until the handler returns.
    Pass,
    /// What the pass counted of an event, less the cost of measuring; `None` if it was missed.
    i64
);

region_record!(
    /// A mark in kernel code. It lasts until the handler returns.
    Mark,
    /// An event's running total on this CPU, if it could be read.
    u64
);

impl Mark<'_> {
    /// Where the mark is.
    pub fn ip(&self) -> u64 {
        self.fixed.ip
    }
}
