// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ways to name code, besides by its symbol.

use std::borrow::Cow;

use super::symbols::{unknown, Symbols, KERNEL};
use crate::error::Result;
use crate::event;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// What the kernel puts before the name of a system call.
const SYSCALL_PREFIX: &str = if cfg!(target_arch = "x86_64") {
    "__x64_sys_"
} else if cfg!(target_arch = "aarch64") {
    "__arm64_sys_"
} else {
    "__riscv_sys_"
};

/// The system calls whose functions have another name, where there is one of that name.
const RENAMED: [(&str, &str); 9] = [
    ("stat", "newstat"),
    ("lstat", "newlstat"),
    ("fstat", "newfstat"),
    ("fstatat", "newfstatat"),
    ("uname", "newuname"),
    ("umount2", "umount"),
    ("sendfile", "sendfile64"),
    ("personality", "arm64_personality"),
    (
        "fadvise64",
        if cfg!(target_arch = "x86_64") {
            "fadvise64"
        } else {
            "fadvise64_64"
        },
    ),
];

/// Takes `fs/read_write.c:560` apart.
pub(super) fn line_of(text: &str) -> Option<(&str, u32)> {
    let (file, line) = text.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

/// Whether it starts with the path of a program or library. No module's name has a slash.
pub(super) fn is_path(text: &str) -> bool {
    let file = text.split(':').next().unwrap_or_default();
    file.contains('/')
        && (text.contains(':') || file.starts_with(['/', '.']))
        && line_of(text).is_none()
}

/// Whether the function's only argument points to those of a system call.
pub(super) fn is_syscall(symbol: &str) -> bool {
    symbol.starts_with(SYSCALL_PREFIX)
}

/// For `syscall:PATTERN`, the pattern of the functions.
pub(super) fn syscall_pattern(text: &str) -> Option<String> {
    Some(format!(
        "{KERNEL}:{SYSCALL_PREFIX}{}",
        text.strip_prefix("syscall:")?
    ))
}

/// Turns `syscall:NAME` into its function, and leaves any other text alone.
pub(super) fn without_syscall<'a>(text: &'a str, symbols: &Symbols) -> Result<Cow<'a, str>> {
    let Some(name) = text.strip_prefix("syscall:") else {
        return Ok(text.into());
    };
    let renamed = RENAMED.iter().filter(|it| it.0 == name).map(|it| it.1);
    for name in renamed.chain([name]) {
        if let Some(function) = symbols.unique(&format!("{KERNEL}:{SYSCALL_PREFIX}{name}"))? {
            return Ok(function.into());
        }
    }
    let known = symbols
        .functions()?
        .filter_map(|it| Some(it.name.strip_prefix(SYSCALL_PREFIX)?.into()));
    let remedy = event::suggest(
        name,
        known,
        "see syscalls(2); some exist only on some architectures",
    );
    Err(unknown("this kernel has no such system call", remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lines_and_symbols_are_told_apart() {
        for (text, path, line) in [
            ("/usr/lib/libc.so.6:malloc", true, None),
            ("target/app:main", true, None),
            ("./app", true, None),
            ("fs/read_write.c:560", false, Some(("fs/read_write.c", 560))),
            (
                "/src/linux/fs/open.c:12",
                false,
                Some(("/src/linux/fs/open.c", 12)),
            ),
            ("ext4:ext4_read", false, None),
            ("sched/sched_switch", false, None),
        ] {
            assert_eq!((is_path(text), line_of(text)), (path, line), "{text}");
        }
    }
}
