// SPDX-License-Identifier: MIT OR Apache-2.0

//! What only Rust programs meet. The C library's tests cover the rest of this crate.

use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{mpsc, Arc};
use std::time::Duration;
use std::{env, fs, ptr, thread};

use pmu_notify::{BackendKind, Builder, ErrorKind, Event, Record, Support, Target};

/// An event that nothing but `cause` causes.
const GETPPID: &str = "syscalls:sys_enter_getppid";

fn cause(events: u64) {
    for _ in 0..events {
        std::hint::black_box(std::os::unix::process::parent_id());
    }
}

fn every(period: u64) -> Builder {
    Builder::new().sample(GETPPID.parse().unwrap(), period)
}

fn fault(pages: usize) {
    let size = pages * 65536;
    let (rights, flags) = (libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and the writes stay inside it.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), size, rights, flags, -1, 0);
        libc::madvise(start, size, libc::MADV_NOHUGEPAGE);
        (0..pages).for_each(|page| start.cast::<u8>().add(page * 65536).write_volatile(1));
    }
}

fn skip(reason: &str) -> ! {
    eprintln!("SKIP: {reason}");
    std::process::exit(77)
}

/// Runs a file that the crate's documentation shows, less its first line, as an example.
macro_rules! run_example {
    ($file:literal) => {
        mod example {
            include!($file);

            pub fn run() {
                main().unwrap();
            }
        }
        example::run();
    };
}

#[test]
#[ignore = "needs the module"]
fn the_documented_handler_runs() {
    run_example!("doc/handler.rs");
}

#[test]
#[ignore = "needs the module"]
fn the_documented_meter_runs() {
    run_example!("doc/meter.rs");
}

#[test]
#[ignore = "needs the module"]
fn a_panic_in_measure_leaves_the_monitor_stopped() {
    for kind in [BackendKind::Module, BackendKind::Perf] {
        let builder = Builder::new().backend(kind).count(GETPPID.parse().unwrap());
        let monitor = builder.open().unwrap();
        assert_eq!(monitor.backend(), kind);
        let measure = AssertUnwindSafe(|| monitor.measure(|| panic!("on purpose")));
        assert!(catch_unwind(measure).is_err());
        assert_eq!(monitor.measure(|| cause(3)).unwrap().1[0].value(), 3);
    }
}

#[test]
#[ignore = "needs the module"]
fn a_wait_ends_at_an_overflow_and_at_the_targets_exit() {
    for kind in [BackendKind::Module, BackendKind::Perf] {
        let mut shell = std::process::Command::new("sh");
        let shell = shell.args(["-c", "read -r _; exec fault-pages 100"]);
        let mut child = shell.stdin(std::process::Stdio::piped()).spawn().unwrap();
        let builder = Builder::new()
            .backend(kind)
            .target(Target::Process(child.id()));
        let builder = builder
            .sample("page-faults:u".parse().unwrap(), 1)
            .watermark(0);
        let monitor = builder.open().unwrap();
        monitor.start().unwrap();
        drop(child.stdin.take());
        let mut samples = 0;
        loop {
            let ready = monitor.wait(None).unwrap();
            while monitor.drain(|_| samples += 1).unwrap() {}
            if ready.hung_up {
                break;
            }
        }
        assert!(child.wait().unwrap().success() && samples >= 100);
        assert_eq!(monitor.stop().unwrap()[0].value(), samples);
    }
}

#[test]
#[ignore = "needs the module"]
fn a_section_of_rust_is_exact_to_two() {
    if env::var("ICOUNT").as_deref() != Ok("1") {
        skip("instructions are exact only with icount");
    }
    #[inline(always)]
    fn hundred() {
        // SAFETY: it does nothing.
        unsafe { std::arch::asm!(".rept 100", "nop", ".endr") };
    }
    let meter = pmu_notify::bench("bench", ["instructions:u"], || ()).unwrap();
    let section = meter.section("section").unwrap();
    for _ in 0..50 {
        section.begin();
        hundred();
        section.end();
    }
    for section in [section, meter.bench("hundred", hundred).unwrap()] {
        let median = section.distributions()[0].median().unwrap();
        assert!(median.abs_diff(100) <= 2, "{section:?}: {median}");
    }
}

#[test]
#[ignore = "needs the module"]
fn the_documented_measure_runs() {
    run_example!("doc/measure.rs");
}

