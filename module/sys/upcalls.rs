// SPDX-License-Identifier: GPL-2.0

//! Whom the kernel's callbacks reach.
//!
//! Each facility has a trait for the layers above to implement. The crate's root names the types
//! that do, once, so every call is a direct one and no context pointer can be of another type.

use super::{
    ClientOperations, FileOperations, HotplugHandler, OverflowHandler, PointHandler, TaskHandler,
};

pub(crate) trait Upcalls {
    type File: FileOperations;
    type Client: ClientOperations;
    type Overflows: OverflowHandler;
    type Points: PointHandler;
    type Tasks: TaskHandler;
    type Hotplug: HotplugHandler;
}

/// The type that the crate's root implements [`Upcalls`] for.
pub(crate) enum Module {}

pub(super) type File = <Module as Upcalls>::File;
pub(super) type Client = <Module as Upcalls>::Client;
pub(super) type Overflows = <Module as Upcalls>::Overflows;
pub(super) type Points = <Module as Upcalls>::Points;
pub(super) type Tasks = <Module as Upcalls>::Tasks;
pub(super) type Hotplug = <Module as Upcalls>::Hotplug;
