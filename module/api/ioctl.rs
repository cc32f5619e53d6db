// SPDX-License-Identifier: GPL-2.0

//! The ioctls: their arguments in, and their results and refusals out.

use crate::{
    abi::{
        self, pmu_notify_call, pmu_notify_config, pmu_notify_counts, pmu_notify_stats,
        pmu_notify_value as Value,
    },
    common::{
        checks::{MAX_RING_SIZE, MIN_RING_SIZE},
        ring::{pair, WORD},
    },
    config::{self, event::PLATFORM, Config},
    counter::group::Values,
    delivery::sample,
    monitor::Monitor,
    region::{self, List, Request},
    support::{
        quota,
        refusal::{Outcome, Refusal},
    },
    sys::{self, Plain, Shared, User, PAGE_SIZE},
};
use core::mem::{offset_of, size_of};
use kernel::prelude::*;

const REASON: usize = offset_of!(pmu_notify_call, reason);
const VALUES: usize = offset_of!(pmu_notify_counts, values);

/// Returns 0 or a negative errno.
#[inline]
pub(super) fn dispatch(monitor: &Shared<Monitor>, command: u32, user: User) -> isize {
    // What these three cost ends up in the user's numbers, so they have small frames of their own.
    match command {
        abi::PMU_NOTIFY_IOC_READ => answer(monitor, user, read),
        abi::PMU_NOTIFY_IOC_START => answer(monitor, user, start),
        abi::PMU_NOTIFY_IOC_STOP => answer(monitor, user, stop),
        _ => answer_other(monitor, command, user),
    }
}

#[inline(never)]
fn answer(monitor: &Monitor, user: User, call: impl FnOnce(&Monitor, User) -> Outcome) -> isize {
    call(monitor, user).map_or_else(|refusal| refuse(user, refusal), |()| 0)
}

#[inline(never)]
fn answer_other(monitor: &Shared<Monitor>, command: u32, user: User) -> isize {
    answer(monitor, user, |_, _| other(monitor, command, user))
}

fn other(monitor: &Shared<Monitor>, command: u32, user: User) -> Outcome {
    let bare = || check::<pmu_notify_call>(user, 0);
    match command {
        abi::PMU_NOTIFY_IOC_INFO => info(user),
        abi::PMU_NOTIFY_IOC_CONFIGURE => configure(monitor, user),
        abi::PMU_NOTIFY_IOC_RESET => {
            bare().and_then(|_| monitor.control(|control| control.reset()))
        }
        abi::PMU_NOTIFY_IOC_SET_PERIOD => set_period(monitor, user),
        abi::PMU_NOTIFY_IOC_SET_BUDGET => {
            let budget: abi::pmu_notify_budget = fetch(user, 0)?;
            monitor.control(|control| control.set_budget(budget.overflows))
        }
        abi::PMU_NOTIFY_IOC_STATS => stats(monitor, user),
        abi::PMU_NOTIFY_IOC_TEARDOWN => bare().and_then(|_| monitor.tear_down()),
        abi::PMU_NOTIFY_IOC_LEAVE => {
            bare().and_then(|_| monitor.control(|control| control.leave()))
        }
        abi::PMU_NOTIFY_IOC_ATTACH => attach(monitor, user),
        abi::PMU_NOTIFY_IOC_RESULT => result(monitor, user),
        abi::PMU_NOTIFY_IOC_MARKERS => markers(user),
        abi::PMU_NOTIFY_IOC_SET_NAME => name(monitor, user),
        _ => Err(ENOTTY.into()),
    }
}

#[cold]
fn refuse(user: User, refusal: Refusal) -> isize {
    let errno = refusal.error();
    // The argument of a foreign ioctl has no place for a reason. Where ours cannot be written, the
    // errno must do.
    if errno != ENOTTY {
        let _ = user
            .at(REASON)
            .put_word(pair(refusal.reason.into(), refusal.index as u32));
    }
    errno.to_errno() as isize
}

/// Checks the size and flags of an argument that is a `T`, and returns the flags.
#[inline]
fn check<T>(user: User, known_flags: u32) -> Outcome<u32> {
    let word = user.get_word()?;
    let (size, flags) = (word as u32 as usize, (word >> 32) as u32);
    if size != size_of::<T>() {
        check_other_size(user, size, size_of::<T>())?;
    }
    Refusal::FLAGS.unless(flags & !known_flags == 0)?;
    Ok(flags)
}

