// SPDX-License-Identifier: MIT OR Apache-2.0

//! `struct pmu_notify_sample`, and calling a handler with one.

use std::ffi::{c_int, c_void};
use std::ptr;

use pmu_notify::private::invalid;
use pmu_notify::{Notification, Record, Result, Sample};

const IS_GAP: u32 = 1 << 16;
const IS_PASS: u32 = 1 << 17;
const IS_MARK: u32 = 1 << 18;

/// `struct pmu_notify_sample`.
#[repr(C)]
pub struct CSample {
    size: u64,
    ip: u64,
    period: u64,
    overflows: u64,
    time: u64,
    pid: u32,
    tid: u32,
    cpu: u32,
    flags: u32,
    context: *mut c_void,
}

const BLANK: CSample = CSample {
    size: size_of::<CSample>() as u64,
    ip: 0,
    period: 0,
    overflows: 1,
    time: 0,
    pid: 0,
    tid: 0,
    cpu: 0,
    flags: 0,
    context: ptr::null_mut(),
};

impl CSample {
    fn in_region(flags: u32, ip: u64, time: u64, [pid, tid, cpu]: [u32; 3]) -> Self {
        Self {
            ip,
            overflows: 0,
            time,
            pid,
            tid,
            cpu,
            flags,
            ..BLANK
        }
    }
}

/// What a handler's pointer really points to.
#[repr(C)]
pub struct Whole<'a> {
    public: CSample,
    source: Option<Record<'a>>,
}

impl<'a> Whole<'a> {
    fn sample(&self) -> Option<Sample<'a>> {
        match self.source? {
            Record::Sample(sample) => Some(sample),
            _ => None,
        }
    }
}

/// `pmu_notify_handler *`. It unwinds if it calls `pthread_exit`.
pub type Function = unsafe extern "C-unwind" fn(*const Whole<'_>, *mut c_void);

/// A function with its argument. Invariant: it can be called with that argument.
#[derive(Clone, Copy)]
pub struct Handler {
    function: Function,
    arg: *mut c_void,
}

// SAFETY: `arg` is only handed back, and the header says on which threads the function runs.
unsafe impl Send for Handler {}
// SAFETY: the header also says that it may run on several at once.
unsafe impl Sync for Handler {}

/// The `PMU_NOTIFY_IS_*` that a sample and a notification both have.
macro_rules! flags {
    ($overflow:ident) => {
        u32::from($overflow.in_kernel())
            | (u32::from($overflow.is_exact()) << 1)
            | (u32::from($overflow.is_throttled()) << 2)
            | (u32::from(!$overflow.has_ip()) << 4)
            | (u32::from($overflow.in_guest()) << 5)
    };
}

impl Handler {
    /// # Safety
    ///
    /// The function can be called with `arg` for as long as this value is used.
    pub unsafe fn new(function: Option<Function>, arg: *mut c_void) -> Result<Self> {
        let function = function.ok_or_else(|| invalid("the handler is NULL", "pass a function"))?;
        // INVARIANT: the caller promises it.
        Ok(Self { function, arg })
    }

    #[inline]
    fn call(self, public: CSample, source: Option<Record<'_>>) {
        // SAFETY: by the invariant the function takes `arg`, and the sample outlasts the call.
        unsafe { (self.function)(&Whole { public, source }, self.arg) }
    }

    #[inline]
    pub fn notify(self, n: &Notification<'_>) {
        let public = CSample {
            ip: n.ip(),
            period: n.period(),
            overflows: n.overflows(),
            flags: flags!(n),
            context: n.context(),
            ..BLANK
        };
        self.call(public, None);
    }

    /// Inlined where the kind of record is known, it shrinks to that kind's arm.
    #[inline(always)]
    pub fn record(self, record: Record<'_>) {
        match record {
            Record::Sample(s) => {
                let public = CSample {
                    ip: s.ip(),
                    period: s.period(),
                    time: s.time(),
                    pid: s.pid(),
                    tid: s.tid(),
                    cpu: s.cpu(),
                    flags: flags!(s) | (u32::from(s.is_truncated()) << 3),
                    ..BLANK
                };
                self.call(public, Some(record));
            }
            Record::Lost(overflows) => self.call(
                CSample {
                    overflows,
                    flags: IS_GAP,
                    ..BLANK
                },
                None,
            ),
            Record::Pass(p) => {
                let public = CSample::in_region(IS_PASS, 0, p.time(), [p.pid(), p.tid(), p.cpu()]);
                self.call(public, Some(record));
            }
            Record::Mark(m) => {
                let ids = [m.pid(), m.tid(), m.cpu()];
                self.call(
                    CSample::in_region(IS_MARK, m.ip(), m.time(), ids),
                    Some(record),
                );
            }
            _ => {}
        }
    }
}

#[no_mangle]
pub extern "C" fn pmu_notify_sample_addr(sample: Option<&Whole<'_>>) -> u64 {
    sample
        .and_then(|sample| sample.sample()?.addr())
        .unwrap_or(0)
}

#[no_mangle]
pub extern "C" fn pmu_notify_sample_value(sample: Option<&Whole<'_>>, event: usize) -> u64 {
    sample
        .and_then(|sample| sample.sample()?.value(event))
        .unwrap_or(u64::MAX)
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_sample_stack(
    sample: Option<&Whole<'_>>,
    kernel: c_int,
    frames: *mut *const u64,
) -> usize {
    let stack = match sample.and_then(Whole::sample) {
        Some(source) if kernel != 0 => source.kernel_stack(),
        Some(source) => source.user_stack(),
        None => &[],
    };
    if !frames.is_null() {
        // SAFETY: it is not null, and so by the header has room for a pointer.
        unsafe { frames.write(stack.as_ptr()) };
    }
    stack.len()
}

#[no_mangle]
pub extern "C" fn pmu_notify_sample_region(sample: Option<&Whole<'_>>) -> c_int {
    match sample.and_then(|sample| sample.source) {
        Some(Record::Pass(pass)) => pass.region() as c_int,
        Some(Record::Mark(mark)) => mark.region() as c_int,
        _ => -1,
    }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_sample_region_value(
    sample: Option<&Whole<'_>>,
    event: usize,
    to: *mut i64,
) -> c_int {
    let value = match sample.and_then(|sample| sample.source) {
        Some(Record::Pass(pass)) => pass.value(event),
        Some(Record::Mark(mark)) => mark.value(event).map(|total| total as i64),
        _ => None,
    };
    if let (Some(value), false) = (value, to.is_null()) {
        // SAFETY: it is not null, and so by the header has room for the value.
        unsafe { to.write(value) };
    }
    value.is_some().into()
}
