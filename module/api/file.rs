// SPDX-License-Identifier: GPL-2.0

//! An open file of the device is a monitor.

use super::ioctl;
use crate::{
    monitor::Monitor,
    sys::{FileOperations, Mapping, Shared, User, WaitQueue},
};
use kernel::prelude::*;

impl FileOperations for Monitor {
    fn open() -> Result<Shared<Self>> {
        Monitor::open()
    }

    fn release(&self) {
        self.close();
    }

    #[inline]
    fn ioctl(this: &Shared<Self>, command: u32, argument: User) -> isize {
        ioctl::dispatch(this, command, argument)
    }

    fn read(&self, to: User, size: usize, blocking: bool) -> Result<usize> {
        Monitor::read(self, to, size, blocking)
    }

    fn queue(&self) -> &WaitQueue {
        Monitor::queue(self)
    }

    fn poll(&self) -> u32 {
        Monitor::poll(self)
    }

    fn mmap(&self, mapping: Mapping<'_>, offset: u64) -> Result {
        Monitor::mmap(self, mapping, offset)
    }
}
