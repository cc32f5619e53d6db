// SPDX-License-Identifier: GPL-2.0

//! The device's file operations. Each open file's private data is a `Shared<File>`, from open to
//! release, and the kernel runs no other operation outside that span.

use super::{ffi, upcalls::File, Mapping, Shared, User, WaitQueue};
use core::mem;
use kernel::{
    bindings::{self, file, inode},
    prelude::*,
};

/// What stands behind an open file. Each call may sleep.
pub(crate) trait FileOperations: Send + Sync + Sized + 'static {
    fn open() -> Result<Shared<Self>>;
    /// The last close.
    fn release(&self);
    /// Returns the result, or a negative errno.
    fn ioctl(this: &Shared<Self>, command: u32, argument: User) -> isize;
    fn read(&self, to: User, size: usize, blocking: bool) -> Result<usize>;
    /// Where `poll` and `O_ASYNC` wait.
    fn queue(&self) -> &WaitQueue;
    /// The `POLL*` bits that hold now.
    fn poll(&self) -> u32;
    fn mmap(&self, mapping: Mapping<'_>, offset: u64) -> Result;
}

#[repr(transparent)]
struct Table(bindings::file_operations);

// SAFETY: Nobody writes to it, and only the kernel follows its pointer to this module.
unsafe impl Sync for Table {}

#[export_name = "pmn_file_operations"]
static TABLE: Table = Table(bindings::file_operations {
    owner: (&raw const ffi::__this_module).cast_mut().cast(),
    open: Some(open),
    release: Some(release),
    unlocked_ioctl: Some(ioctl),
    // The structs are the same for 32-bit callers, and so is a pointer on these architectures.
    compat_ioctl: Some(ioctl),
    read: Some(read),
    poll: Some(poll),
    fasync: Some(fasync),
    mmap: Some(mmap),
    // SAFETY: The rest are flags and optional functions, for which zero means none.
    ..unsafe { mem::zeroed() }
});

/// # Safety
///
/// `file` must be one of this device's, and stay open during `'a`.
#[inline]
unsafe fn data<'a>(file: *mut file) -> &'a Shared<File> {
    // SAFETY: `open` has put a `Shared<File>` there, which is a bare pointer, and only `release`
    // takes it out.
    unsafe { &*(&raw const (*file).private_data).cast() }
}

/// # Safety
///
/// Only for the kernel to call, through `TABLE`.
unsafe extern "C" fn open(inode: *mut inode, file: *mut file) -> i32 {
    let Ok(data) = <File as FileOperations>::open() else {
        return ENOMEM.to_errno();
    };
    // SAFETY: The file is not published yet. `stream_open` cannot fail, so `release` will run.
    unsafe {
        (*file).private_data = data.into_raw();
        bindings::stream_open(inode, file)
    }
}

/// # Safety
///
/// As for `open`.
unsafe extern "C" fn release(_: *mut inode, file: *mut file) -> i32 {
    // SAFETY: This is the file's last operation, so it gives up the reference that `open` made.
    let data = unsafe { Shared::<File>::from_raw((*file).private_data) };
    FileOperations::release(&*data);
    0
}

/// # Safety
///
/// As for `open`.
unsafe extern "C" fn ioctl(file: *mut file, command: u32, argument: usize) -> isize {
    // SAFETY: The file is open during its operations.
    FileOperations::ioctl(unsafe { data(file) }, command, User::new(argument as u64))
}

/// # Safety
///
/// As for `open`.
unsafe extern "C" fn read(file: *mut file, to: *mut u8, size: usize, _: *mut i64) -> isize {
    // SAFETY: The file is open during its operations. `fcntl` may change its flags meanwhile.
    let (data, flags) = unsafe { (&**data(file), (&raw const (*file).f_flags).read_volatile()) };
    let blocking = flags & bindings::O_NONBLOCK == 0;
    FileOperations::read(data, User::new(to as u64), size, blocking)
        .map_or_else(|error| error.to_errno() as isize, |bytes| bytes as isize)
}

/// # Safety
///
/// As for `open`.
unsafe extern "C" fn poll(file: *mut file, table: *mut ffi::poll_table_struct) -> u32 {
    // SAFETY: The file is open during its operations.
    let data = &**unsafe { data(file) };
    // SAFETY: These are the operation's own arguments, and the queue lasts as long as the data.
    unsafe { FileOperations::queue(data).poll(file, table) };
    FileOperations::poll(data)
}

/// # Safety
///
/// As for `open`.
unsafe extern "C" fn fasync(fd: i32, file: *mut file, on: i32) -> i32 {
    // SAFETY: These are the operation's own arguments, and the queue lasts as long as the data.
    unsafe { FileOperations::queue(&**data(file)).fasync(fd, file, on) }
}

/// # Safety
///
/// As for `open`.
unsafe extern "C" fn mmap(file: *mut file, vma: *mut ffi::vm_area_struct) -> i32 {
    // SAFETY: The file is open during its operations, and `vma` is this operation's argument.
    let (data, mapping, page) = unsafe { (&**data(file), Mapping::new(vma), (*vma).vm_pgoff) };
    FileOperations::mmap(data, mapping, (page as u64) << bindings::PAGE_SHIFT)
        .map_or_else(Error::to_errno, |()| 0)
}
