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
//!
//! A thread takes a *seat* while it runs a handler, and only then looks at the slot. Whoever removes
//! a handler closes the slot, and only then waits for its seats to empty. So one of them sees the
//! other. Each seat has a cache line, and a thread keeps to the same one if it can. Thread-local
//! storage would not do: its first use in a library that was loaded late calls `malloc`.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};
use std::sync::Arc;
use std::{fmt, ptr, thread};

use super::signals::{self, Entries};
use crate::abi;
use crate::error::{Error, ErrorKind, Result};
use crate::fork::{Wiped, Zeroed};
use crate::layout::Layout;
use crate::record::overflow_flags;

const SLOT_BITS: u32 = 8;
const COPY_SHIFT: u32 = 21;
const SEAT_BITS: u32 = 10;
const SLOTS: usize = 1 << SLOT_BITS;
const SEATS: usize = 1 << SEAT_BITS;

/// The start of a `siginfo_t` whose code is `SI_TIMER`.
#[repr(C)]
struct SignalInfo {
    signal: c_int,
    errno: u32,
    code: c_int,
    timer: TimerFields,
}

#[repr(C)]
struct TimerFields {
    id: u32,
    overrun: u32,
    value: usize,
}

/// What an immediate handler is told.
#[derive(Clone, Copy)]
pub struct Notification<'a> {
    info: &'a SignalInfo,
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
type Thunk = unsafe extern "C" fn(*const c_void, &SignalInfo, *mut c_void);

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
    info: &SignalInfo,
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
/// A thread that sits for it, and then finds it open, finds a `Handler` that outlasts the sitting.
struct Slot {
    /// The id that it answers to, or 0 once it is closed.
    id: AtomicU32,
    /// Null if the slot is free.
    handler: AtomicPtr<c_void>,
}

/// 0, or the sitter's `thread_key` with the slot in its low bits.
#[repr(align(64))]
struct Seat(AtomicU64);

#[repr(C)]
struct Table {
    slots: [Slot; SLOTS],
    /// Held while registering. It is here so that a forked child finds it free.
    locked: AtomicBool,
    seats: [Seat; SEATS],
}

// SAFETY: it holds only atomics, for which zero bytes are 0, false or null.
unsafe impl Zeroed for Table {}

static TABLE: Wiped<Table> = Wiped::new();

/// The top bits of this copy's ids; 0 until the first registration.
static COPY: AtomicU32 = AtomicU32::new(0);

/// Names the calling thread, and leaves room for a slot's number.
#[inline]
fn thread_key() -> (u64, *mut c_int) {
    // Each thread has its own errno, whose address the handler needs anyway.
    // SAFETY: the call only returns the address of this thread's errno, and cannot fail.
    let errno = unsafe { libc::__errno_location() };
    ((errno as u64) << SLOT_BITS, errno)
}

impl Table {
    #[inline]
    fn sit(&self, sitter: u64) -> &AtomicU64 {
        let first = (sitter.wrapping_mul(0x9e37_79b9) >> 32) as usize % SEATS;
        let seat = &self.seats[first].0;
        match seat.compare_exchange(0, sitter, SeqCst, Relaxed) {
            Ok(_) => seat,
            Err(_) => self.sit_elsewhere(sitter, first),
        }
    }

    #[cold]
    #[inline(never)]
    fn sit_elsewhere(&self, sitter: u64, first: usize) -> &AtomicU64 {
        loop {
            let mut seats = (1..=SEATS).map(|step| &self.seats[(first + step) % SEATS].0);
            match seats.find(|seat| seat.compare_exchange(0, sitter, SeqCst, Relaxed).is_ok()) {
                Some(seat) => return seat,
                None => thread::yield_now(),
            }
        }
    }

    fn with_lock<T>(&self, work: impl FnOnce() -> T) -> T {
        while self.locked.swap(true, Acquire) {
            pause();
        }
        let result = work();
        self.locked.store(false, Release);
        result
    }
}

