// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ring protocol under loom: a reader on another CPU, and an NMI before any one step of the
//! writer.

use loom::sync::Arc;
use pmu_notify_common::abi;
use std::sync::atomic::Ordering::Relaxed;

#[allow(dead_code)]
#[path = "../src/ring.rs"]
mod ring;

/// Loom's atomics, with a chance for an interrupt before each access.
mod atomic {
    pub use loom::sync::atomic::{fence, Ordering};
    use std::cell::RefCell;
    pub use std::sync::atomic::compiler_fence;

    type Interrupt = (usize, Box<dyn FnOnce()>);

    loom::thread_local! {
        static NEXT: RefCell<Option<Interrupt>> = RefCell::new(None);
    }

    /// Runs `handler` on this thread, after `steps` more accesses.
    pub fn interrupt_after(steps: usize, handler: impl FnOnce() + 'static) {
        NEXT.with(|next| *next.borrow_mut() = Some((steps, Box::new(handler))));
    }

    /// Returns whether the interrupt was still to come.
    pub fn cancel_interrupt() -> bool {
        NEXT.with(|next| next.take().is_some())
    }

    fn step() {
        match NEXT.with(RefCell::take) {
            Some((0, handler)) => handler(),
            Some((steps, handler)) => NEXT.with(|next| {
                *next.borrow_mut() = Some((steps - 1, handler));
            }),
            None => {}
        }
    }

    pub struct AtomicU64(loom::sync::atomic::AtomicU64);

    macro_rules! interruptible {
        ($($name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
            pub fn $name(&self, $($arg: $type),*) -> $result {
                step();
                self.0.$name($($arg),*)
            }
        )*};
    }

    impl AtomicU64 {
        pub fn new(value: u64) -> Self {
            Self(loom::sync::atomic::AtomicU64::new(value))
        }

        interruptible! {
            load(order: Ordering) -> u64;
            store(value: u64, order: Ordering) -> ();
            swap(value: u64, order: Ordering) -> u64;
            fetch_add(value: u64, order: Ordering) -> u64;
            compare_exchange(old: u64, new: u64, hit: Ordering, miss: Ordering) -> Result<u64, u64>;
        }
    }
}

use atomic::AtomicU64;

struct Memory(AtomicU64, AtomicU64, Vec<AtomicU64>);

impl ring::Memory for Memory {
    fn head(&self) -> &AtomicU64 {
        &self.0
    }
    fn tail(&self) -> &AtomicU64 {
        &self.1
    }
    fn data(&self) -> &[AtomicU64] {
        &self.2
    }
}

type Writer = ring::Writer<Memory>;

const RECORD_WORDS: usize = 3;

fn writer(words: usize) -> Arc<Writer> {
    let data = (0..words).map(|_| AtomicU64::new(0)).collect();
    let memory = Memory(AtomicU64::new(0), AtomicU64::new(0), data);
    Arc::new(Writer::new(memory, 0))
}

fn write(writer: &Writer, id: u64) -> ring::Receipt {
    let header = ring::header(abi::PMU_NOTIFY_RECORD_SAMPLE, RECORD_WORDS, 0, 0);
    writer.write(RECORD_WORDS, |record| {
        ring::fill(record, &[header, id, !id]);
    })
}

#[derive(Default)]
struct Seen {
    ids: Vec<u64>,
    lost: u64,
}

impl Seen {
    /// Makes one pass, and returns whether more waits.
    fn read(&mut self, writer: &Writer) -> bool {
        let mut reader = ring::Reader::new(writer.memory()).unwrap();
        while let Some(record) = reader.peek().unwrap() {
            let words: Vec<u64> = record.iter().map(|word| word.load(Relaxed)).collect();
            match (ring::parse_header(words[0]).type_.into(), &words[1..]) {
                (abi::PMU_NOTIFY_RECORD_LOST, [lost]) => self.lost += lost,
                (abi::PMU_NOTIFY_RECORD_SAMPLE, [id, check]) if *id == !check => self.ids.push(*id),
                _ => panic!("a torn record: {words:x?}"),
            }
            reader.advance(record);
        }
        reader.finish()
    }
}

/// Writes records 1 to `records`, and record 100 from an interrupt at each step in turn.
fn interrupt_every_step(words: usize, records: u64) {
    for steps in 0.. {
        let landed = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
        let any_landed = landed.clone();
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let ring = writer(words);
            let (for_reader, for_nmi) = (ring.clone(), ring.clone());
            let reader = loom::thread::spawn(move || {
                let mut seen = Seen::default();
                seen.read(&for_reader);
                seen
            });

            let written = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
            let log = written.clone();
            atomic::interrupt_after(steps, move || {
                let outcome = write(&for_nmi, 100);
                log.borrow_mut().extend(outcome.written.then_some(100));
            });
            for id in 1..=records {
                let outcome = write(&ring, id);
                written.borrow_mut().extend(outcome.written.then_some(id));
            }
            let interrupted = !atomic::cancel_interrupt();
            landed.fetch_or(interrupted, Relaxed);

            // Every record is published without the flush, which only marks the last gap.
            let mut seen = reader.join().unwrap();
            seen.read(&ring);
            let mut written = written.take();
            written.sort_unstable();
            seen.ids.sort_unstable();
            assert_eq!(seen.ids, written);

            ring.flush();
            seen.read(&ring);
            let attempts = records + u64::from(interrupted);
            assert_eq!(seen.ids.len() as u64 + seen.lost, attempts);
        });
        if !any_landed.load(Relaxed) {
            assert!(steps > 10, "the interrupt never ran");
            return;
        }
    }
}

#[test]
fn an_interrupted_writer_publishes_both_records() {
    interrupt_every_step(16, 1);
}

#[test]
fn a_full_ring_accounts_for_every_record() {
    interrupt_every_step(8, 2);
}

#[test]
fn a_reader_that_goes_to_sleep_is_woken() {
    loom::model(|| {
        let ring = writer(16);
        assert!(write(&ring, 1).wake);
        let for_reader = ring.clone();
        let reader = loom::thread::spawn(move || Seen::default().read(&for_reader));
        let woken = write(&ring, 2).wake;
        let goes_on = reader.join().unwrap();

        let mut rest = Seen::default();
        rest.read(&ring);
        assert!(rest.ids.is_empty() || woken || goes_on);
    });
}