#[test]
#[ignore = "needs the module"]
fn the_documented_regions_run() {
    let cycles = "cycles".parse::<Event>().unwrap().probe();
    if cycles.is_err_and(|error| error.kind() == ErrorKind::UnsupportedEvent) {
        skip("this machine cannot count cycles");
    }
    run_example!("doc/regions.rs");
}

#[test]
#[ignore = "needs the module"]
fn measure_counts_the_closure_and_gives_its_result() {
    fault(1);
    let (result, counts) = pmu_notify::measure([GETPPID, "Page-Faults:U"], || {
        cause(12);
        fault(300);
        "done"
    })
    .unwrap();
    assert_eq!((result, counts.len(), counts[0].value()), ("done", 2, 12));
    assert!((300..303).contains(&counts[1].value()), "{counts:?}");
    assert!(counts.iter().all(|count| count.is_whole()));
}

#[test]
#[ignore = "needs the module"]
fn a_batched_closure_gets_every_record_and_is_dropped_with_its_monitor() {
    let (sender, receiver) = mpsc::channel();
    let monitor = every(1)
        .sample(GETPPID.parse().unwrap(), 10)
        .latency(Duration::from_secs(3600))
        .open_batched(move |record| match record {
            Record::Sample(sample) => sender.send((sample.event(), sample.period())).unwrap(),
            other => panic!("{other:?}"),
        })
        .unwrap();
    monitor.start().unwrap();
    cause(50);
    thread::spawn(|| cause(50)).join().unwrap();
    assert_eq!(monitor.event_stats(1).unwrap().overflows, 10);
    drop(monitor);
    // This ends only if the sender has been dropped.
    let got: Vec<_> = receiver.iter().collect();
    let count = |kind| got.iter().filter(|&&seen| seen == kind).count();
    assert_eq!((count((0, 1)), count((1, 10)), got.len()), (100, 10, 110));
}

#[test]
#[ignore = "needs the module"]
fn a_panic_in_a_batched_handler_becomes_an_error() {
    let monitor = every(1).open_batched(|_| panic!("on purpose")).unwrap();
    monitor.start().unwrap();
    cause(1);
    let error = monitor.stop().unwrap_err();
    assert!(error.reason().contains("panicked"), "{error}");
    assert_eq!(monitor.read().unwrap()[0].value(), 1);
}

#[test]
#[ignore = "needs the module"]
fn an_immediate_closure_runs_until_its_monitor_is_dropped() {
    let total = Arc::new(AtomicU64::new(0));
    let theirs = total.clone();
    let builder = Builder::new()
        .count(GETPPID.parse().unwrap())
        .sample("page-faults:u".parse().unwrap(), 10);
    // SAFETY: the handler only adds to an atomic.
    let monitor = unsafe {
        builder.open_immediate(move |n| {
            if n.event() == 1 && n.is_exact() && !n.in_kernel() {
                theirs.fetch_add(n.overflows() * n.period(), Relaxed);
            }
        })
    }
    .unwrap();
    monitor.start().unwrap();
    fault(200);
    let faults = monitor.stop().unwrap()[1].value();
    assert!(faults >= 200);
    assert_eq!(total.load(Relaxed), faults / 10 * 10);
    monitor.start().unwrap();
    drop(monitor);
    assert_eq!(Arc::strong_count(&total), 1);
}

#[test]
#[ignore = "needs the module"]
fn smp_mio_waits_on_a_monitor_and_misses_no_edge() {
    let monitor = every(1).watermark(0).open().unwrap();
    let mut poll = mio::Poll::new().unwrap();
    let fd = monitor.as_fd().as_raw_fd();
    let (token, readable) = (mio::Token(0), mio::Interest::READABLE);
    poll.registry()
        .register(&mut mio::unix::SourceFd(&fd), token, readable)
        .unwrap();
    monitor.start().unwrap();
    thread::spawn(|| cause(3000));
    let (mut events, mut samples) = (mio::Events::with_capacity(1), 0);
    while samples < 3000 {
        poll.poll(&mut events, None).unwrap();
        let mut count =
            |record: Record<'_>| samples += u32::from(matches!(record, Record::Sample(_)));
        while monitor.drain(&mut count).unwrap() {}
    }
    assert_eq!(samples, 3000);
}

