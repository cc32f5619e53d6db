// SPDX-License-Identifier: MIT OR Apache-2.0

//! A profile's programs and libraries, each opened once and only if it is needed.

use super::kernel::is_running;
use super::profile::{Profile, TICK};
use super::sources::{Frame, Source};
use crate::symbols::program::{self, Evidence, MappedFile};
use anyhow::{ensure, Result};
use pmu_notify_common::link::{block, Isa, Link};
use pmu_notify_debuginfo::Binary;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A file, or why there is none.
pub type Opened = Result<Rc<Binary>, Rc<str>>;

pub fn shared(file: Result<Binary>) -> Opened {
    file.map(Rc::new).map_err(|it| it.to_string().into())
}

pub struct Files<'a> {
    profile: &'a Profile,
    /// By source.
    opened: FxHashMap<usize, Opened>,
}

impl<'a> Files<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let opened = FxHashMap::default();
        Files { profile, opened }
    }

    fn open(profile: &Profile, source: usize, file: &MappedFile) -> Result<Binary> {
        let Profile { sources, times, .. } = profile;
        if file.path == b"[vdso]" {
            let (vdso, kernel) = (program::vdso()?, sources.kernel_maps.first());
            let is_same = match kernel.filter(|it| !it.build_id.is_empty()) {
                _ if !file.build_id.is_empty() => vdso.check_build(&file.build_id).is_ok(),
                kernel => kernel.map_or(profile.is_local, is_running),
            };
            ensure!(is_same, "it is another kernel's; report under that kernel");
            return Ok(vdso);
        }
        ensure!(file.path.starts_with(b"/"), "no file holds it");
        let usage = &sources.usage[&source];
        let since_1970 = |time| profile.epoch.saturating_add(time);
        let first = since_1970(usage.since.max(times.start));
        file.open(&Evidence {
            users: &usage.users,
            used: first..since_1970(times.end).saturating_sub(TICK),
            is_local: profile.is_local,
        })
    }

    pub fn binary(&mut self, source: usize) -> Opened {
        let Source::File(file) = &self.profile.sources.all.values[source] else {
            return Err("the recording names no file for that code".into());
        };
        let open = || shared(Self::open(self.profile, source, file));
        self.opened.entry(source).or_insert_with(open).clone()
    }

    /// Whether a link register is live. Only perf's recordings on arm64 leave this to the report.
    pub fn holds_caller(&mut self, leaf: Frame, link: Frame) -> Option<bool> {
        /// The link's file is taken to lie here, and the leaf's at 0.
        const APART: u64 = 1 << 48;
        let files = [leaf, link].map(|it| self.binary(it.source));
        let files = [files[0].as_ref().ok()?, files[1].as_ref().ok()?];
        let base = if leaf.source == link.source { 0 } else { APART };
        let code = |at: u64| {
            let file = files.get((at / APART) as usize)?.bytes();
            block(file.get((at % APART) as usize..)?)
        };
        Some(Isa::Arm64.judge(leaf.offset, base + link.offset % APART + 1, code) == Link::Caller)
    }
}
