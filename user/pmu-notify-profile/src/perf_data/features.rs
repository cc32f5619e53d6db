// SPDX-License-Identifier: MIT OR Apache-2.0

//! What perf says of a recording as a whole: after a file's records, or among a pipe's.
//!
//! linux-perf-data reads these only by seeking, and allocates whatever a damaged length asks for.

use super::format::Bytes;
use linux_perf_data::linux_perf_event_reader::{constants::*, CpuMode};
use linux_perf_data::Feature;
use rustc_hash::FxHashMap;

/// The sections.
#[derive(Default)]
pub struct Features(pub(super) FxHashMap<Feature, Vec<u8>>);

impl Features {
    /// Adds the sections of `trailer`, which lay at `position` in a file with these feature bits.
    pub(super) fn add_trailer(&mut self, bits: u64, trailer: &[u8], position: u64) -> Option<()> {
        let mut table = Bytes(trailer);
        for number in (0..64).filter(|number| bits & (1 << number) != 0) {
            let offset = table.u64()?.checked_sub(position)?;
            let section = Bytes(trailer).section(offset, table.u64()?)?;
            self.0.insert(Feature(number), section.0.into());
        }
        Some(())
    }

    fn get(&self, feature: Feature) -> Bytes<'_> {
        Bytes(self.0.get(&feature).map_or(&[], |it| it))
    }

    /// The kernel's release.
    pub(crate) fn release(&self) -> Option<&[u8]> {
        let mut section = self.get(Feature::OSRELEASE);
        section.u32()?;
        Some(section.string()).filter(|it| !it.is_empty())
    }

    /// By path, the build IDs that perf lists when its mappings carry none.
    pub(crate) fn build_ids(&self) -> FxHashMap<&[u8], &[u8]> {
        let mut list = self.get(Feature::BUILD_ID);
        let next = || {
            let (_kind, misc, size) = (list.u32()?, list.u16()?, list.u16()?);
            let mut entry = Bytes(list.take(size.checked_sub(8)?.into())?);
            let (_pid, id) = (entry.u32()?, entry.take(24)?);
            // Before perf 5.11 gave the size, it padded the shorter kinds with zeros.
            let is_end = |&at: &usize| id[at..20].iter().all(|&it| it == 0);
            let size = match misc & PERF_RECORD_MISC_BUILD_ID_SIZE {
                0 => [8, 16].into_iter().find(is_end).unwrap_or(20),
                _ => id[20].into(),
            };
            Some((CpuMode::from_misc(misc), entry.string(), id.get(..size)?))
        };
        let is_hosts = |mode| matches!(mode, CpuMode::Kernel | CpuMode::User);
        let hosts = std::iter::from_fn(next).filter(|it| is_hosts(it.0));
        hosts.map(|(_, path, id)| (path, id)).collect()
    }

    pub(super) fn event_names(&self) -> Option<Vec<String>> {
        let mut events = self.get(Feature::EVENT_DESC);
        let (count, attr_size) = (events.u32()?, events.u32()?);
        let name = |_| {
            events.take(attr_size.into())?;
            let (ids, length) = (events.u32()?, events.u32()?);
            let name = Bytes(events.take(length.into())?).string();
            events.take(8 * u64::from(ids))?;
            Some(String::from_utf8_lossy(name).into_owned())
        };
        (0..count).map(name).collect()
    }
}
