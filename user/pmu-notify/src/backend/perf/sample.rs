// SPDX-License-Identifier: MIT OR Apache-2.0

//! What perf is to put in a sample, and how that becomes one of the ABI's.

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use pmu_notify_common::link::{Block, Isa, Link};
use pmu_notify_common::ring::{header, pair};
use pmu_notify_common::spec::Spec;

use super::ring::Record;
use crate::abi;
use crate::record::SAMPLE_WORDS;

/// Perf's own default, for the two stacks together.
const MAX_FRAMES: usize = perf::PERF_MAX_STACK_DEPTH as usize;

/// Whether perf is asked for x30, which its own walk ignores.
const WANTS_LINK: bool = cfg!(target_arch = "aarch64");

/// The most words in one of the ABI's samples: with an address, and two stacks with their lengths.
pub(super) const MAX_WORDS: usize = SAMPLE_WORDS + 3 + MAX_FRAMES;

/// What one counter's samples hold.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Nothing,
    /// The IP and the thread.
    Place,
    /// Those, the CPU and any of `PMU_NOTIFY_FIELD_*`.
    Whole {
        time: bool,
        fields: u32,
    },
}

impl Format {
    /// The period is never asked for, as a software event would then overflow at each step.
    pub(super) fn request(self, attr: &mut perf_event_attr) {
        const PLACE: u32 = perf::PERF_SAMPLE_IP | perf::PERF_SAMPLE_TID;
        attr.sample_type = u64::from(match self {
            Self::Nothing => 0,
            Self::Place => PLACE,
            Self::Whole { time, fields } => {
                let has = |field: u32| u32::from(fields & field != 0);
                let (kernel, user) = (
                    has(abi::PMU_NOTIFY_FIELD_KERNEL_STACK),
                    has(abi::PMU_NOTIFY_FIELD_USER_STACK),
                );
                attr.set_exclude_callchain_kernel((1 - kernel).into());
                attr.set_exclude_callchain_user((1 - user).into());
                let link = user * u32::from(WANTS_LINK);
                attr.sample_regs_user = u64::from(link) << 30;
                PLACE
                    | perf::PERF_SAMPLE_CPU
                    | (link * perf::PERF_SAMPLE_REGS_USER)
                    | (u32::from(time) * perf::PERF_SAMPLE_TIME)
                    | (has(abi::PMU_NOTIFY_FIELD_ADDR) * perf::PERF_SAMPLE_ADDR)
                    | ((kernel | user) * perf::PERF_SAMPLE_CALLCHAIN)
            }
        });
    }
}

/// Where an overflow came.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub(crate) ip: u64,
    /// `PMU_NOTIFY_SAMPLE_*`.
    pub(crate) flags: u32,
}

impl Place {
    pub(super) fn of(sample: Record<'_>, spec: &Spec, throttled: bool) -> Self {
        let exact = spec.is_exact() || sample.misc() & perf::PERF_RECORD_MISC_EXACT_IP != 0;
        let exact = u32::from(exact) * abi::PMU_NOTIFY_SAMPLE_EXACT;
        let (ip, flags) = match sample.misc() & perf::PERF_RECORD_MISC_CPUMODE_MASK {
            perf::PERF_RECORD_MISC_USER => (sample.word(1), exact),
            perf::PERF_RECORD_MISC_KERNEL if !spec.excludes_kernel() => {
                (sample.word(1), exact | abi::PMU_NOTIFY_SAMPLE_KERNEL)
            }
            perf::PERF_RECORD_MISC_GUEST_KERNEL | perf::PERF_RECORD_MISC_GUEST_USER => {
                (0, abi::PMU_NOTIFY_SAMPLE_GUEST)
            }
            // Such as skid into the kernel.
            _ => (0, 0),
        };
        let flags = flags
            | (u32::from(ip == 0) * abi::PMU_NOTIFY_SAMPLE_NO_IP)
            | (u32::from(throttled) * abi::PMU_NOTIFY_SAMPLE_THROTTLED);
        Self { ip, flags }
    }
}

pub(super) fn thread_of(sample: Record<'_>) -> libc::pid_t {
    (sample.word(2) >> 32) as libc::pid_t
}

/// The caller that only x30 knows. The code is read from the thread, which must still be there.
fn leafs_caller(thread: libc::pid_t, ip: u64, link: u64) -> Option<u64> {
    let code = |address: u64| {
        let mut block = Block::default();
        let [ours, theirs] =
            [block.as_mut_ptr().cast(), address as _].map(|iov_base| libc::iovec {
                iov_base,
                iov_len: size_of::<Block>(),
            });
        // SAFETY: `ours` is the whole of `block`, and the kernel checks `theirs`.
        let read = unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) };
        (read == size_of::<Block>() as isize).then_some(block)
    };
    // The bits above an address hold its signature.
    let link = link & (u64::MAX >> 16);
    (Isa::Arm64.judge(ip, link, code) == Link::Caller).then_some(link)
}

/// Appends a sample of [`Format::Whole`] to `out`, as the ABI lays it out.
pub(super) fn translate(
    sample: Record<'_>,
    (time, fields): (bool, u32),
    mut place: Place,
    (counter, period): (usize, u64),
    out: &mut Vec<u64>,
) {
    let mut words = (3..).map(|index| sample.word(index));
    let mut next_if = |present: bool| present.then(|| words.next()).flatten();
    let time = next_if(time).unwrap_or(0);
    let addr = next_if(fields & abi::PMU_NOTIFY_FIELD_ADDR != 0);
    let cpu = next_if(true).unwrap_or(0) as u32;
    let stacks = [
        (
            abi::PMU_NOTIFY_FIELD_KERNEL_STACK,
            perf::PERF_CONTEXT_KERNEL,
        ),
        (abi::PMU_NOTIFY_FIELD_USER_STACK, perf::PERF_CONTEXT_USER),
    ];
    let stacks = stacks.into_iter().filter(|(field, _)| fields & field != 0);
    let entries = next_if(stacks.clone().count() != 0).unwrap_or(0);

    let start = out.len();
    out.extend([0, place.ip, period, time, sample.word(2), pair(cpu, fields)]);
    out.extend(addr);
    let mut room = MAX_FRAMES;
    for (_, context) in stacks {
        let chain = words.clone().take(entries as usize);
        let frames = chain.skip_while(|&word| word != context).skip(1);
        let frames = frames.take_while(|&word| word < perf::PERF_CONTEXT_MAX);
        let ip = frames.clone().next();
        let mut registers = words.clone().skip(entries as usize);
        let has_link = WANTS_LINK
            && context == perf::PERF_CONTEXT_USER
            && registers.next() == Some(perf::PERF_SAMPLE_REGS_ABI_64.into());
        let link = ip.zip(has_link.then(|| registers.next()).flatten());
        let caller = link.and_then(|(ip, link)| leafs_caller(thread_of(sample), ip, link));
        let frames = ip
            .into_iter()
            .chain(caller)
            .chain(frames.skip(1))
            .take(room);
        let length = frames.clone().count();
        room -= length;
        out.push(length as u64);
        out.extend(frames);
    }
    place.flags |= u32::from(room == 0) * abi::PMU_NOTIFY_SAMPLE_TRUNCATED;
    out[start] = header(
        abi::PMU_NOTIFY_RECORD_SAMPLE,
        out.len() - start,
        place.flags,
        counter as u16,
    );
}
