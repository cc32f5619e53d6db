// SPDX-License-Identifier: MIT OR Apache-2.0

//! The records of one counter that has a period, and what they add up to.
//!
//! Each ring has two readers. The first only counts, whenever somebody wants figures. The second,
//! a drain, follows it and frees the room. Where nothing is to be drained, the first does that.

use std::collections::VecDeque;
use std::ffi::c_int;

use perf_event_open_sys::bindings as perf;
use pmu_notify_common::ring::header;
use pmu_notify_common::spec::Spec;

use super::ring::Ring;
use super::sample::{self, Format, Place};
use crate::{abi, os};

/// The changes of period that the unread records of a ring may lie on either side of.
const MAX_CHANGES: usize = 64;

pub(super) struct Lane {
    pub(super) ring: Ring,
    /// Where the first reader is.
    counted: u64,
    /// When the last pause began, if it has not ended.
    paused_at: Option<u64>,
    /// For each reader, whether a pause follows the next sample.
    pause_follows: [bool; 2],
    /// Earlier periods, each with the position at which it ended.
    periods: VecDeque<(u64, u64)>,
}

pub(super) struct Feed {
    pub(super) counter: usize,
    pub(super) format: Format,
    pub(super) lanes: Vec<Lane>,
    pub(super) samples: u64,
    pub(super) throttled: u64,
    pub(super) throttled_time: u64,
    /// The lost records that perf's gaps have stood for, and those that ours have.
    lost_by_perf: u64,
    lost_told: u64,
    /// The whole periods before the last new one, and the count at that moment.
    periods_before: (u64, u64),
}

impl Feed {
    pub(super) fn new(counter: usize, format: Format, rings: Vec<Ring>) -> Self {
        let lane = |ring| Lane {
            ring,
            counted: 0,
            paused_at: None,
            pause_follows: [false; 2],
            periods: VecDeque::with_capacity(MAX_CHANGES),
        };
        Self {
            counter,
            format,
            lanes: rings.into_iter().map(lane).collect(),
            samples: 0,
            throttled: 0,
            throttled_time: 0,
            lost_by_perf: 0,
            lost_told: 0,
            periods_before: (0, 0),
        }
    }

    pub(super) fn rings(&self) -> impl Iterator<Item = (&Ring, c_int)> {
        self.lanes.iter().map(|lane| (&lane.ring, lane.ring.cpu))
    }

    /// Counts the new records. Each sample of [`Format::Place`] goes to `note`, with its thread.
    #[inline]
    pub(super) fn count(&mut self, spec: &Spec, mut note: impl FnMut(libc::pid_t, Place)) {
        for lane in &mut self.lanes {
            let head = lane.ring.head();
            if lane.counted == head {
                continue;
            }
            while lane.counted < head {
                let record = lane.ring.record(lane.counted);
                match record.kind() {
                    perf::PERF_RECORD_SAMPLE => {
                        self.samples += 1;
                        let throttled = std::mem::take(&mut lane.pause_follows[0]);
                        if matches!(self.format, Format::Place) {
                            note(
                                sample::thread_of(record),
                                Place::of(record, spec, throttled),
                            );
                        }
                    }
                    // A pause lasts to the next tick at most, though its end may be told only when
                    // the thread next runs.
                    perf::PERF_RECORD_THROTTLE => {
                        self.throttled += 1;
                        self.throttled_time += os::tick();
                        (lane.paused_at, lane.pause_follows[0]) = (Some(record.word(1)), true);
                    }
                    perf::PERF_RECORD_UNTHROTTLE => {
                        if let Some(start) = lane.paused_at.take() {
                            let length = record.word(1).saturating_sub(start);
                            self.throttled_time -= os::tick().saturating_sub(length);
                        }
                    }
                    _ => {}
                }
                lane.counted = record.end();
            }
            if !matches!(self.format, Format::Whole { .. }) {
                lane.ring.release(head);
            }
        }
    }

    /// The whole periods in a count, were it one thread's on one event.
    pub(super) fn whole_periods(&self, count: u64, period: u64) -> u64 {
        let (periods, since) = self.periods_before;
        periods + count.saturating_sub(since) / period
    }

    pub(super) fn has_room_for_a_period(&self) -> bool {
        self.lanes
            .iter()
            .all(|lane| lane.periods.len() < MAX_CHANGES)
    }

    /// Notes that the period starts again, or changes. Its events must be off.
    pub(super) fn end_period(&mut self, count: u64, period: u64, changes: bool) {
        self.periods_before = (self.whole_periods(count, period), count);
        for lane in self.lanes.iter_mut().filter(|_| changes) {
            let start = lane
                .periods
                .back()
                .map_or(lane.ring.tail(), |(end, _)| *end);
            if matches!(self.format, Format::Whole { .. }) && start < lane.ring.head() {
                lane.periods.push_back((lane.ring.head(), period));
            }
        }
    }

    pub(super) fn has_unread(&self) -> bool {
        self.rings().any(|(ring, _)| ring.tail() != ring.head())
    }

    /// Adds a gap for those of so many lost records in all that none has stood for yet.
    pub(super) fn tell_of_lost(&mut self, lost: u64, out: &mut Vec<u64>) {
        if lost > self.lost_told {
            out.extend([
                header(abi::PMU_NOTIFY_RECORD_LOST, 2, 0, 0),
                lost - self.lost_told,
            ]);
            self.lost_told = lost;
        }
    }

    /// Where the records of a lane that have been counted end.
    pub(super) fn counted(&self, lane: usize) -> u64 {
        self.lanes[lane].counted
    }

    /// Moves a lane's records before `end` into `out`, as the ABI's, for as long as that need not grow.
    pub(super) fn drain(&mut self, index: usize, end: u64, spec: &Spec, out: &mut Vec<u64>) {
        let Format::Whole { time, fields } = self.format else {
            return;
        };
        let mut position = self.lanes[index].ring.tail();
        while position < end && out.capacity() - out.len() >= sample::MAX_WORDS {
            let lane = &mut self.lanes[index];
            let record = lane.ring.record(position);
            position = record.end();
            let period = lane
                .periods
                .front()
                .map_or(spec.period(), |(_, period)| *period);
            if lane
                .periods
                .front()
                .is_some_and(|(end, _)| *end <= position)
            {
                lane.periods.pop_front();
            }
            match record.kind() {
                perf::PERF_RECORD_SAMPLE => {
                    let place = Place::of(record, spec, std::mem::take(&mut lane.pause_follows[1]));
                    sample::translate(record, (time, fields), place, (self.counter, period), out);
                }
                perf::PERF_RECORD_THROTTLE => lane.pause_follows[1] = true,
                perf::PERF_RECORD_LOST => {
                    self.lost_by_perf += record.word(2);
                    self.tell_of_lost(self.lost_by_perf, out);
                }
                _ => {}
            }
        }
        self.lanes[index].ring.release(position);
    }
}
