// SPDX-License-Identifier: MIT OR Apache-2.0

//! What this machine says of itself.

use crate::system;
use std::fs;
use std::path::Path;
use std::process::Command;

const SECURE_BOOT: &str =
    "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

/// The result of opening the device.
#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    Works,
    Missing,
    Denied,
    Broken(String),
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub device: Device,
    pub release: String,
    pub module_loaded: bool,
    pub module_installed: bool,
    /// The kernel's configuration, if it can be found.
    pub config: Option<String>,
    pub headers: bool,
    pub rust_metadata: bool,
    /// What `rustc --version` prints.
    pub rustc: Option<String>,
    pub secure_boot: bool,
    pub signatures_enforced: bool,
    pub lockdown: Option<String>,
    pub perfmon: bool,
    pub core_pmus: Vec<String>,
    pub virtual_machine: bool,
    pub watchdog: bool,
}

fn output_of(program: &str, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    output.status.success().then_some(text)
}

impl Facts {
    /// Looks at the running system.
    pub fn gather() -> Self {
        use pmu_notify::ErrorKind;
        let device = match pmu_notify::Info::query() {
            Ok(_) => Device::Works,
            Err(error) if error.kind() == ErrorKind::NoModule => Device::Missing,
            Err(error) if error.kind() == ErrorKind::DeviceDenied => Device::Denied,
            Err(error) => Device::Broken(error.to_string()),
        };
        let mut facts = Self::under(Path::new("/"), device);
        facts.config = facts
            .config
            .or_else(|| output_of("zcat", "/proc/config.gz"));
        facts.rustc = output_of("rustc", "--version");
        facts
    }

    /// The facts that lie in files.
    pub fn under(root: &Path, device: Device) -> Self {
        let read = |path: &str| system::read(root.join(path));
        let exists = |path: &str| root.join(path).exists();
        let release = read("proc/sys/kernel/osrelease").unwrap_or_default();
        let modules = format!("lib/modules/{release}");
        let capabilities = read("proc/self/status").and_then(|status| {
            let mask = status
                .lines()
                .find_map(|line| line.strip_prefix("CapEff:"))?;
            u64::from_str_radix(mask.trim(), 16).ok()
        });
        let pmus = fs::read_dir(root.join("sys/bus/event_source/devices"))
            .into_iter()
            .flatten()
            .flatten();
        let core_pmus =
            pmus.filter(|pmu| pmu.file_name() == "cpu" || pmu.path().join("cpus").exists());
        let mut core_pmus: Vec<String> = core_pmus
            .map(|pmu| pmu.file_name().to_string_lossy().into())
            .collect();
        core_pmus.sort();
        Facts {
            device,
            module_loaded: exists("sys/module/pmu_notify"),
            module_installed: read(&format!("{modules}/modules.dep"))
                .is_some_and(|list| list.contains("/pmu_notify.ko")),
            config: read(&format!("boot/config-{release}"))
                .or_else(|| read(&format!("{modules}/build/.config"))),
            headers: exists(&format!("{modules}/build/Makefile")),
            rust_metadata: exists(&format!("{modules}/build/rust/libkernel.rmeta")),
            rustc: None,
            secure_boot: fs::read(root.join(SECURE_BOOT))
                .is_ok_and(|variable| variable.get(4) == Some(&1)),
            signatures_enforced: read("sys/module/module/parameters/sig_enforce").as_deref()
                == Some("Y"),
            lockdown: read("sys/kernel/security/lockdown")
                .and_then(|modes| Some(modes.split_once('[')?.1.split_once(']')?.0.into())),
            perfmon: capabilities
                .is_some_and(|mask| mask & ((1 << CAP_PERFMON) | (1 << CAP_SYS_ADMIN)) != 0),
            core_pmus,
            virtual_machine: exists("sys/hypervisor/type")
                || read("proc/cpuinfo").is_some_and(|info| info.contains(" hypervisor")),
            watchdog: read("proc/sys/kernel/nmi_watchdog").as_deref() == Some("1"),
            release,
        }
    }

    /// The value of a kernel option, without its quotes.
    pub fn option(&self, name: &str) -> Option<&str> {
        let mut lines = self.config.as_deref()?.lines();
        Some(
            lines
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?
                .trim_matches('"'),
        )
    }
}
