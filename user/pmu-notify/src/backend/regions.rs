// SPDX-License-Identifier: MIT OR Apache-2.0

//! The operations on kernel code: regions, markers, and a monitor's name.

use pmu_notify_common::histogram;

use super::device::{address_of, Device};
use crate::abi;
use crate::reasons::Refusal;

const NAME_SIZE: usize = abi::PMU_NOTIFY_NAME_SIZE as usize;

/// A place in kernel code, as in `struct pmu_notify_point`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Point {
    pub(crate) kind: abi::pmu_notify_point_kind,
    pub(crate) name: String,
    pub(crate) value: u64,
}

/// Whose passes count, as in `struct pmu_notify_attach`.
pub(crate) struct Filter {
    pub(crate) flags: u32,
    pub(crate) pid: i32,
    pub(crate) max_sleepers: u32,
}

impl Device {
    /// An older module neither checks the overhead nor joins kinds of core.
    fn checks_regions(&self) -> Result<bool, Refusal> {
        Ok(self.info()?.features & abi::PMU_NOTIFY_FEATURE_CHECKS != 0)
    }

    /// Each region is its two points and its flags.
    pub(crate) fn attach(
        &self,
        regions: &[([Point; 2], u32)],
        filter: Filter,
        joined: u32,
    ) -> Result<(), Refusal> {
        let point = |point: &Point| abi::pmu_notify_point {
            kind: point.kind,
            name_size: point.name.len().try_into().unwrap_or(u32::MAX),
            name: address_of(point.name.as_bytes()),
            value: point.value,
        };
        let region = |([begin, end], flags): &([Point; 2], u32)| abi::pmu_notify_region {
            begin: point(begin),
            end: point(end),
            flags: *flags,
            reserved: 0,
        };
        let regions: Vec<_> = regions.iter().map(region).collect();
        let mut raw = abi::pmu_notify_attach {
            regions: regions.as_ptr() as u64,
            nr_regions: regions.len().try_into().unwrap_or(u32::MAX),
            region_size: size_of::<abi::pmu_notify_region>() as u32,
            pid: filter.pid,
            max_sleepers: filter.max_sleepers,
            joined: if self.checks_regions()? { joined } else { 0 },
            ..Default::default()
        };
        // SAFETY: the request takes this struct, and only reads the regions and their names, which
        // outlive it.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_ATTACH, filter.flags, &mut raw) }
    }

    /// What a region has gathered of one counter.
    pub(crate) fn histogram(
        &self,
        region: usize,
        counter: usize,
    ) -> Result<(abi::pmu_notify_result, Vec<abi::pmu_notify_bucket>), Refusal> {
        let mut raw = abi::pmu_notify_result::default();
        let buckets = fetch_all(Default::default(), histogram::BUCKETS, |room| {
            raw = abi::pmu_notify_result {
                region: region.try_into().unwrap_or(u32::MAX),
                counter: counter as u32,
                buckets: room.as_mut_ptr() as u64,
                max_buckets: room.len() as u32,
                ..Default::default()
            };
            // SAFETY: the request takes this struct, and writes at most `max_buckets` to `room`.
            unsafe { self.call(abi::PMU_NOTIFY_IOC_RESULT, 0, &mut raw) }.map(|()| raw.nr_buckets)
        })?;
        if !self.checks_regions()? {
            raw.state |= abi::PMU_NOTIFY_RESULT_UNCHECKED;
        }
        Ok((raw, buckets))
    }

    pub(crate) fn markers(&self) -> Result<Vec<abi::pmu_notify_marker_name>, Refusal> {
        let (name, module) = ([0; NAME_SIZE], [0; NAME_SIZE]);
        fetch_all(abi::pmu_notify_marker_name { name, module }, 0, |room| {
            let mut raw = abi::pmu_notify_markers::default();
            (raw.names, raw.max_names) = (room.as_mut_ptr() as u64, room.len() as u32);
            // SAFETY: the request takes this struct, and writes at most `max_names` to `room`.
            unsafe { self.call(abi::PMU_NOTIFY_IOC_MARKERS, 0, &mut raw) }.map(|()| raw.nr_names)
        })
    }

    pub(crate) fn set_name(&self, text: &str) -> Result<(), Refusal> {
        let (call, mut name) = (Default::default(), [0; NAME_SIZE]);
        let room = name.get_mut(..text.len()).filter(|_| !text.contains('\0'));
        room.ok_or(Refusal::new(abi::PMU_NOTIFY_REASON_NAME, libc::EINVAL))?
            .copy_from_slice(text.as_bytes());
        let mut raw = abi::pmu_notify_name { call, name };
        // SAFETY: the request takes this struct, which holds no address.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_SET_NAME, 0, &mut raw) }
    }
}

/// Gives `fetch`, which returns how many items there are, more room until they all fit.
fn fetch_all<T: Copy>(
    blank: T,
    guess: usize,
    mut fetch: impl FnMut(&mut [T]) -> Result<u32, Refusal>,
) -> Result<Vec<T>, Refusal> {
    let mut room = vec![blank; guess];
    loop {
        let count = fetch(&mut room)? as usize;
        match room.get(..count) {
            Some(all) => return Ok(all.to_vec()),
            None => room.resize(count, blank),
        }
    }
}
