// SPDX-License-Identifier: MIT OR Apache-2.0

//! The operations on kernel code: regions, markers, and a monitor's name.

use pmu_notify_common::histogram;

use super::device::{address_of, Device};
use crate::abi;
use crate::reasons::Refusal;

const NAME_SIZE: usize = abi::PMU_NOTIFY_NAME_SIZE as usize;

/// A place in kernel code, as in `struct pmu_notify_point`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Point {
    pub(crate) kind: abi::pmu_notify_point_kind,
    pub(crate) name: String,
    pub(crate) value: u64,
}

/// A region, as in `struct pmu_notify_region`.
#[derive(Default)]
pub(crate) struct Span {
    pub(crate) points: [Point; 2],
    pub(crate) flags: u32,
    /// For a user function, none or one for each counter.
    pub(crate) costs: Vec<abi::pmu_notify_cost>,
}

/// Whose passes count and what is kept of them, as in `struct pmu_notify_attach`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub(crate) flags: u32,
    pub(crate) pid: i32,
    pub(crate) max_sleepers: u32,
    pub(crate) by: u32,
    pub(crate) max_groups: u32,
    pub(crate) worst: u32,
    pub(crate) tree_depth: u32,
    pub(crate) above: i64,
}

impl Device {
    /// An older module neither checks the overhead nor joins kinds of core.
    fn checks_regions(&self) -> Result<bool, Refusal> {
        Ok(self.info()?.features & abi::PMU_NOTIFY_FEATURE_CHECKS != 0)
    }

    pub(crate) fn attach(
        &self,
        regions: &[Span],
        terms: Terms,
        joined: u32,
    ) -> Result<(), Refusal> {
        let point = |point: &Point| abi::pmu_notify_point {
            kind: point.kind,
            name_size: point.name.len().try_into().unwrap_or(u32::MAX),
            name: address_of(point.name.as_bytes()),
            value: point.value,
        };
        let region = |span: &Span| abi::pmu_notify_region {
            begin: point(&span.points[0]),
            end: point(&span.points[1]),
            flags: span.flags,
            reserved: 0,
            costs: span.costs.first().map_or(0, |_| span.costs.as_ptr() as u64),
        };
        let regions: Vec<_> = regions.iter().map(region).collect();
        let mut raw = abi::pmu_notify_attach {
            regions: regions.as_ptr() as u64,
            nr_regions: regions.len().try_into().unwrap_or(u32::MAX),
            region_size: size_of::<abi::pmu_notify_region>() as u32,
            pid: terms.pid,
            max_sleepers: terms.max_sleepers,
            by: terms.by,
            max_groups: terms.max_groups,
            worst: terms.worst,
            tree_depth: terms.tree_depth,
            above: terms.above,
            joined: if self.checks_regions()? { joined } else { 0 },
            ..Default::default()
        };
        // SAFETY: the request takes this struct, and only reads the regions, their names and their
        // costs, which outlive it.
        unsafe { self.call(abi::PMU_NOTIFY_IOC_ATTACH, terms.flags, &mut raw) }
    }

    /// What a region has gathered of one counter: in one group, or in all if that is 0.
    pub(crate) fn histogram(
        &self,
        region: usize,
        counter: usize,
        group: u32,
    ) -> Result<(abi::pmu_notify_result, Vec<abi::pmu_notify_bucket>), Refusal> {
        let mut raw = abi::pmu_notify_result::default();
        let buckets = fetch_all(Default::default(), histogram::BUCKETS, |room| {
            raw = abi::pmu_notify_result {
                region: region.try_into().unwrap_or(u32::MAX),
                counter: counter as u32,
                buckets: room.as_mut_ptr() as u64,
                max_buckets: room.len() as u32,
                group,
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

    pub(crate) fn groups(&self, region: usize) -> Result<Vec<abi::pmu_notify_group>, Refusal> {
        // SAFETY: the flag lists this struct.
        unsafe { self.list(abi::PMU_NOTIFY_LIST_GROUPS, region, 0) }
    }

    pub(crate) fn worst(&self, region: usize) -> Result<Vec<abi::pmu_notify_worst>, Refusal> {
        // SAFETY: the flag lists this struct.
        unsafe { self.list(abi::PMU_NOTIFY_LIST_WORST, region, 0) }
    }

    pub(crate) fn nodes(&self, counter: usize) -> Result<Vec<abi::pmu_notify_node>, Refusal> {
        // SAFETY: the flag lists this struct.
        unsafe { self.list(abi::PMU_NOTIFY_LIST_NODES, 0, counter) }
    }

    /// # Safety
    ///
    /// `T` is the struct of integers that `flag` lists.
    unsafe fn list<T: Copy + Default>(
        &self,
        flag: u32,
        region: usize,
        counter: usize,
    ) -> Result<Vec<T>, Refusal> {
        fetch_all(T::default(), 0, |room| {
            let mut raw = abi::pmu_notify_result {
                region: region.try_into().unwrap_or(u32::MAX),
                counter: counter as u32,
                items: room.as_mut_ptr() as u64,
                item_size: size_of::<T>() as u32,
                max_items: room.len() as u32,
                ..Default::default()
            };
            // SAFETY: the request takes this struct, and writes at most `max_items` to `room`. By
            // the caller's word, any bytes are a `T`.
            unsafe { self.call(abi::PMU_NOTIFY_IOC_RESULT, flag, &mut raw) }.map(|()| raw.nr_items)
        })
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
