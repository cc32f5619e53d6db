// SPDX-License-Identifier: MIT OR Apache-2.0

//! Dates the functions that JITs announce, since one may take the place of another.

use pmu_notify_profile::perf_data::{Code, Maker, Writer};
use pmu_notify_profile::symbols::jit;
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// A process's `/tmp/perf-PID.map`.
struct Map {
    pid: u32,
    file: File,
    /// What has been read of a line that has not ended.
    unfinished: Vec<u8>,
}

/// What this misses, `report` takes from the files.
pub struct Jits {
    inotify: OwnedFd,
    /// By their watches.
    maps: FxHashMap<i32, Map>,
}

impl Map {
    fn copy(&mut self, writer: &mut Writer) -> io::Result<()> {
        if self.file.metadata()?.len() < self.file.stream_position()? {
            self.file.rewind()?;
            self.unfinished.clear();
        }
        self.file.read_to_end(&mut self.unfinished)?;
        let end = self.unfinished.iter().rposition(|&byte| byte == b'\n');
        let lines = Vec::from_iter(self.unfinished.drain(..end.map_or(0, |at| at + 1)));
        for (range, name) in jit::functions(&String::from_utf8_lossy(&lines)) {
            writer.code(&Code {
                maker: Maker::Jit(self.pid),
                start: range.start,
                length: range.end - range.start,
                name: Some(name.as_bytes()),
            });
        }
        Ok(())
    }
}

impl Jits {
    /// Watches for new maps.
    pub fn new() -> Option<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        inotify::add_watch(&inotify, "/tmp", WatchFlags::CREATE).ok()?;
        let maps = FxHashMap::default();
        Some(Jits { inotify, maps })
    }

    pub fn source(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Describes the functions that a process has announced, and watches for more.
    pub fn follow(&mut self, pid: u32, writer: &mut Writer) -> Option<()> {
        let path = jit::path(pid)?;
        let file = File::open(&path).ok()?;
        let watch = inotify::add_watch(&self.inotify, &path, WatchFlags::MODIFY).ok()?;
        let unfinished = Vec::new();
        let map = self.maps.entry(watch).or_insert(Map {
            pid,
            file,
            unfinished,
        });
        map.copy(writer).ok()
    }

    /// Describes what has been announced since the last time, as of `now`.
    pub fn drain(&mut self, writer: &mut Writer, now: u64) {
        let pid = |name: &str| {
            name.strip_prefix("perf-")?
                .strip_suffix(".map")?
                .parse()
                .ok()
        };
        let (mut buffer, mut news) = ([MaybeUninit::uninit(); 4096], Vec::new());
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let name = event.file_name().and_then(|it| it.to_str().ok());
            news.push((event.wd(), name.and_then(pid)));
        }
        writer.describe_as_of(now);
        for (watch, created) in news {
            match (self.maps.get_mut(&watch), created) {
                (Some(map), _) => map.copy(writer).ok(),
                (None, pid) => pid.and_then(|pid| self.follow(pid, writer)),
            };
        }
        writer.describe_as_of(0);
    }
}
