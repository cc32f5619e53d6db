// SPDX-License-Identifier: MIT OR Apache-2.0

//! Refusals, and their reason codes in words.

use crate::abi;
use crate::error::{Error, ErrorKind, ErrorKind::*};

/// An operation that failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub(crate) errno: i32,
    pub(crate) reason: abi::pmu_notify_reason,
    /// The counter or the point at fault.
    pub(crate) index: Option<usize>,
}

impl Refusal {
    pub(crate) fn new(reason: abi::pmu_notify_reason, errno: i32) -> Self {
        let index = None;
        Self {
            errno,
            reason,
            index,
        }
    }

    /// For a call that failed with no better reason.
    pub(crate) fn system(errno: i32) -> Self {
        match errno {
            libc::EMFILE | libc::ENFILE => Lack::Files.into(),
            _ => Self::new(abi::PMU_NOTIFY_REASON_KERNEL, errno),
        }
    }

    /// Blames a counter.
    pub(crate) fn of(self, counter: usize) -> Self {
        let index = Some(counter);
        Self { index, ..self }
    }
}

impl From<pmu_notify_common::refusal::Refusal> for Refusal {
    fn from(refusal: pmu_notify_common::refusal::Refusal) -> Self {
        Self {
            errno: refusal.errno.into(),
            reason: refusal.reason.into(),
            index: refusal.index.try_into().ok(),
        }
    }
}

/// Defines the reasons that only the back end without the module has.
macro_rules! lacks {
    ($($name:ident: $kind:ident, $errno:ident, $cause:literal, $remedy:expr;)*) => {
        /// Their codes lie above all the ABI's.
        #[derive(Clone, Copy)]
        pub(crate) enum Lack {
            $($name,)*
        }

        const LACKS: &[(ErrorKind, i32, &str, &str)] = &[$(($kind, libc::$errno, $cause, $remedy),)*];
    };
}

const FIRST_LACK: u32 = 1 << 16;
const USE_MODULE: &str =
    "use the pmu_notify module: run `sudo modprobe pmu_notify`, with a right to /dev/pmu_notify";

lacks! {
    Permission: NoModule, ENODEV, "perf_event_open is closed to this program, by kernel.perf_event_paranoid or a container", "set that sysctl to 2, or run `sudo modprobe pmu_notify`";
    NewKernel: NoModule, ENODEV, "without the module this needs Linux 6.0", "upgrade the kernel";
    Procfs: NoModule, ENODEV, "without the module a process needs its own namespace's /proc", USE_MODULE;
    Cpus: NoModule, ENODEV, "perf_event_open cannot follow CPUs as they come and go", USE_MODULE;
    Kernel: NoModule, ENODEV, "perf_event_open has no regions, names or handlers in the kernel", USE_MODULE;
    Alarm: NoModule, ENODEV, "perf_event_open has no alarms", USE_MODULE;
    Eventfd: NoModule, ENODEV, "perf_event_open cannot add to an eventfd", USE_MODULE;
    Values: NoModule, ENODEV, "perf_event_open cannot put other counters' totals in a sample", USE_MODULE;
    Budget: NoModule, ENODEV, "with perf_event_open only signals and immediate handlers have a budget", USE_MODULE;
    Tracepoint: NoModule, ENODEV, "with perf_event_open a tracepoint's signal could cause the next, for ever", USE_MODULE;
    Handler: NoModule, ENODEV, "with perf_event_open a handler cannot change a process's periods or threads, nor can a thread that blocks its signal", USE_MODULE;
    Children: NoModule, ENODEV, "perf_event_open cannot change the periods or threads of a family that it has started to count", USE_MODULE;
    ChildSignals: NoModule, ENODEV, "perf_event_open would signal the children too", USE_MODULE;
    Drain: WrongState, EBUSY, "the unread records have 64 periods already", "drain or flush them first";
    Files: Limit, EMFILE, "perf_event_open needs a descriptor for each thread and event, and with a period for each CPU too", "raise `ulimit -n`, open the monitor before making threads, or use the pmu_notify module";
    Interrupted: WrongState, EBUSY, "a signal handler has interrupted a start, stop or reset of this monitor, or has come during one", "try again later, or block the signal around that call";
}