#[test]
#[ignore = "needs the module"]
fn a_borrowed_record_outlasts_a_read_of_the_descriptor() {
    for with_values in [false, true] {
        let builder = every(1).target(Target::CurrentThread).ring_size(4096);
        let monitor = builder.values(with_values).open().unwrap();
        let mut file = fs::File::from(monitor.as_fd().try_clone_to_owned().unwrap());
        monitor.start().unwrap();
        cause(1);
        let mut looks = Vec::new();
        let overwrite = |record: Record<'_>| {
            let Record::Sample(sample) = record else {
                panic!("{record:?}");
            };
            // Each read frees what the ring holds, so the module goes round it several times.
            for _ in 0..10 {
                let sample = std::hint::black_box(sample);
                looks.push((sample.time(), sample.value(0)));
                assert!(file.read(&mut [0; 4096]).unwrap() > 0);
                cause(30);
            }
        };
        monitor.drain(overwrite).unwrap();
        assert_eq!(looks[0].1, with_values.then_some(1));
        assert_eq!(looks, [looks[0]; 10]);
    }
}

#[test]
#[ignore = "needs the module"]
fn wait_reports_an_alarm_and_then_the_end_of_the_target() {
    let monitor = thread::spawn(|| {
        let monitor = every(1)
            .alarm("page-faults:u".parse().unwrap(), 50)
            .target(Target::CurrentThread)
            .open_count_only()
            .unwrap();
        monitor.start().unwrap();
        cause(3);
        assert!(!monitor.wait(Some(Duration::ZERO)).unwrap().readable);
        fault(50);
        cause(3);
        monitor
    });
    let monitor = monitor.join().unwrap();
    assert!(monitor.wait(None).unwrap().readable);
    assert_eq!(monitor.take_overflows().unwrap(), [1, 0]);
    assert!(monitor.wait(None).unwrap().hung_up);
    assert_eq!(monitor.read().unwrap()[0].value(), 6);
}

#[test]
#[ignore = "needs the module"]
fn a_drop_leaves_no_file_and_no_thread() {
    let entries = |folder| fs::read_dir(folder).unwrap().count();
    let before = (entries("/proc/self/fd"), entries("/proc/self/task"));
    let monitors = [every(1).open(), every(1).open_batched(|_| {})].map(Result::unwrap);
    assert_eq!(entries("/proc/self/task"), before.1 + 1);
    drop(monitors);
    assert_eq!(entries("/proc/self/fd"), before.0);
    // A joined thread is listed for a moment longer.
    while entries("/proc/self/task") != before.1 {
        thread::yield_now();
    }
}

#[test]
#[ignore = "needs the module"]
fn an_error_has_a_kind_an_event_a_cause_and_a_remedy() {
    let builder = every(1).sample("cpu-clock".parse().unwrap(), 5);
    let error = builder.open().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PeriodTooShort);
    assert_eq!((error.event(), error.errno()), (Some(1), libc::ERANGE));
    let (reason, remedy) = (error.reason(), error.remedy().unwrap());
    let text = format!("counter 1 (cpu-clock): {reason}; {remedy}");
    assert_eq!(error.to_string(), text);

    let gone = every(1).target(Target::Process(0x7fff_fff0)).open();
    assert_eq!(gone.unwrap_err().kind(), ErrorKind::NoTarget);
}

#[test]
#[ignore = "needs the module"]
fn listed_events_can_be_probed() {
    let list = Event::list();
    let probe = |name| list.iter().find(|e| e.name() == name).unwrap().probe();
    assert_eq!(probe("page-faults").unwrap(), Support::Sample);
    assert_eq!(probe("sched:sched_switch").unwrap(), Support::Sample);
    let unknown: Event = "software/config=999/".parse().unwrap();
    let error = unknown.probe().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedEvent);
}

#[test]
#[ignore = "needs the module"]
fn every_spelling_of_instructions_counts_the_same() {
    if env::var("ICOUNT").as_deref() != Ok("1") {
        skip("instructions are exact only with icount");
    }
    let [raw, terms, vendors] = if cfg!(target_arch = "x86_64") {
        ["rc0:u", "cpu/event=0xc0/u", "Instruction_Retired:u"]
    } else {
        ["r08:u", "cpu/event=0x8/u", "Inst_Retired:u"]
    };
    let names = [
        "instructions:u",
        raw,
        terms,
        vendors,
        // Only libpfm4 knows this name.
        "perf::PERF_COUNT_HW_INSTRUCTIONS:u",
    ];
    let work = || (0..100_000u64).map(std::hint::black_box).sum::<u64>();
    let (_, counts) = pmu_notify::measure(names, work).unwrap();
    assert!(counts[0].value() > 100_000);
    for count in counts.iter() {
        assert_eq!(count.value(), counts[0].value(), "{counts:?}");
    }
}
