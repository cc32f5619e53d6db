// SPDX-License-Identifier: MIT OR Apache-2.0

//! Immediate handlers: from a signal to the user's function.
//!
//! A signal's `si_timerid` names a *slot*, which holds a handler:
//!
//! ```text
//!   31  30        21 20          8 7       0
//!  | 1 | this copy  | generation  |  slot   |
//! ```
//!
//! The first two fields tell our signals from those of another copy of the library, or of a program
//! that uses the ABI itself. The generation tells a late signal from one for the slot's next user.

use std::any::Any;
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem, ptr};

use super::seats::{Seats, Sitter, SLOTS};
use super::signals::{self, Entries, Wish};
use crate::abi;
use crate::backend::trap_tag;
use crate::error::{Error, ErrorKind, Result};
use crate::fork::{Wiped, Zeroed};
use crate::layout::Layout;
use crate::os;
use crate::record::overflow_flags;
use crate::signal::{block_until_return, is_blocked, TimerSignal};
use crate::thread::{self, Offsets};

const COPY_SHIFT: u32 = 21;

/// A `siginfo_t` whose code is `TRAP_PERF`.
#[repr(C)]
struct Trap {
    _signal_and_errno: [c_int; 2],
    code: c_int,
    _address: usize,
    tag: c_ulong,
    _kind: u32,
    /// `TRAP_PERF_FLAG_*`.
    flags: u32,
}

/// What an immediate handler is told.
#[derive(Clone, Copy)]
pub struct Notification<'a> {
    info: &'a TimerSignal,
    context: *mut c_void,
    layout: &'a Layout,
}

impl Notification<'_> {
    /// The instruction pointer at the overflow, if it [has one](Self::has_ip).
    #[inline]
    pub fn ip(&self) -> u64 {
        self.info.timer.value as u64
    }

    /// The overflows that this call stands for: 1, or more if earlier ones were merged into it.
    #[inline]
    pub fn overflows(&self) -> u64 {
        u64::from(self.info.timer.overrun) + 1
    }

    /// The event that overflowed, by its place among those that the builder was given.
    #[inline]
    pub fn event(&self) -> usize {
        self.layout.event_of(self.counter())
    }

    /// That event's present period.
    #[inline]
    pub fn period(&self) -> u64 {
        self.layout.period(self.counter())
    }

    overflow_flags!();

    /// The `ucontext_t` of the interrupted thread.
    #[inline]
    pub fn context(&self) -> *mut c_void {
        self.context
    }

    /// For a handler of traps: whether the thread had them blocked when this one came.
    pub(super) fn came_blocked(&self) -> bool {
        self.info.timer.overrun != 0
    }

    /// The same call, for what another signal says.
    #[inline]
    pub(super) fn telling<'a>(&'a self, info: &'a TimerSignal) -> Notification<'a> {
        Notification {
            info,
            context: self.context,
            layout: self.layout,
        }
    }

    #[inline]
    fn counter(&self) -> usize {
        (self.info.errno & abi::PMU_NOTIFY_SI_COUNTER_MASK) as usize
    }

    #[inline]
    fn has(&self, flag: u32) -> bool {
        (self.info.errno >> abi::PMU_NOTIFY_SI_FLAGS_SHIFT) & flag != 0
    }
}

impl fmt::Debug for Notification<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notification")
            .field("event", &self.event())
            .field("ip", &format_args!("{:#x}", self.ip()))
            .field("overflows", &self.overflows())
            .finish_non_exhaustive()
    }
}

/// Calls the `Handler<F>` that the first argument points to.
type Thunk = unsafe extern "C" fn(*const c_void, &TimerSignal, *mut c_void);

/// A slot points to this, and so to the thunk, which knows `F`.
#[repr(C)]
struct Handler<F> {
    thunk: Thunk,
    layout: Arc<Layout>,
    function: F,
}

/// # Safety
///
/// `handler` points to a live `Handler<F>`.
unsafe extern "C" fn thunk<F: Fn(&Notification<'_>)>(
    handler: *const c_void,
    info: &TimerSignal,
    context: *mut c_void,
) {
    // SAFETY: the caller keeps a `Handler<F>` alive there, and nothing changes one.
    let handler = unsafe { &*handler.cast::<Handler<F>>() };
    (handler.function)(&Notification {
        info,
        context,
        layout: &handler.layout,
    });
}

/// # Invariants
///
/// A thread that sits for it, and then finds it open, finds a `Handler` that outlasts its call.
struct Slot {
    /// The id that it answers to, or 0 once it is closed.
    id: AtomicU32,
    /// Null if the slot is free.
    handler: AtomicPtr<c_void>,
    signal: AtomicI32,
}

#[repr(C)]
struct Table {
    slots: [Slot; SLOTS],
    /// Held while registering. It is here so that a forked child finds it free.
    locked: AtomicBool,
    /// A bit for each slot that hears of perf's traps.
    trapping: [AtomicU64; SLOTS / 64],
    seats: Seats,
}

// SAFETY: it holds only atomics, for which zero bytes are 0, false or null.
unsafe impl Zeroed for Table {}

