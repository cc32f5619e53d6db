// SPDX-License-Identifier: GPL-2.0

//! The markers that `include/linux/pmu_notify.h` puts into other code.
//!
//! A marker starts with a tracepoint, by which the kernel tells of it as its module comes and goes.

use super::{c_string, ffi, mutex, Hook, Mutex, Shared, GFP};
use crate::abi::pmu_notify_marker_name as MarkerName;
use core::{
    ffi::c_void,
    ptr::{self, NonNull},
    sync::atomic::AtomicUsize,
};
use kernel::{bindings, error::to_result, ffi::c_ulong, prelude::*, types::Opaque};

/// What the name of a marker's tracepoint starts with. It stands for the marker's layout.
const PREFIX: &[u8] = b"pmu_notify_v1_";

type Marker = NonNull<ffi::pmu_notify_marker>;

/// Follows one marker through its module's loading and unloading.
///
/// # Invariants
///
/// If there is a `marker`, it is loaded, and `node` is in its list with `hook`. Else `node` is in no
/// list, and no CPU is at it.
struct Follower {
    /// An empty module matches any.
    name: MarkerName,
    hook: Hook,
    /// Room for a `struct pmn_listener`, which CPUs may be at for a grace period after we drop it.
    node: Shared<[AtomicUsize; ffi::PMN_LISTENER_WORDS as usize]>,
    marker: Option<Marker>,
    /// How many markers have had the name so far.
    matches: u32,
}

// SAFETY: The shim locks a marker's list, so any thread may link and unlink.
unsafe impl Send for Follower {}

impl Follower {
    fn new(hook: Hook, name: MarkerName) -> Result<Self> {
        // INVARIANT: There is no marker, and the node is new.
        Ok(Self {
            name,
            hook,
            node: Shared::new(Default::default())?,
            marker: None,
            matches: 0,
        })
    }

    fn node(&self) -> *mut ffi::pmn_listener {
        self.node.as_ptr().cast_mut().cast()
    }

    /// # Safety
    ///
    /// `marker` must stay loaded until it is given to `part`, or `self` is dropped.
    unsafe fn meet(&mut self, marker: Marker) {
        self.matches = self.matches.saturating_add(1);
        if self.marker.is_none() {
            let (hook, details) = (self.hook.as_raw(), self.hook.wants_details);
            // SAFETY: The marker is loaded. By the invariant of `Follower` the node is unused, and
            // we keep it and the hook until after the unlink.
            unsafe { ffi::pmn_marker_link(marker.as_ptr(), self.node(), hook, details) };
            // INVARIANT: The node is in its list, and the caller keeps it loaded.
            self.marker = Some(marker);
        }
    }

    fn part(&mut self, marker: Marker) {
        if self.marker == Some(marker) {
            // SAFETY: By the invariant of `Follower`, the marker is loaded and has the node. The
            // wait takes nothing.
            unsafe {
                ffi::pmn_marker_unlink(marker.as_ptr(), self.node());
                bindings::synchronize_rcu();
            }
            // INVARIANT: CPUs walk the list with interrupts off, so they have all left the node.
            self.marker = None;
        }
    }

    fn wants(&self, name: &MarkerName) -> bool {
        name.name == self.name.name && (self.name.module[0] == 0 || name.module == self.name.module)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Some(marker) = self.marker {
            // SAFETY: By the invariant of `Follower`, the marker is loaded and has the node.
            unsafe { ffi::pmn_marker_unlink(marker.as_ptr(), self.node()) };
        }
    }
}

/// What a [`Watch`] does with the markers that it hears of.
enum Job {
    List(Result<KVVec<MarkerName>>),
    Follow(Follower),
    Done,
}

#[repr(C)]
struct Notifier {
    block: Opaque<bindings::notifier_block>,
    job: Mutex<Job>,
}

/// Hears of each marker that is loaded, and then of those that come and go. Dropping it sleeps.
///
/// # Invariants
///
/// The pointer is a `KBox` that this owns. The kernel may share it until the drop.
struct Watch(NonNull<Notifier>);

// SAFETY: The job is behind its mutex, and only the kernel touches the block, under its own lock.
unsafe impl Send for Watch {}

impl Watch {
    /// It hears nothing yet.
    fn idle(job: Job) -> Result<Self> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(module_changes),
            next: ptr::null_mut(),
            priority: 0,
        });
        let job = mutex!(job)?;
        let notifier = KBox::new(Notifier { block, job }, GFP)?;
        // INVARIANT: The box is ours.
        Ok(Self(NonNull::from(KBox::leak(notifier))))
    }

    fn new(job: Job) -> Result<Self> {
        let this = Self::idle(job)?;
        let notifier = this.0.as_ptr();
        // SAFETY: The notifier starts with a block that is new, and our drop unregisters it. The
        // kernel replays the modules that are loaded: as coming here, and as going at the end.
        to_result(unsafe {
            ffi::for_each_kernel_tracepoint(Some(built_in), notifier.cast());
            ffi::register_tracepoint_module_notifier(notifier.cast())
        })?;
        Ok(this)
    }

    fn job(&self) -> &Mutex<Job> {
        // SAFETY: By the invariant of `Watch`, the notifier lives until the drop.
        &unsafe { self.0.as_ref() }.job
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // A follower lets go first, as it would wait when the kernel replays each module as going.
        // It does so under the lock, which keeps its marker's module from going meanwhile.
        *self.job().lock() = Job::Done;
        // SAFETY: By the invariant of `Watch` the box is ours, and once the block is unregistered
        // the kernel has finished with it. One that was never registered is only refused.
        unsafe {
            ffi::unregister_tracepoint_module_notifier(self.0.as_ptr().cast());
            drop(KBox::from_raw(self.0.as_ptr()));
        }
    }
}

