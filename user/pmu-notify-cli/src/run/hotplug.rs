// SPDX-License-Identifier: MIT OR Apache-2.0

//! Noticing that CPUs or modules have gone or come.

use super::session::TICK;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

/// A number that differs each time that a CPU comes online; `None` while it is offline.
pub fn incarnation(cpu: u32) -> Option<u64> {
    // The kernel removes this folder with the CPU, and makes it anew.
    let folder = fs::metadata(format!("/sys/devices/system/cpu/cpu{cpu}/topology"));
    folder.ok().map(|folder| folder.ino())
}

/// What the first line of a uevent holds.
pub const CPUS: &[u8] = b"online@/devices/system/cpu/";
pub const MODULES: &[u8] = b"@/module/";

/// Says when to look again.
pub struct Hotplug {
    topic: &'static [u8],
    /// The kernel's news of devices. A container may get none, and a suspend sends none.
    uevents: Option<File>,
    looked: Instant,
}

fn listen() -> Option<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the descriptor is new, and nothing else owns it. Zeros are a valid address, and the
    // pointer and the size are that local's.
    unsafe {
        let fd = libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_KOBJECT_UEVENT);
        let socket = (fd >= 0).then(|| File::from_raw_fd(fd))?;
        let mut address: libc::sockaddr_nl = std::mem::zeroed();
        (address.nl_family, address.nl_groups) = (libc::AF_NETLINK as _, 1);
        let size = size_of_val(&address) as _;
        (libc::bind(fd, (&raw const address).cast(), size) == 0).then_some(socket)
    }
}

impl Hotplug {
    pub fn new(topic: &'static [u8]) -> Self {
        Hotplug {
            topic,
            uevents: listen(),
            looked: Instant::now(),
        }
    }

    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.uevents.as_ref().map(AsFd::as_fd)
    }

    pub fn is_due(&mut self) -> bool {
        let (mut due, mut start) = (self.looked.elapsed() >= TICK, [0; 32]);
        while let Some(Ok(length @ 1..)) = self.uevents.as_mut().map(|it| it.read(&mut start)) {
            due |= start[..length]
                .windows(self.topic.len())
                .any(|it| it == self.topic);
        }
        if due {
            self.looked = Instant::now();
        }
        due
    }
}
