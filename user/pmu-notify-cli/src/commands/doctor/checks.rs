// SPDX-License-Identifier: MIT OR Apache-2.0

//! From facts to findings, each with its fix.

use super::facts::{Device, Facts};
use super::finding::{Check, Finding};

const OLDEST_KERNEL: (u32, u32) = (6, 12);

pub fn all(facts: &Facts) -> Vec<Check> {
    let mut checks = vec![module(facts).of("module")];
    // A loaded module has passed these already.
    if facts.device == Device::Missing && !facts.module_loaded {
        checks.extend([
            kernel(facts).of("kernel"),
            rust(facts).of("Rust in the kernel"),
        ]);
        if !facts.module_installed {
            checks.extend([
                headers(facts).of("kernel headers"),
                rustc(facts).of("rustc"),
            ]);
        }
        checks.push(secure_boot(facts).of("Secure Boot"));
    }
    checks.extend([
        permissions(facts).of("permissions"),
        lockdown(facts).of("lockdown"),
        pmu(facts).of("PMU"),
        watchdog(facts).of("watchdog"),
    ]);
    checks
}

fn module(facts: &Facts) -> Finding {
    match &facts.device {
        Device::Works | Device::Denied => Finding::ok("loaded"),
        Device::Broken(error) => Finding::problem(
            error,
            "reload it: sudo rmmod pmu_notify; sudo modprobe pmu_notify",
        ),
        Device::Missing if facts.module_loaded => Finding::problem(
            "loaded, but /dev/pmu_notify is missing",
            "in a container, pass the device in: --device /dev/pmu_notify",
        ),
        Device::Missing if facts.module_installed => {
            Finding::problem("installed, but not loaded", "sudo modprobe pmu_notify")
        }
        Device::Missing => Finding::problem(
            format!("not installed for kernel {}", facts.release),
            "install the DKMS package, or run 'make' and 'sudo make install' in the source",
        ),
    }
}

fn kernel(facts: &Facts) -> Finding {
    let mut numbers = facts
        .release
        .split(['.', '-'])
        .map_while(|part| part.parse().ok());
    match numbers.next().zip(numbers.next()) {
        Some(series) if series < OLDEST_KERNEL => {
            let (major, minor) = OLDEST_KERNEL;
            Finding::problem(
                format!("{} is too old", facts.release),
                format!("boot {major}.{minor} or later"),
            )
        }
        _ => Finding::ok(&facts.release),
    }
}

fn rust(facts: &Facts) -> Finding {
    match (&facts.config, facts.option("CONFIG_RUST")) {
        (None, _) => Finding::warning(
            "unknown: the kernel's configuration was not found",
            "install the kernel's headers, and check that CONFIG_RUST=y",
        ),
        (_, Some("y")) => Finding::ok("CONFIG_RUST=y"),
        _ => Finding::problem(
            "this kernel was built without it",
            "boot a kernel with CONFIG_RUST=y",
        ),
    }
}

fn headers(facts: &Facts) -> Finding {
    match (facts.headers, facts.rust_metadata) {
        (false, _) => Finding::problem("not installed", format!("install them, as with: sudo apt install linux-headers-{}", facts.release)),
        (true, false) => Finding::warning(
            "they lack the Rust metadata",
            format!("on Ubuntu install linux-lib-rust-{}; on Debian the DKMS build makes it from linux-source", facts.release),
        ),
        (true, true) => Finding::ok("installed, with the Rust metadata"),
    }
}

fn rustc(facts: &Facts) -> Finding {
    match (
        facts.rustc.as_deref(),
        facts.option("CONFIG_RUSTC_VERSION_TEXT"),
    ) {
        (Some(have), Some(want)) if have == want => {
            Finding::ok(format!("{have}, as built the kernel"))
        }
        (have, Some(want)) => Finding::problem(
            format!(
                "the kernel was built with {want}, and PATH has {}",
                have.unwrap_or("none")
            ),
            "install that very build from your distribution, and put it first on PATH",
        ),
        (Some(have), None) => Finding::warning(
            format!("{have}; the kernel does not say which built it"),
            "use your distribution's rustc",
        ),
        (None, None) => Finding::problem("not on PATH", "install your distribution's rustc"),
    }
}

fn secure_boot(facts: &Facts) -> Finding {
    const FIX: &str =
        "sign the module and enrol the key; for DKMS: sudo mokutil --import /var/lib/dkms/mok.pub";
    match (facts.secure_boot, facts.signatures_enforced) {
        (true, _) => Finding::warning("on, so the kernel may load only signed modules", FIX),
        (_, true) => Finding::warning("off, but the kernel loads only signed modules", FIX),
        _ => Finding::ok("off"),
    }
}