/// An argument may not be shorter than ours, and a longer one must end in zeros.
#[cold]
fn check_other_size(user: User, size: usize, ours: usize) -> Outcome {
    let excess = size.checked_sub(ours).ok_or(Refusal::SIZE)?;
    Refusal::TOO_NEW.unless(size <= PAGE_SIZE)?;
    Ok(user.at(ours).get_slice::<u8>(&mut [], excess)?)
}

/// Checks an argument and copies it in. Its own `call` field is unchecked: it is a second read.
fn fetch<T: Plain + Default>(user: User, known_flags: u32) -> Outcome<T> {
    check::<T>(user, known_flags)?;
    Ok(user.get(size_of::<T>())?)
}

/// The same for a `T` that has grown from `first_size` bytes. What the caller lacks of it is zero,
/// and the number of bytes that the caller has comes with it.
fn fetch_grown<T: Plain + Default>(
    user: User,
    known_flags: u32,
    first_size: u32,
) -> Outcome<(T, usize)> {
    let word = user.get_word()?;
    let (size, flags) = (word as u32 as usize, (word >> 32) as u32);
    let shared = size.max(first_size as usize).min(size_of::<T>());
    check_other_size(user, size, shared)?;
    Refusal::FLAGS.unless(flags & !known_flags == 0)?;
    Ok((user.get(shared)?, shared))
}

/// Copies out all of an argument but its `call` field.
fn report<T: Plain>(user: User, argument: &T) -> Outcome {
    Ok(user.put_part(argument, size_of::<pmu_notify_call>()..size_of::<T>())?)
}

fn info(user: User) -> Outcome {
    check::<abi::pmu_notify_info>(user, 0)?;
    let feature = |present: bool, bit: u32| if present { bit } else { 0 };
    let info = abi::pmu_notify_info {
        call: pmu_notify_call::default(),
        abi_version: abi::PMU_NOTIFY_ABI_VERSION,
        features: feature(PLATFORM.breakpoints, abi::PMU_NOTIFY_FEATURE_BREAKPOINTS)
            | feature(PLATFORM.kernel_stacks, abi::PMU_NOTIFY_FEATURE_KERNEL_STACK)
            | feature(sys::HAS_PROBES, abi::PMU_NOTIFY_FEATURE_PROBES)
            | feature(sys::HAS_FPROBES, abi::PMU_NOTIFY_FEATURE_FPROBES)
            | abi::PMU_NOTIFY_FEATURE_CHECKS,
        max_counters: abi::PMU_NOTIFY_MAX_COUNTERS,
        max_monitors: quota::MAX_MONITORS as u32,
        max_threads: config::MAX_THREADS as u32,
        max_frames: sample::MAX_FRAMES as u32,
        min_ring_size: MIN_RING_SIZE,
        max_ring_size: MAX_RING_SIZE,
    };
    report(user, &info)
}

#[inline(never)]
fn configure(monitor: &Shared<Monitor>, user: User) -> Outcome {
    let mut raw: pmu_notify_config = fetch(user, config::FLAGS)?;
    monitor.check_unconfigured()?;
    let config = Config::parse(&raw, monitor.has_perfmon())?;
    Monitor::configure(monitor, config, |session| {
        (raw.nr_rings, raw.tails_size, raw.ring_stride) = (0, 0, 0);
        if let Some(rings) = &session.group.parts.rings {
            rings.describe(&mut raw);
        }
        let results = offset_of!(pmu_notify_config, nr_rings)..size_of::<pmu_notify_config>();
        Ok(user.put_part(&raw, results)?)
    })
}

#[inline]
fn start(monitor: &Monitor, user: User) -> Outcome {
    use abi::{PMU_NOTIFY_START_ON_EXEC as ON_EXEC, PMU_NOTIFY_START_RESET as RESET};
    let flags = check::<pmu_notify_call>(user, RESET | ON_EXEC)?;
    monitor.control(|control| control.start(flags & RESET != 0, flags & ON_EXEC != 0))
}

#[inline]
fn stop(monitor: &Monitor, user: User) -> Outcome {
    check::<pmu_notify_counts>(user, 0)?;
    // A stop cannot be undone, so see first that the pages for its result are writable.
    user.at(VALUES).put_word(0)?;
    user.at(size_of::<pmu_notify_counts>() - WORD).put_word(0)?;
    let mut values = Values::new();
    monitor.control(|control| control.stop(&mut values))?;
    report_values(monitor, user, &values)
}

