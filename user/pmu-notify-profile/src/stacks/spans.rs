// SPDX-License-Identifier: MIT OR Apache-2.0

//! What lies at each address, as mappings replace one another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub source: usize,
    /// Added to an address, this gives a frame's offset.
    pub shift: u64,
}

/// By start address, without overlaps. A copy shares them until either changes.
#[derive(Clone, Default)]
pub struct Spans(Rc<BTreeMap<u64, Span>>);

impl Spans {
    pub fn insert(&mut self, Range { start, end }: Range<u64>, source: usize, shift: u64) {
        if start >= end {
            return;
        }
        let spans = Rc::make_mut(&mut self.0);
        let before = spans.range(..end).rev().map(|(_, &old)| old);
        for old in Vec::from_iter(before.take_while(|old| old.end > start)) {
            spans.remove(&old.start);
            if old.start < start {
                spans.insert(old.start, Span { end: start, ..old });
            }
            if old.end > end {
                spans.insert(end, Span { start: end, ..old });
            }
        }
        let new = Span {
            start,
            end,
            source,
            shift,
        };
        spans.insert(start, new);
    }

    /// Returns whether one started there.
    pub fn remove(&mut self, start: u64) -> bool {
        Rc::make_mut(&mut self.0).remove(&start).is_some()
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<Span> {
        let (_, span) = self.0.range(..=address).next_back()?;
        (address < span.end).then_some(*span)
    }
}