/// Lets another thread finish, even one of a lower real-time priority.
fn pause() {
    // Unlike the C library's wrappers, this is not a cancellation point.
    let time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 50_000,
    };
    // SAFETY: the call only reads `time`, and takes null for the remainder.
    unsafe { libc::syscall(libc::SYS_nanosleep, &time, ptr::null_mut::<c_void>()) };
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
    let info = unsafe { raw.cast::<SignalInfo>().as_ref() };
    // No POSIX timer has an id with the top bit set.
    let ours = |info: &&SignalInfo| {
        info.code == libc::SI_TIMER && info.timer.id >> COPY_SHIFT == COPY.load(Relaxed)
    };
    let (Some(info), Some(table)) = (info.filter(ours), TABLE.get()) else {
        // SAFETY: these are the running signal handler's arguments, unchanged.
        return unsafe { signals::pass_down(signal, raw, context, link) };
    };
    let (thread, errno) = thread_key();
    // SAFETY: it is this thread's errno, which lasts as long as the thread.
    let saved = unsafe { errno.read() };
    let id = info.timer.id;
    let index = id as usize % SLOTS;
    let seat = table.sit(thread | index as u64);
    let slot = &table.slots[index];
    if slot.id.load(SeqCst) == id {
        let handler = slot.handler.load(Relaxed);
        // SAFETY: the slot was open after we sat down, so by its invariant its handler lives until
        // we get up. A handler starts with the thunk for its own type.
        unsafe { handler.cast::<Thunk>().read()(handler, info, context) };
    }
    seat.store(0, Release);
    // SAFETY: it is this thread's errno, which lasts as long as the thread.
    unsafe { errno.write(saved) };
}

/// Whether the calling thread is inside an immediate handler. It is async-signal-safe.
pub(crate) fn in_handler() -> bool {
    let (thread, _) = thread_key();
    TABLE.get().is_some_and(|table| {
        table
            .seats
            .iter()
            .any(|seat| seat.0.load(Relaxed) >> SLOT_BITS == thread >> SLOT_BITS)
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
    _handler: Arc<dyn Any + Send + Sync>,
}

impl Registration {
    pub(crate) fn new<F>(signal: Option<c_int>, layout: Arc<Layout>, function: F) -> Result<Self>
    where
        F: Fn(&Notification<'_>) + Send + Sync + 'static,
    {
        /// Counts through the slots, and then the generations.
        static NEXT: AtomicU32 = AtomicU32::new(0);

        let table = TABLE.get_or_make()?;
        let handler = Arc::new(Handler {
            thunk: thunk::<F>,
            layout,
            function,
        });
        let (signal, id) = table.with_lock(|| {
            let copy = copy_number()?;
            let signal = signals::catch(signal, &ENTRIES)?;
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
            // INVARIANT: the handler is set before the slot opens, and `Drop` waits for the seats.
            slot.handler
                .store(Arc::as_ptr(&handler).cast_mut().cast(), Relaxed);
            slot.id.store(id, SeqCst);
            Ok::<_, Error>((signal, id))
        })?;
        Ok(Self {
            table,
            signal,
            id,
            _handler: handler,
        })
    }

    /// Ends all calls, and waits for those on other threads. It is async-signal-safe.
    pub(crate) fn close(&self) {
        let index = self.id as usize % SLOTS;
        self.table.slots[index].id.store(0, SeqCst);
        let ours = thread_key().0 | index as u64;
        for seat in &self.table.seats {
            let busy =
                |sitter: u64| sitter != 0 && sitter != ours && sitter as usize % SLOTS == index;
            while busy(seat.0.load(SeqCst)) {
                pause();
            }
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // If the handler closed its own monitor, that call may still be running.
        self.close();
        self.table.slots[self.id as usize % SLOTS]
            .handler
            .store(ptr::null_mut(), Release);
    }
}

const _: () = assert!(size_of::<SignalInfo>() <= size_of::<libc::siginfo_t>());