static TABLE: Wiped<Table> = Wiped::new();
static OFFSETS: Offsets = Offsets::new();

/// The top bits of this copy's ids; 0 until the first registration.
static COPY: AtomicU32 = AtomicU32::new(0);

impl Table {
    fn with_lock<T>(&self, work: impl FnOnce() -> T) -> T {
        while self.locked.swap(true, Acquire) {
            os::pause(Duration::from_micros(50));
        }
        let result = work();
        self.locked.store(false, Release);
        result
    }

    fn uses(&self, signal: c_int) -> bool {
        let mut open = self.slots.iter().filter(|slot| slot.id.load(Relaxed) != 0);
        open.any(|slot| slot.signal.load(Relaxed) == signal)
    }
}

macro_rules! entries {
    ($($link:literal)*) => { [$(entry::<$link>),*] };
}

static ENTRIES: Entries = entries!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

unsafe extern "C" fn entry<const LINK: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: only the kernel, or a handler above this one, calls this, as `SA_SIGINFO` has it.
    unsafe { dispatch(signal, info, context, LINK) }
}

/// Runs the handler that a signal is for, or passes the signal down from the link `link`.
///
/// # Safety
///
/// The other arguments are those of a running signal handler.
#[inline(never)]
unsafe extern "C" fn dispatch(
    signal: c_int,
    raw: *mut libc::siginfo_t,
    context: *mut c_void,
    link: usize,
) {
    // SAFETY: a `siginfo_t` is longer than this, and all its bytes are set. A handler above ours
    // that has none may pass null.
    let info = unsafe { raw.cast::<TimerSignal>().as_ref() };
    // No POSIX timer has an id with the top bit set.
    let ours = |info: &&TimerSignal| {
        info.code == libc::SI_TIMER && info.timer.id >> COPY_SHIFT == COPY.load(Relaxed)
    };
    let (Some(info), Some(table)) = (info.filter(ours), TABLE.get()) else {
        // SAFETY: these are the running signal handler's arguments, unchanged.
        return unsafe { dispatch_other(signal, raw, context, link) };
    };
    call(table, info, context);
}

/// The same, for a signal that is not the module's.
///
/// Two of perf's traps can merge, whichever monitors they are for. So all hear of each.
///
/// # Safety
///
/// As for `dispatch`.
#[inline(never)]
unsafe fn dispatch_other(
    signal: c_int,
    raw: *mut libc::siginfo_t,
    context: *mut c_void,
    link: usize,
) {
    const TRAP_PERF: c_int = 6;
    const WAS_BLOCKED: u32 = 1 << 0;

    // SAFETY: a `siginfo_t` is longer than this, and all its bytes are set.
    let trap = unsafe { raw.cast::<Trap>().as_ref() }.filter(|trap| {
        (signal, trap.code, trap.tag) == (libc::SIGTRAP, TRAP_PERF, trap_tag() as c_ulong)
    });
    let (Some(trap), Some(table)) = (trap, TABLE.get()) else {
        // SAFETY: these are the running signal handler's arguments, unchanged.
        return unsafe { signals::pass_down(signal, raw, context, link) };
    };
    let mut is_first = true;
    for (word, slots) in table.trapping.iter().zip(table.slots.chunks(64)) {
        let mut bits = word.load(Acquire);
        while bits != 0 {
            let index = bits.trailing_zeros();
            let id = slots[index as usize].id.load(Acquire);
            bits &= bits - 1;
            // The slot may have passed to a handler of another sort.
            if id == 0 || (word.load(Acquire) >> index) & 1 == 0 {
                continue;
            }
            // The last handler may have changed the mask.
            if !mem::take(&mut is_first) {
                block_until_return();
            }
            call(
                table,
                &TimerSignal::new(signal, id, trap.flags & WAS_BLOCKED, 0),
                context,
            );
        }
    }
}

/// Runs the handler that has the signal's id, if there still is one.
#[inline(always)]
fn call(table: &Table, info: &TimerSignal, context: *mut c_void) {
    let (offsets, first_thread, id) = (&OFFSETS, thread::pointer(), info.timer.id);
    let slot = &table.slots[id as usize % SLOTS];
    // SAFETY: they are learnt before the table is made.
    let (errno, clock) = unsafe {
        (
            offsets.errno(first_thread).read(),
            offsets.clock(first_thread),
        )
    };
    let sitter = Sitter::new(clock, id);
    let seat = table.seats.sit(sitter);
    if slot.id.load(SeqCst) != id {
        table.seats.rise(seat, sitter);
        table.seats.vacate(sitter);
        // SAFETY: it is this thread's errno.
        return unsafe { offsets.errno(first_thread).write(errno) };
    }
    let handler = slot.handler.load(Relaxed);
    // SAFETY: the slot was open after we sat down, so by its invariant its handler outlasts the call.
    // A handler starts with the thunk for its own type.
    unsafe { handler.cast::<Thunk>().read()(handler, info, context) };
    // A call that has switched context may go on in another thread, and the first may be in a new
    // call on that seat.
    let thread = thread::pointer();
    if thread == first_thread || seat.is_none() {
        table.seats.rise(seat, sitter);
    }
    // SAFETY: it is this thread's errno.
    unsafe { offsets.errno(thread).write(errno) };
}