fn permissions(facts: &Facts) -> Finding {
    match (&facts.device, facts.perfmon) {
        (Device::Denied, _) => Finding::problem(
            "this user may not open /dev/pmu_notify",
            "use sudo, or join the group that 'ls -l /dev/pmu_notify' shows and log in again",
        ),
        (_, false) => Finding::warning(
            "no CAP_PERFMON, so you can measure only your own processes, in user mode",
            "use sudo for kernel mode, whole CPUs and between",
        ),
        (_, true) => Finding::ok("CAP_PERFMON"),
    }
}

fn lockdown(facts: &Facts) -> Finding {
    match facts.lockdown.as_deref() {
        Some("confidentiality") => Finding::warning(
            "confidentiality, which forbids kernel mode and regions",
            "add :u to events, or boot with lockdown=integrity",
        ),
        mode => Finding::ok(mode.unwrap_or("none")),
    }
}

fn pmu(facts: &Facts) -> Finding {
    match (&facts.core_pmus[..], facts.virtual_machine) {
        ([], true) => Finding::warning(
            "this virtual machine has none, so only software events work",
            "pass it through (QEMU: -cpu host), or choose a cloud instance that has one",
        ),
        ([], false) => Finding::warning(
            "none found, so only software events work",
            "in a virtual machine, pass it through; otherwise look for the PMU's driver in dmesg",
        ),
        (pmus, _) => Finding::ok(pmus.join(", ")),
    }
}

fn watchdog(facts: &Facts) -> Finding {
    if facts.watchdog && !facts.core_pmus.is_empty() {
        return Finding::warning(
            "the NMI watchdog is on, and may hold a counter on each CPU",
            "if events do not fit: sudo sysctl kernel.nmi_watchdog=0",
        );
    }
    Finding::ok("holds no counter")
}

#[cfg(test)]
mod tests {
    use super::super::finding::Status;
    use super::*;
    use std::fs;

    /// The checks that are not ok, on a machine that has these files.
    fn faults(device: Device, rustc: &str, files: &[(&str, &str)]) -> Vec<(&'static str, Status)> {
        let root = tempfile::tempdir().unwrap();
        let healthy = [
            ("proc/sys/kernel/osrelease", "7.3.1\n"),
            ("proc/self/status", "CapEff:\t0000004000000000\n"),
            ("sys/bus/event_source/devices/cpu/type", "4"),
            (
                "boot/config-7.3.1",
                "CONFIG_RUST=y\nCONFIG_RUSTC_VERSION_TEXT=\"rustc 1.85.1\"\n",
            ),
            ("lib/modules/7.3.1/build/Makefile", ""),
            ("lib/modules/7.3.1/build/rust/libkernel.rmeta", ""),
        ];
        for (path, content) in healthy.iter().chain(files) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let facts = Facts {
            rustc: Some(rustc.into()),
            ..Facts::under(root.path(), device)
        };
        let faults = all(&facts)
            .into_iter()
            .filter(|check| check.finding.status != Status::Ok);
        faults
            .map(|check| (check.name, check.finding.status))
            .collect()
    }

    #[test]
    fn each_obstacle_to_loading_is_named() {
        let beside_module = |rustc, files| faults(Device::Missing, rustc, files).split_off(1);
        assert_eq!(beside_module("rustc 1.85.1", &[]), []);
        assert_eq!(
            beside_module("rustc 1.90.0", &[]),
            [("rustc", Status::Problem)]
        );
        let no_rust = [("boot/config-7.3.1", "CONFIG_RUST_IS_AVAILABLE=y\n")];
        assert_eq!(
            beside_module("rustc 1.85.1", &no_rust)[0],
            ("Rust in the kernel", Status::Problem)
        );
        let old = [("proc/sys/kernel/osrelease", "6.8.0-31-generic")];
        assert_eq!(
            beside_module("rustc 1.85.1", &old)[0],
            ("kernel", Status::Problem)
        );
        let secure = [(
            "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c",
            "\x06\0\0\0\x01",
        )];
        assert_eq!(
            beside_module("rustc 1.85.1", &secure),
            [("Secure Boot", Status::Warning)]
        );
    }

    #[test]
    fn each_limit_on_a_loaded_module_is_named() {
        assert_eq!(faults(Device::Works, "any", &[]), []);
        assert_eq!(
            faults(Device::Denied, "any", &[]),
            [("permissions", Status::Problem)]
        );
        for (name, file) in [
            (
                "permissions",
                ("proc/self/status", "CapEff:\t0000000000000000\n"),
            ),
            (
                "lockdown",
                (
                    "sys/kernel/security/lockdown",
                    "none integrity [confidentiality]",
                ),
            ),
            ("watchdog", ("proc/sys/kernel/nmi_watchdog", "1\n")),
        ] {
            assert_eq!(
                faults(Device::Works, "any", &[file]),
                [(name, Status::Warning)]
            );
        }
    }
}
