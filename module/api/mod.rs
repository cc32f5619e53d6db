// SPDX-License-Identifier: GPL-2.0

//! The ways in: the device's ioctls, and the functions that other modules call.

pub(crate) mod exports;
mod file;
mod ioctl;
