// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names for the numbers by which the kernel tells of code and of cgroups.

use pmu_notify_profile::saved::Doubt;
use pmu_notify_profile::symbols::{Kallsyms, KALLSYMS};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Each table is read when it is first needed.
#[derive(Default)]
pub struct Names {
    kernel: OnceCell<anyhow::Result<Kallsyms>>,
    cgroups: OnceCell<HashMap<u64, String>>,
}

impl Names {
    fn find(&self, ip: u64) -> Option<(String, u64)> {
        let kernel = self
            .kernel
            .get_or_init(|| Kallsyms::load(Path::new(KALLSYMS)));
        kernel.as_ref().ok()?.find_anywhere(ip)
    }

    /// The kernel function that holds an address, or else the address.
    pub fn function(&self, ip: u64) -> String {
        self.find(ip).map_or(format!("{ip:#x}"), |(name, _)| name)
    }

    /// `function+offset`.
    pub fn place(&self, ip: u64) -> Option<String> {
        self.find(ip)
            .map(|(name, offset)| format!("{name}+{offset:#x}"))
    }

    /// The path of the cgroup with this inode number, while it exists.
    pub fn cgroup(&self, id: u64) -> Option<&String> {
        self.cgroups.get_or_init(cgroups).get(&id)
    }

    /// Why addresses have been left without names, if they have.
    pub fn doubt(&self) -> Option<Doubt> {
        let error = self.kernel.get()?.as_ref().err()?;
        Some(Doubt::new(
            "no_names",
            format!("addresses have no names: {error}"),
        ))
    }
}

fn cgroups() -> HashMap<u64, String> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let root = mounts
        .lines()
        .find_map(|line| match Vec::from_iter(line.split(' '))[..] {
            [_, path, "cgroup2", ..] => Some(Path::new(path)),
            _ => None,
        });
    let (mut found, mut waiting) = (HashMap::new(), Vec::from_iter(root.map(Path::to_path_buf)));
    while let Some((path, root)) = waiting.pop().zip(root) {
        let name = Path::new("/").join(path.strip_prefix(root).unwrap_or(&path));
        found.extend(
            path.metadata()
                .map(|it| (it.ino(), name.to_string_lossy().into())),
        );
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let children = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        waiting.extend(children.map(|entry| entry.path()));
    }
    found
}