#[inline]
fn read(monitor: &Monitor, user: User) -> Outcome {
    check::<pmu_notify_counts>(user, 0)?;
    let mut values = Values::new();
    monitor.counts(&mut values)?;
    report_values(monitor, user, &values)
}

#[inline]
fn report_values(monitor: &Monitor, user: User, values: &[Value]) -> Outcome {
    let mut to = user.at(VALUES);
    for mut value in values.iter().copied() {
        if !monitor.has_value_times() {
            (value.time_enabled, value.time_running) = (0, 0);
        }
        to.put_value(value)?;
        to = to.at(size_of::<Value>());
    }
    Ok(())
}

fn set_period(monitor: &Monitor, user: User) -> Outcome {
    let change: abi::pmu_notify_period = fetch(user, 0)?;
    Refusal::RESERVED.unless(change.reserved == 0)?;
    monitor.control(|control| control.set_period(change.counter as usize, change.period))
}

fn stats(monitor: &Monitor, user: User) -> Outcome {
    let (asked, size) = fetch_grown::<pmu_notify_stats>(user, 0, abi::PMU_NOTIFY_STATS_SIZE_VER0)?;
    let mut stats = pmu_notify_stats {
        counter: asked.counter,
        ..Default::default()
    };
    monitor.control(|control| control.stats(&mut stats))?;
    Ok(user.put_part(&stats, size_of::<pmu_notify_call>()..size)?)
}

#[inline(never)]
fn attach(monitor: &Monitor, user: User) -> Outcome {
    let (raw, _) = fetch_grown(user, region::FLAGS, abi::PMU_NOTIFY_ATTACH_SIZE_VER0)?;
    region::check_rights(monitor.has_perfmon())?;
    // If it has no counters, the attach will say why.
    let width = monitor.control(|control| Ok(control.width()));
    let request = Request::parse(&raw, width.unwrap_or(0))?;
    monitor.control(|control| control.attach(&request))
}

/// Copies out as many of `items` as there is room for.
fn report_list<T: Plain>(to: u64, room: u32, items: &[T]) -> Outcome {
    Ok(User::new(to).put_slice(items.get(..room as usize).unwrap_or(items))?)
}

#[inline(never)]
fn result(monitor: &Monitor, user: User) -> Outcome {
    let (asked, size): (abi::pmu_notify_result, _) =
        fetch_grown(user, region::LISTS, abi::PMU_NOTIFY_RESULT_SIZE_VER0)?;
    Refusal::RESERVED.unless(asked.reserved | asked.reserved2 == 0)?;
    let list = List::parse(&asked)?;
    if list.is_some() {
        region::check_rights(monitor.has_perfmon())?;
    }
    let mut result = abi::pmu_notify_result {
        region: asked.region,
        counter: asked.counter,
        buckets: asked.buckets,
        max_buckets: asked.max_buckets,
        items: asked.items,
        item_size: asked.item_size,
        max_items: asked.max_items,
        group: asked.group,
        ..Default::default()
    };
    let (buckets, items) = monitor.control(|control| {
        let regions = control.regions()?;
        let buckets = regions.result(&mut result)?;
        Ok((
            buckets,
            list.map(|list| regions.list(list, &result)).transpose()?,
        ))
    })?;
    report_list(asked.buckets, asked.max_buckets, &buckets)?;
    if let Some((list, words)) = list.zip(items) {
        let items = words.chunks_exact(list.words());
        result.nr_items = items.len() as u32;
        for (index, item) in items.take(asked.max_items as usize).enumerate() {
            let offset = index.wrapping_mul(asked.item_size as usize);
            User::new(asked.items).at(offset).put_slice(item)?;
        }
    }
    Ok(user.put_part(&result, size_of::<pmu_notify_call>()..size)?)
}

fn markers(user: User) -> Outcome {
    let mut markers: abi::pmu_notify_markers = fetch(user, 0)?;
    let names = sys::markers()?;
    markers.nr_names = names.len() as u32;
    report_list(markers.names, markers.max_names, &names)?;
    report(user, &markers)
}

fn name(monitor: &Monitor, user: User) -> Outcome {
    check::<abi::pmu_notify_name>(user, 0)?;
    Refusal::PERFMON_KERNEL.unless(monitor.has_perfmon())?;
    let mut name = [0; abi::PMU_NOTIFY_NAME_SIZE as usize];
    user.at(offset_of!(abi::pmu_notify_name, name))
        .get_slice(&mut name, abi::PMU_NOTIFY_NAME_SIZE as usize)?;
    monitor.control(|control| control.set_name(name))
}
