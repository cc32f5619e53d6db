// SPDX-License-Identifier: GPL-2.0

//! Turning an overflow into a record. Everything here is safe in NMI.

use crate::{
    abi::{self, pmu_notify_record_sample},
    common::ring::{self, WORD},
    config::{Config, MAX_COUNTERS},
    delivery::rings::Ring,
    sys::{self, Buffer, IrqOff, Overflow, Peeks, PidNamespace},
};
use core::{
    mem::size_of,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::sync::Arc;

/// Kernel and user frames together.
pub(crate) const MAX_FRAMES: usize = 127;

/// The words of a sample without optional parts.
const WORDS: usize = size_of::<pmu_notify_record_sample>() / WORD;

/// An overflow as the user is to hear of it.
#[derive(Clone, Copy)]
pub(crate) struct Hit {
    pub(crate) ip: u64,
    /// `PMU_NOTIFY_SAMPLE_*`.
    pub(crate) flags: u32,
}

impl Hit {
    #[inline]
    pub(crate) fn of(overflow: &Overflow) -> Self {
        Self {
            ip: overflow.ip,
            flags: overflow.flags & !Overflow::PRIVATE,
        }
    }

    /// Gives it an IP in user mode, or none, in place of the one that was interrupted.
    pub(crate) fn move_to(&mut self, ip: Option<u64>) {
        self.ip = ip.unwrap_or(0);
        self.flags &= !(abi::PMU_NOTIFY_SAMPLE_KERNEL | abi::PMU_NOTIFY_SAMPLE_EXACT);
        if ip.is_none() {
            self.flags |= abi::PMU_NOTIFY_SAMPLE_NO_IP;
        }
    }
}

/// What one counter's samples hold.
pub(crate) struct Sampler {
    /// The first word of a sample, with the flags that all have.
    header: u64,
    /// 0 if the counter only counts.
    pub(crate) period: AtomicU64,
    fields: u32,
    namespace: Option<PidNamespace>,
    peeks: Arc<Peeks>,
    counters: usize,
    sees_kernel: bool,
    /// It has no optional parts, and the ids of the initial pid namespace.
    is_plain: bool,
    sample_times: bool,
}

impl Sampler {
    pub(crate) fn new(config: &Config, index: u16, flags: u32, peeks: &Arc<Peeks>) -> Self {
        let namespace = PidNamespace::of_caller();
        let spec = config.specs.get(usize::from(index));
        Self {
            header: ring::header(abi::PMU_NOTIFY_RECORD_SAMPLE, 0, flags, index),
            period: AtomicU64::new(spec.map_or(0, |spec| spec.period())),
            fields: config.fields,
            is_plain: config.fields == 0 && namespace.is_none(),
            namespace,
            peeks: peeks.clone(),
            counters: config.specs.len(),
            sample_times: config.sample_times,
            sees_kernel: spec.is_some_and(|spec| !spec.excludes_kernel()),
        }
    }

    /// Returns false if the ring is full.
    #[inline]
    pub(crate) fn write(
        &self,
        ring: &Ring,
        hit: impl Fn() -> Hit,
        overflow: &Overflow,
        irq_off: &IrqOff,
    ) -> bool {
        if !self.is_plain {
            return self.write_with_parts(ring, hit(), overflow, irq_off);
        }
        let time = self.time();
        ring.write(WORDS, irq_off, |record| {
            ring::fill(record, &self.start(WORDS, hit(), time, overflow, None));
        })
    }

    #[inline]
    fn time(&self) -> u64 {
        if self.sample_times {
            sys::now()
        } else {
            0
        }
    }

    /// What every sample starts with, for one of `words` words.
    #[inline]
    fn start(
        &self,
        words: usize,
        hit: Hit,
        time: u64,
        overflow: &Overflow,
        namespace: Option<&PidNamespace>,
    ) -> [u64; WORDS] {
        let task = overflow.task();
        let own = (task.process_id(), task.thread_id());
        let (pid, tid) = namespace.map_or(own, PidNamespace::current_ids);
        [
            self.header | ring::header(0, words, hit.flags, 0),
            hit.ip,
            self.period.load(Relaxed),
            time,
            ring::pair(pid, tid),
            ring::pair(overflow.cpu, self.fields),
        ]
    }

    /// Not inlined, because its stack frame is large.
    #[inline(never)]
    fn write_with_parts(
        &self,
        ring: &Ring,
        mut hit: Hit,
        overflow: &Overflow,
        irq_off: &IrqOff,
    ) -> bool {
        let wanted = |field| self.fields & field != 0;
        let in_guest = hit.flags & abi::PMU_NOTIFY_SAMPLE_GUEST != 0;
        let address = [if in_guest { 0 } else { self.address(overflow) }];
        let mut values = Buffer::<u64, MAX_COUNTERS>::new();
        if wanted(abi::PMU_NOTIFY_FIELD_VALUES) {
            let first = ring.lane().wrapping_mul(self.counters);
            for cell in first..first.wrapping_add(self.counters) {
                let count = self.peeks.peek(cell, irq_off);
                values.push(count.unwrap_or(abi::PMU_NOTIFY_NO_VALUE));
            }
        }
        let mut frames = Buffer::<u64, MAX_FRAMES>::new();
        let mut whole = true;
        if wanted(abi::PMU_NOTIFY_FIELD_KERNEL_STACK)
            && hit.flags & abi::PMU_NOTIFY_SAMPLE_KERNEL != 0
        {
            whole = overflow.kernel_stack(&mut frames);
        }
        let kernel_frames = frames.len();
        if wanted(abi::PMU_NOTIFY_FIELD_USER_STACK) && !in_guest {
            whole &= overflow.add_user_stack(&mut frames);
        }
        if !whole {
            hit.flags |= abi::PMU_NOTIFY_SAMPLE_TRUNCATED;
        }
        let (kernel_stack, user_stack) = frames.split_at_checked(kernel_frames).unwrap_or_default();

        let address = if wanted(abi::PMU_NOTIFY_FIELD_ADDR) {
            &address[..]
        } else {
            &[]
        };
        let lists = [
            (abi::PMU_NOTIFY_FIELD_VALUES, &*values),
            (abi::PMU_NOTIFY_FIELD_KERNEL_STACK, kernel_stack),
            (abi::PMU_NOTIFY_FIELD_USER_STACK, user_stack),
        ];
        let lists = || {
            lists
                .iter()
                .filter(|(field, _)| wanted(*field))
                .map(|(_, list)| *list)
        };
        let words = lists().fold(WORDS.wrapping_add(address.len()), |words, list| {
            words.wrapping_add(list.len()).wrapping_add(1)
        });

        let start = self.start(words, hit, self.time(), overflow, self.namespace.as_ref());
        ring.write(words, irq_off, |record| {
            let mut rest = ring::fill(ring::fill(record, &start), address);
            for list in lists() {
                rest = ring::fill(ring::fill(rest, &[list.len() as u64]), list);
            }
        })
    }

    /// A PMU can report a kernel address for an event that excludes the kernel.
    fn address(&self, overflow: &Overflow) -> u64 {
        let address = overflow.address;
        if self.sees_kernel || sys::is_user_address(address) {
            address
        } else {
            0
        }
    }
}