/// As much of `text` as leaves room for a NUL.
fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    let byte = |at: usize| text.get(at).filter(|_| at < N.wrapping_sub(1)).copied();
    core::array::from_fn(|at| byte(at).unwrap_or(0))
}

/// # Safety
///
/// `tracepoint` must be in vmlinux, and `notifier` that of a live [`Watch`].
unsafe extern "C" fn built_in(tracepoint: *mut ffi::tracepoint, notifier: *mut c_void) {
    // SAFETY: The watch outlasts this call, and vmlinux never goes.
    unsafe { hear(&*notifier.cast(), tracepoint, b"vmlinux", true) };
}

/// # Safety
///
/// Only for the kernel to call, with the block of a live [`Watch`] and a `struct tp_module`.
unsafe extern "C" fn module_changes(
    block: *mut bindings::notifier_block,
    state: c_ulong,
    data: *mut c_void,
) -> i32 {
    let coming = state == bindings::module_state_MODULE_STATE_COMING as c_ulong;
    // SAFETY: The block starts a notifier. The module outlasts this call, with its name and its
    // table of tracepoints, and the kernel tells of its going before it frees them.
    unsafe {
        let module: *const bindings::module = *data.byte_add(ffi::pmn_tp_module_offset).cast();
        let name = c_string((&raw const (*module).name).cast());
        for index in 0..(*module).num_tracepoints as usize {
            let entry = (*module).tracepoints_ptrs.add(index);
            #[cfg(CONFIG_HAVE_ARCH_PREL32_RELOCATIONS)]
            let tracepoint = entry
                .wrapping_byte_offset(*entry as isize)
                .cast_mut()
                .cast();
            #[cfg(not(CONFIG_HAVE_ARCH_PREL32_RELOCATIONS))]
            let tracepoint = *entry;
            hear(&*block.cast(), tracepoint, name, coming);
        }
    }
    bindings::NOTIFY_OK as i32
}

/// # Safety
///
/// `tracepoint` must last for this call. One that is `coming` must last until a call says that it
/// is not, or the watch is dropped.
unsafe fn hear(notifier: &Notifier, tracepoint: *mut ffi::tracepoint, module: &[u8], coming: bool) {
    // SAFETY: The caller's tracepoint has a name, which is a constant string.
    let name = unsafe { c_string((*tracepoint).name.cast()) };
    let (Some(name), Some(marker)) = (name.strip_prefix(PREFIX), NonNull::new(tracepoint)) else {
        return;
    };
    let named = |module| MarkerName {
        name: padded(name),
        module: padded(module),
    };
    match &mut *notifier.job.lock() {
        Job::List(list) if coming => {
            let name = named(if module == b"vmlinux" { b"" } else { module });
            if list.as_mut().is_ok_and(|all| all.push(name, GFP).is_err()) {
                *list = Err(ENOMEM);
            }
        }
        Job::Follow(follower) if !coming => follower.part(marker.cast()),
        // SAFETY: The prefix shows that the tracepoint starts a marker. We hear of its going,
        // unless the watch is dropped first, which drops the follower.
        Job::Follow(follower) if follower.wants(&named(module)) => unsafe {
            follower.meet(marker.cast())
        },
        _ => {}
    }
}

/// Every marker, in the kernel and its modules.
pub(crate) fn markers() -> Result<KVVec<MarkerName>> {
    let watch = Watch::new(Job::List(Ok(KVVec::new())))?;
    let job = core::mem::replace(&mut *watch.job().lock(), Job::Done);
    match job {
        Job::List(names) => names,
        _ => Err(EINVAL),
    }
}

/// Tells a hook of one marker, whenever that is loaded. Dropping it sleeps.
pub(crate) struct Listener(Watch);

impl Listener {
    /// An empty module matches any.
    pub(crate) fn new(hook: Hook, name: &MarkerName) -> Result<Self> {
        Watch::new(Job::Follow(Follower::new(hook, *name)?)).map(Self)
    }

    /// Listens to the marker that is there for calibration.
    pub(crate) fn for_calibration(hook: Hook) -> Result<Self> {
        let (name, module) = (padded(b""), padded(b""));
        let mut follower = Follower::new(hook, MarkerName { name, module })?;
        let marker = NonNull::new(&raw mut ffi::__pmu_notify_marker_calibration);
        // SAFETY: The marker is in this module.
        unsafe { follower.meet(marker.ok_or(EINVAL)?) };
        Watch::idle(Job::Follow(follower)).map(Self)
    }

    /// How many markers have had the name so far.
    pub(crate) fn matches(&self) -> u32 {
        match &*self.0.job().lock() {
            Job::Follow(follower) => follower.matches,
            _ => 0,
        }
    }

    pub(crate) fn is_linked(&self) -> bool {
        matches!(&*self.0.job().lock(), Job::Follow(follower) if follower.marker.is_some())
    }
}
