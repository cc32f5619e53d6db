// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives the shared library its name, its symbol version, and a life as long as the process's.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for argument in [
        "-Wl,-soname,libpmu_notify.so.1",
        // rustc passes an unnamed version script, which cannot be mixed with one of ours. This
        // versions every symbol with the soname instead. Only GNU ld has it.
        "-fuse-ld=bfd",
        "-Wl,--default-symver",
        // The signal handler stays installed, so `dlclose` must not unmap it.
        "-Wl,-z,nodelete",
    ] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
}