impl From<Lack> for Refusal {
    fn from(lack: Lack) -> Self {
        Self::new(FIRST_LACK + lack as u32, LACKS[lack as usize].1)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        explain(refusal.reason, refusal.errno)
    }
}

/// The error for a call that a back end refused.
pub(crate) fn explain(reason: abi::pmu_notify_reason, errno: i32) -> Error {
    let (kind, cause, remedy) = match reason {
        FIRST_LACK.. if ((reason - FIRST_LACK) as usize) < LACKS.len() => {
            let (kind, _, cause, remedy) = LACKS[(reason - FIRST_LACK) as usize];
            (kind, cause, remedy)
        }
        abi::PMU_NOTIFY_REASON_TOO_NEW | abi::PMU_NOTIFY_REASON_FLAGS => (
            OldModule,
            "the loaded module is older than this library",
            "update the module",
        ),
        abi::PMU_NOTIFY_REASON_MEMORY => (
            Limit,
            "the kernel is out of memory",
            "use smaller rings or fewer threads",
        ),
        abi::PMU_NOTIFY_REASON_RUNNING => (WrongState, "the monitor is running", "stop it first"),
        abi::PMU_NOTIFY_REASON_STOPPED => (WrongState, "the monitor is stopped", "start it first"),
        abi::PMU_NOTIFY_REASON_TORN_DOWN => {
            (WrongState, "the monitor has been torn down", "open another")
        }
        abi::PMU_NOTIFY_REASON_UNCONFIGURED | abi::PMU_NOTIFY_REASON_CONFIGURED => (
            WrongState,
            "the call is out of order",
            "open another monitor",
        ),
        abi::PMU_NOTIFY_REASON_COUNTERS => (
            InvalidInput,
            "a monitor needs 1 to 16 counters",
            "on a hybrid CPU, allow one for each kind of core",
        ),
        abi::PMU_NOTIFY_REASON_INDEX => (
            InvalidInput,
            "the monitor has no such counter",
            "number the events from 0",
        ),
        abi::PMU_NOTIFY_REASON_EVENT => (
            UnsupportedEvent,
            "this machine cannot count that event",
            "`pmu-notify list` shows those that it can",
        ),
        abi::PMU_NOTIFY_REASON_PMU => (
            UnsupportedEvent,
            "the event does not belong to a CPU core's PMU",
            "use perf for uncore and other PMUs",
        ),
        abi::PMU_NOTIFY_REASON_MODES => (
            InvalidInput,
            "the event never happens in the modes that are left, or the PMU cannot tell them apart",
            "drop the :u or :k",
        ),
        abi::PMU_NOTIFY_REASON_PRECISE => (
            UnsupportedEvent,
            "the PMU cannot be that precise",
            "use fewer p modifiers",
        ),
        abi::PMU_NOTIFY_REASON_BREAKPOINT => (
            UnsupportedEvent,
            "breakpoints are not supported on this CPU",
            "use perf or a debugger",
        ),
        abi::PMU_NOTIFY_REASON_PERIOD => (
            InvalidInput,
            "the period is out of range",
            "choose one from 1 to 2^63 - 1",
        ),
        abi::PMU_NOTIFY_REASON_PERIOD_SHORT => (
            PeriodTooShort,
            "the period is shorter than this event allows",
            "raise it; the clocks need 10000 or more",
        ),
        abi::PMU_NOTIFY_REASON_PERIOD_STEP => (
            InvalidInput,
            "this PMU takes only periods that are a multiple of its step",
            "round the period; AMD's IBS, which precise events use, needs a multiple of 16",
        ),
        abi::PMU_NOTIFY_REASON_NO_PERIOD => (
            InvalidInput,
            "this needs an event with a period",
            "give one when opening the monitor",
        ),
        abi::PMU_NOTIFY_REASON_NO_INTERRUPT => (
            NoInterrupt,
            "this PMU can count but cannot interrupt",
            "count without a period, or sample cpu-clock",
        ),
        abi::PMU_NOTIFY_REASON_NO_FREE_COUNTER => (
            NoFreeCounter,
            "this CPU has no free counter",
            "use fewer events, stop other profilers, or set the sysctl kernel.nmi_watchdog to 0",
        ),
        abi::PMU_NOTIFY_REASON_TIME => (
            UnsupportedEvent,
            "this is the time of a pass through a region, and has no period or total of its own",
            "use it with `pmu-notify between`, or take cpu-clock or task-clock",
        ),
        abi::PMU_NOTIFY_REASON_TARGET => (
            InvalidInput,
            "the target does not suit this request",
            "children and start-on-exec need a process, alarms a thread or CPUs, and regions and names CPUs",
        ),
        abi::PMU_NOTIFY_REASON_PID => (
            NoTarget,
            "the thread or process does not exist, or has exited",
            "check its id",
        ),
        abi::PMU_NOTIFY_REASON_CPUS => (
            InvalidInput,
            "the set of CPUs is empty or has one that cannot exist",
            "see /sys/devices/system/cpu/possible",
        ),
        abi::PMU_NOTIFY_REASON_THREADS => (
            Limit,
            "the number of threads is over the limit",
            "set max_threads above the process's count and within the module's limit",
        ),
        abi::PMU_NOTIFY_REASON_RING_SIZE => (
            InvalidInput,
            "the ring's size is wrong",
            "choose a power of two, from 4 KiB to the module's limit",
        ),
        abi::PMU_NOTIFY_REASON_WATERMARK => (
            InvalidInput,
            "the watermark does not fit the ring",
            "choose at most half of the ring's size",
        ),
        abi::PMU_NOTIFY_REASON_FIELDS => (
            InvalidInput,
            "a sample cannot have these fields here",
            "all need a ring, and counter values need a thread or CPUs as the target",
        ),
        abi::PMU_NOTIFY_REASON_DELIVERY => (
            InvalidInput,
            "the delivery does not suit this monitor",
            "notifications need an event with a period",
        ),
        abi::PMU_NOTIFY_REASON_SIGNAL => (
            InvalidInput,
            "that signal cannot be caught",
            "choose another, such as SIGPROF or a real-time signal",
        ),
        abi::PMU_NOTIFY_REASON_EVENTFD => (
            InvalidInput,
            "the descriptor is not an eventfd",
            "make one with eventfd(2)",
        ),
        abi::PMU_NOTIFY_REASON_ALARM => (
            InvalidInput,
            "the alarm is not possible",
            "it needs exactly one event with a period, and a thread or CPUs as the target",
        ),
        abi::PMU_NOTIFY_REASON_PERFMON_KERNEL => (
            KernelModeDenied,
            "kernel mode needs CAP_PERFMON",
            "count user mode alone (:u, or exclude_kernel), or run as root",
        ),
        abi::PMU_NOTIFY_REASON_PERFMON_TARGET => (
            TargetDenied,
            "other processes and whole CPUs need CAP_PERFMON",
            "run as root, or grant the capability",
        ),
        abi::PMU_NOTIFY_REASON_LOCKDOWN => (
            Lockdown,
            "the kernel is locked down",
            "count user mode alone (:u, or exclude_kernel)",
        ),
        abi::PMU_NOTIFY_REASON_STRANGER => (
            TargetDenied,
            "signals go only to the caller's own process",
            "use a batched handler or poll for other targets",
        ),
        abi::PMU_NOTIFY_REASON_MEMLOCK => (
            MemoryLock,
            "the rings, histograms or tables of threads would pass RLIMIT_MEMLOCK",
            "use smaller rings, or fewer monitors or regions, or raise `ulimit -l`",
        ),
        abi::PMU_NOTIFY_REASON_MONITORS => (Limit, "this user has too many monitors", "close some"),
        abi::PMU_NOTIFY_REASON_POINT => (InvalidInput, "the point is malformed, or a flag does not suit it", "give a name; waiting is for markers, recursion is for two points, and one return cannot be both"),
        abi::PMU_NOTIFY_REASON_MARKER => (UnknownPoint, "no kernel code has defined this region", "load its module; `pmu-notify list` shows the regions"),
        abi::PMU_NOTIFY_REASON_SYMBOL => (UnknownPoint, "no kernel function has this name", "it may have been inlined; see /proc/kallsyms"),
        abi::PMU_NOTIFY_REASON_TRACEPOINT => (UnknownPoint, "the kernel has no such tracepoint", "see /sys/kernel/tracing/available_events"),
        abi::PMU_NOTIFY_REASON_AMBIGUOUS => (AmbiguousPoint, "several modules define this region", "write it as module:name"),
        abi::PMU_NOTIFY_REASON_OFFSET => (InvalidInput, "the offset lies past the end of the function", "offsets are in bytes from its start"),
        abi::PMU_NOTIFY_REASON_UNPROBEABLE => (Unprobeable, "the kernel allows no probe there", "choose the start of an instruction, outside /sys/kernel/debug/kprobes/blacklist and pmu_notify itself"),
        abi::PMU_NOTIFY_REASON_UNTRACED => (Unprobeable, "a probe there could crash the kernel: ftrace does not know it, and it is not a Rust function", "measure its caller, or between two instructions around the call, or add a marker; /sys/kernel/tracing/available_filter_functions lists what ftrace knows"),
        abi::PMU_NOTIFY_REASON_PROBE_EVENT => (Unprobeable, "this event is a kprobe or an fprobe, whose cost cannot be taken out", "name the place itself: FUNCTION alone from its entry to its return, FUNCTION+OFFSET for an instruction, or the tracepoint"),
        abi::PMU_NOTIFY_REASON_NO_PROBES => (Unprobeable, "this kernel was built without CONFIG_KPROBES", "use markers or tracepoints"),
        abi::PMU_NOTIFY_REASON_NO_RING => (InvalidInput, "recording passes needs rings", "give the monitor a ring size"),
        abi::PMU_NOTIFY_REASON_REGIONS => (InvalidInput, "a monitor needs 1 to 4,096 regions, of which 256 may have probes of their own", "name fewer, or use another monitor for more"),
        abi::PMU_NOTIFY_REASON_NO_UPROBES => (Unprobeable, "this kernel was built without CONFIG_UPROBES", "`pmu-notify record` profiles programs"),
        abi::PMU_NOTIFY_REASON_ADMIN => (TargetDenied, "a probe in a program needs CAP_SYS_ADMIN, as it changes that code for every user", "run as root"),
        abi::PMU_NOTIFY_REASON_FILE => (UnknownPoint, "there is no such regular file", "check the path"),
        abi::PMU_NOTIFY_REASON_NO_CALL => (InvalidInput, "only a function has a caller, arguments and a result", "measure a function, or group by comm, pid, cpu or cgroup"),
        abi::PMU_NOTIFY_REASON_DETAILS => (InvalidInput, "these groups, worst passes or tree were not asked for, or cannot be had", "the limits are 4,096 groups and 1,024 worst passes; a tree is of kernel code; regions that limit overflows keep none of these"),
        abi::PMU_NOTIFY_REASON_NO_FPROBES => (Unprobeable, "a tree, or more than 256 regions, needs CONFIG_FPROBE and Linux 6.14 or later", "name fewer functions, or use `pmu-notify record -g --within`"),
        abi::PMU_NOTIFY_REASON_NO_CGROUPS => (InvalidInput, "this kernel was built without CONFIG_CGROUPS", "group by pid or comm"),
        abi::PMU_NOTIFY_REASON_NO_REGION => (InvalidInput, "the monitor has no such region", "attach its regions, and number them from 0"),
        abi::PMU_NOTIFY_REASON_ATTACHED => (WrongState, "the monitor has its regions already", "attach them all at once, or open another"),
        abi::PMU_NOTIFY_REASON_SAMPLING => (InvalidInput, "a region cannot use an event with a period", "sample with another monitor"),
        abi::PMU_NOTIFY_REASON_NAME => (InvalidInput, "the name is malformed, or the monitor has one", "use 1 to 63 printable ASCII characters, without spaces"),
        abi::PMU_NOTIFY_REASON_NAME_TAKEN => (InvalidInput, "another monitor has this name", "choose another"),
        abi::PMU_NOTIFY_REASON_NONE if errno == libc::ENOTTY => (
            OldModule,
            "the loaded module lacks this call",
            "update the module",
        ),
        _ => (System, "the kernel refused the call", ""),
    };
    Error::new(kind, errno, cause, remedy)
}
