// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which threads are in which immediate handlers.
//!
//! A thread takes a *seat* while it runs a handler, and only then looks whether the handler is still
//! there. Whoever removes one closes it, and only then waits for its seats to empty. So one of them
//! sees the other. Each seat has a cache line, and a thread keeps to the same one if it can.
//!
//! A call may be *left*, by a jump or a switch of context, and its seat then stays taken. The signal
//! is blocked during a call, so a thread that gets it again has left the earlier one. Whoever waits
//! for a seat therefore sends its thread that signal.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::Duration;

use crate::os::pause;
use crate::signal::{is_alive, TimerSignal};
use crate::thread::{self, thread_of};

/// The low bits of a handler's id are its slot.
pub(super) const SLOTS: usize = 256;
const SEATS: usize = 1024;

/// How long to wait for calls that neither end nor can be shown to have been left.
const PATIENCE: Duration = Duration::from_secs(5);

/// A thread, by its CPU clock, and the id of the handler that it calls. It is never 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sitter(u64);

impl Sitter {
    #[inline]
    pub(super) fn new(clock: libc::clockid_t, id: u32) -> Self {
        Self((u64::from(clock as u32) << 32) | u64::from(id))
    }

    pub(super) fn current(id: u32) -> Self {
        Self::new(thread::clock(), id)
    }

    fn id(self) -> u32 {
        self.0 as u32
    }

    fn slot(self) -> usize {
        self.id() as usize % SLOTS
    }

    fn thread(self) -> libc::pid_t {
        thread_of((self.0 >> 32) as libc::clockid_t)
    }

    #[inline]
    fn home(self) -> usize {
        // Threads' ids rise by one, and each has a few handlers.
        ((self.0 >> 33) as usize).wrapping_add(self.0 as usize) % SEATS
    }

    /// Sends the thread its handler's signal. Returns whether the thread exists.
    fn nudge(self, signal: c_int) -> bool {
        let sent = TimerSignal::new(signal, self.id(), 0, 0).send(self.thread());
        sent != Err(libc::ESRCH)
    }
}

#[repr(align(64))]
pub(super) struct Seat(AtomicU64);

impl Seat {
    fn sitter(&self) -> Sitter {
        Sitter(self.0.load(SeqCst))
    }

    #[inline]
    fn pass(&self, from: u64, to: u64) -> bool {
        self.0.compare_exchange(from, to, SeqCst, Relaxed).is_ok()
    }
}

/// It holds only atomics.
pub(super) struct Seats {
    seats: [Seat; SEATS],
    /// For each slot, the calls that have found no seat.
    standing: [AtomicU32; SLOTS],
    /// For each slot, whether a call with no seat any more may yet go on.
    left: [AtomicBool; SLOTS],
}

impl Seats {
    #[inline]
    pub(super) fn sit(&self, sitter: Sitter) -> Option<&Seat> {
        let seat = &self.seats[sitter.home()];
        match seat.pass(0, sitter.0) {
            true => Some(seat),
            false => self.sit_elsewhere(sitter),
        }
    }

    #[cold]
    #[inline(never)]
    fn sit_elsewhere(&self, sitter: Sitter) -> Option<&Seat> {
        let (before, from_home) = self.seats.split_at(sitter.home());
        let take = |seat: &&Seat| {
            self.unseat(seat, sitter);
            seat.pass(0, sitter.0)
        };
        let take_from_the_dead = |seat: &&Seat| {
            let other = seat.sitter();
            if other.0 != 0 && !is_alive(other.thread()) {
                self.unseat(seat, other);
            }
            seat.pass(0, sitter.0)
        };
        let all = || from_home.iter().chain(before);
        let seat = all().find(take).or_else(|| all().find(take_from_the_dead));
        if seat.is_none() {
            self.standing[sitter.slot()].fetch_add(1, SeqCst);
        }
        seat
    }

    /// Undoes `sit`, on the same thread. If the call was left meanwhile, the seat may be another's by
    /// now; but while the thread lives, only it can free one of its own.
    #[inline]
    pub(super) fn rise(&self, seat: Option<&Seat>, sitter: Sitter) {
        match seat {
            Some(Seat(seat)) if seat.load(Relaxed) == sitter.0 => seat.store(0, Release),
            Some(_) => {}
            None => drop(self.standing[sitter.slot()].fetch_sub(1, SeqCst)),
        }
    }

    /// Frees the seat, if it is that of a call which `sitter` has left.
    fn unseat(&self, seat: &Seat, sitter: Sitter) {
        if seat.sitter() == sitter {
            self.left[sitter.slot()].store(true, SeqCst);
            seat.pass(sitter.0, 0);
        }
    }

    /// Frees all the seats of a thread that is not in this handler now.
    #[cold]
    pub(super) fn vacate(&self, sitter: Sitter) {
        self.seats.iter().for_each(|seat| self.unseat(seat, sitter));
    }

    /// The slots whose handlers the calling thread may be in.
    pub(super) fn slots_of_caller(&self) -> impl Iterator<Item = usize> + '_ {
        let thread = Sitter::current(0).thread();
        let sitters = self.seats.iter().map(Seat::sitter);
        let own = sitters.filter(move |sitter| sitter.thread() == thread);
        let crowded = (0..SLOTS).filter(|&slot| self.has_standing(slot));
        own.map(Sitter::slot).chain(crowded)
    }

    pub(super) fn has_standing(&self, slot: usize) -> bool {
        self.standing[slot].load(SeqCst) != 0
    }

    /// Whether a call of the slot's handler has been left, since this was last asked.
    pub(super) fn take_left(&self, slot: usize) -> bool {
        self.left[slot].swap(false, SeqCst)
    }

    /// Waits until no other thread is in a closed handler. Returns false if it has given up.
    pub(super) fn wait_out(&self, id: u32, signal: c_int) -> bool {
        // The pauses are added up, and no clock is read: the process may be stopped meanwhile.
        let mut waited = Duration::ZERO;
        let mut wait_while = |busy: &dyn Fn() -> bool| {
            let mut time = Duration::from_micros(50);
            while busy() {
                if waited >= PATIENCE {
                    return false;
                }
                pause(time);
                waited += time;
                time = (2 * time).min(PATIENCE / 50);
            }
            true
        };
        let own = Sitter::current(id);
        let is_busy = |seat: &Seat| {
            let sitter = seat.sitter();
            let busy = sitter.id() == id && sitter != own;
            if busy && !sitter.nudge(signal) {
                self.unseat(seat, sitter);
            }
            busy
        };
        self.seats.iter().all(|seat| wait_while(&|| is_busy(seat)))
            && wait_while(&|| self.has_standing(own.slot()))
    }
}
