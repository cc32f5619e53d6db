// SPDX-License-Identifier: GPL-2.0

//! From the kernel's errors to refusals, and back.

use crate::abi;
pub(crate) use crate::common::refusal::{Outcome, Refusal};
use kernel::{alloc::AllocError, bindings, prelude::*};

impl Refusal {
    /// The errno alone, for the file operations that have no room for more.
    pub(crate) fn error(self) -> Error {
        Error::from_errno(-i32::from(self.errno))
    }
}

impl From<Error> for Refusal {
    #[cold]
    fn from(error: Error) -> Self {
        match error.to_errno().unsigned_abs() {
            bindings::ENOMEM => Self::MEMORY,
            bindings::EFAULT => Self::POINTER,
            bindings::E2BIG => Self::TOO_NEW,
            errno => Self::new(abi::PMU_NOTIFY_REASON_KERNEL, errno as u16),
        }
    }
}

impl From<AllocError> for Refusal {
    fn from(_: AllocError) -> Self {
        Self::MEMORY
    }
}
