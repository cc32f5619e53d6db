// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tests on files that they compile. What they expect comes from binutils and LLVM.

mod functions;
mod kernel;
mod programs;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// The output of a shell's command, which must succeed.
    fn run(&self, command: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", command]).current_dir(&self.0).output();
        let output = output.unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{command}: {errors}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn address(&self, file: &str, symbol: &str) -> u64 {
        hex(&self.run(&format!(
            "llvm-nm {file} | awk '$3 == \"{symbol}\" {{ print $1 }}'"
        )))
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).expect(text)
}

#[track_caller]
fn refused<T>(result: Result<T, crate::error::Error>, words: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(words), "{message}");
}