/// Whether the calling thread may be inside an immediate handler. It is async-signal-safe.
pub(crate) fn in_handler() -> bool {
    TABLE.get().is_some_and(|table| {
        let mut slots = table.seats.slots_of_caller();
        slots.any(|slot| is_blocked(table.slots[slot].signal.load(Relaxed)))
    })
}

/// A number that no other copy of the library in this process has, with a bit set above it.
fn copy_number() -> Result<u32> {
    const LIMIT: u32 = 1 << (31 - COPY_SHIFT);

    if COPY.load(Relaxed) == 0 {
        // The C library hands out each key once, and a forked child keeps them.
        let mut key = 0;
        // SAFETY: the call writes only `key`, and is given no destructor to run later.
        if unsafe { libc::pthread_key_create(&mut key, None) } != 0 || key >= LIMIT {
            return Err(Error::new(
                ErrorKind::Limit,
                libc::EAGAIN,
                "the process has no pthread key left",
                "delete one",
            ));
        }
        COPY.store(LIMIT | key, Relaxed);
    }
    Ok(COPY.load(Relaxed))
}

/// A handler in its slot.
///
/// It must be dropped only in the process that made it, and not inside a handler.
pub(crate) struct Registration {
    table: &'static Table,
    pub(crate) signal: c_int,
    pub(crate) id: u32,
    handler: Arc<dyn Any + Send + Sync>,
    /// Some call has neither ended nor been left, and is waited for no more.
    gave_up: AtomicBool,
}

impl Registration {
    pub(crate) fn new<F>(wish: Wish, layout: Arc<Layout>, function: F) -> Result<Self>
    where
        F: Fn(&Notification<'_>) + Send + Sync + 'static,
    {
        /// Counts through the slots, and then the generations.
        static NEXT: AtomicU32 = AtomicU32::new(0);

        os::stay_loaded();
        OFFSETS.learn();
        let table = TABLE.get_or_make()?;
        let handler = Arc::new(Handler {
            thunk: thunk::<F>,
            layout,
            function,
        });
        let (signal, id) = table.with_lock(|| {
            let copy = copy_number()?;
            let signal = signals::catch(wish, |signal| table.uses(signal), &ENTRIES)?;
            let (id, slot) = (0..SLOTS)
                .map(|_| (copy << COPY_SHIFT) | (NEXT.fetch_add(1, Relaxed) % (1 << COPY_SHIFT)))
                .map(|id| (id, &table.slots[id as usize % SLOTS]))
                .find(|(_, slot)| slot.handler.load(Acquire).is_null())
                .ok_or_else(|| {
                    Error::new(
                        ErrorKind::Limit,
                        libc::EMFILE,
                        "the process has 256 immediate handlers",
                        "close some",
                    )
                })?;
            // INVARIANT: the handler is set before the slot opens, and `Drop` frees it only if no
            // call can go on.
            slot.handler
                .store(Arc::as_ptr(&handler).cast_mut().cast(), Relaxed);
            slot.signal.store(signal, Relaxed);
            slot.id.store(id, SeqCst);
            Ok::<_, Error>((signal, id))
        })?;
        Ok(Self {
            table,
            signal,
            id,
            handler,
            gave_up: AtomicBool::new(false),
        })
    }

    /// Sets whether the handler is called at each of perf's traps. Its signal must be SIGTRAP.
    pub(super) fn hear_traps(&self, hear: bool) {
        let index = self.id as usize % SLOTS;
        let (word, bit) = (&self.table.trapping[index / 64], 1 << (index % 64));
        match hear {
            true => word.fetch_or(bit, Release),
            false => word.fetch_and(!bit, Release),
        };
    }

    /// Ends all calls, and waits for those on other threads. It is async-signal-safe.
    pub(crate) fn close(&self) -> Result<()> {
        self.table.slots[self.id as usize % SLOTS]
            .id
            .store(0, SeqCst);
        if !self.gave_up.load(Relaxed) && self.table.seats.wait_out(self.id, self.signal) {
            return Ok(());
        }
        self.gave_up.store(true, Relaxed);
        Err(Error::new(
            ErrorKind::WrongState,
            libc::ETIMEDOUT,
            "the monitor has ended, but a call of its handler has not, after 5 s",
            "keep what that call uses; leave a handler by siglongjmp, which unblocks its signal",
        ))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let (seats, index) = (&self.table.seats, self.id as usize % SLOTS);
        // If the handler closed its own monitor, that call may still be running.
        let gave_up = self.close().is_err();
        self.hear_traps(false);
        seats.vacate(Sitter::current(self.id));
        if seats.take_left(index) || gave_up {
            mem::forget(self.handler.clone());
        }
        // The slot's next user would wait for those calls too.
        if !(gave_up && seats.has_standing(index)) {
            let slot = &self.table.slots[index];
            slot.handler.store(ptr::null_mut(), Release);
        }
    }
}
