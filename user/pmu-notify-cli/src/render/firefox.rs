// SPDX-License-Identifier: MIT OR Apache-2.0

//! The Firefox Profiler's processed format.

use anyhow::Result;
use fxprof_processed_profile::{CategoryColor, CpuDelta, Frame, FrameFlags, FrameInfo, Profile};
use fxprof_processed_profile::{ReferenceTimestamp, SamplingInterval, Timestamp};
use pmu_notify_profile::stacks::{Place, Resolver};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// A track for each thread and event, with every sample at its time. The profile must have its
/// timeline. Each event is its number and its name.
pub fn profile(resolver: &Resolver, events: &[(usize, &str)]) -> Result<Vec<u8>> {
    let recording = resolver.profile;
    let began = Duration::from_nanos(recording.epoch.saturating_add(recording.times.start));
    let names = Vec::from_iter(events.iter().map(|event| event.1));
    let mut profile = Profile::new(
        &format!("pmu-notify: {}", names.join(", ")),
        ReferenceTimestamp::from_duration_since_unix_epoch(began),
        SamplingInterval::from_millis(1),
    );
    profile.set_symbolicated(true);
    let user = profile.add_category("User", CategoryColor::Yellow);
    let kernel = profile.add_category("Kernel", CategoryColor::Orange);
    let (mut processes, mut threads) = (FxHashMap::default(), FxHashMap::default());
    let mut known = vec![None; recording.stacks.len()];
    for &(time, number) in &recording.timeline {
        let stack = &recording.stacks[number];
        let Some((_, event)) = events.iter().find(|event| event.0 == stack.event) else {
            continue;
        };
        let time =
            Timestamp::from_nanos_since_reference(time.saturating_sub(recording.times.start));
        let (thread, frames) = *known[number].get_or_insert_with(|| {
            let (pid, tid) = (stack.task.pid.unwrap_or(0), stack.task.tid.unwrap_or(0));
            let name = recording.name(stack.task);
            let process = *processes
                .entry(pid)
                .or_insert_with(|| profile.add_process(name, pid, time));
            // A main thread is shown under its process's name, which would hide the event's.
            let is_main = pid == tid && events.len() == 1;
            let thread = threads.entry((pid, tid, stack.event));
            let thread = *thread.or_insert_with(|| profile.add_thread(process, tid, time, is_main));
            // The last name stands, as after an exec.
            match events.len() {
                1 => profile.set_thread_name(thread, name),
                _ => profile.set_thread_name(thread, &format!("{name} ({event})")),
            }
            if pid == tid {
                profile.set_process_name(process, name);
            }
            let functions = resolver.places(stack).flat_map(Place::frames).rev();
            let frames = Vec::from_iter(functions.map(|(function, _)| FrameInfo {
                frame: Frame::Label(profile.intern_string(&function.name)),
                category_pair: if function.kernel { kernel } else { user }.into(),
                flags: FrameFlags::empty(),
            }));
            (
                thread,
                profile.intern_stack_frames(thread, frames.into_iter()),
            )
        });
        profile.add_sample(thread, time, frames, CpuDelta::ZERO, 1);
    }
    Ok(serde_json::to_vec(&profile)?)
}
