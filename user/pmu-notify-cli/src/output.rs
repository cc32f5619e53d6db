// SPDX-License-Identifier: MIT OR Apache-2.0

//! Standard output, messages, progress, and files that are replaced whole or not at all.

use crate::text::printable;
use anyhow::{bail, Context, Result};
use serde::Serialize;
use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The version of every JSON document and saved file.
pub const FORMAT: u64 = 1;

static PROGRESS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Writes to standard output at once. Unlike `print!`, it survives a closed pipe.
pub fn print(text: impl Display) -> Result<()> {
    clear_progress();
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(text.to_string().as_bytes())
        .and_then(|()| stdout.flush())
        .context("cannot write to standard output")
}

/// Writes a line to standard error.
pub fn say(text: impl Display) {
    clear_progress();
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Tells of something that makes a result less than whole.
pub fn warn(text: impl Display) {
    say(format_args!("warning: {}", printable(&text.to_string())));
}

/// One line of JSON: `value`'s keys, after the format's version.
pub fn json(value: &impl Serialize) -> Result<String> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u64,
        #[serde(flatten)]
        value: &'a T,
    }
    let format = FORMAT;
    Ok(serde_json::to_string(&Versioned { format, value })? + "\n")
}

/// Refuses a file that a later release wrote.
pub fn check_format(format: u64) -> Result<()> {
    if format > FORMAT {
        bail!("it has format {format}, and this pmu-notify reads up to {FORMAT}; upgrade it");
    }
    Ok(())
}

/// Removes the line of progress, if there is one.
pub fn clear_progress() {
    if PROGRESS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = io::stderr().write_all(b"\r\x1b[K");
    }
}

/// A line on a terminal that says how a long job is going.
pub struct Progress {
    start: Instant,
    next: Option<Duration>,
}

impl Progress {
    /// Stays silent for a second, and for good unless standard error is our terminal.
    pub fn new() -> Self {
        // SAFETY: neither call takes a pointer.
        let foreground = unsafe { libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp() };
        Progress {
            start: Instant::now(),
            next: (io::stderr().is_terminal() && foreground).then_some(Duration::from_secs(1)),
        }
    }

    /// Calls `status` and shows the result, if that is due.
    pub fn show(&mut self, status: impl FnOnce() -> String) {
        let Some(next) = self.next else { return };
        let now = self.start.elapsed();
        if now >= next {
            self.next = Some(now + Duration::from_millis(250));
            // The cursor waits at the margin, so the command's own output overwrites this.
            let line = format!("\x1b[K[{} s] {}\r", now.as_secs(), status());
            let _ = io::stderr().write_all(line.as_bytes());
            PROGRESS_SHOWN.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear_progress();
    }
}

/// A file that is opened before a run, so that a bad path fails early, and written after it.
pub struct Destination {
    name: PathBuf,
    file: File,
    /// The temporary file and what it will replace; `None` for a device or a pipe.
    rename: Option<(PathBuf, PathBuf)>,
}

impl Destination {
    /// Prepares to write `path`, and leaves what is there alone.
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path, 0o666).with_context(|| cannot_write(path))
    }

    /// The same for a recording, which holds addresses and so is private. It is written as the run
    /// goes, with seeks.
    pub fn open_stream(path: &Path) -> Result<(Self, File)> {
        let open = || {
            let is_pipe = fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
            if is_pipe || is_descriptor(path) {
                bail!("a recording needs a file, not a pipe");
            }
            let destination = Self::try_open(path, 0o600)?;
            let file = destination.file.try_clone()?;
            Ok((destination, file))
        };
        open().with_context(|| cannot_write(path))
    }

    /// Gives a stream its name, once the run has begun. An earlier file becomes `NAME.old`.
    pub fn publish(mut self) -> Result<()> {
        if let Some((temporary, target)) = &self.rename {
            if target.exists() {
                let old = with_suffix(target, ".old");
                fs::rename(target, &old).with_context(|| cannot_write(&old))?;
            }
            fs::rename(temporary, target).with_context(|| cannot_write(target))?;
        }
        self.rename = None;
        Ok(())
    }

    fn try_open(path: &Path, mode: u32) -> io::Result<Self> {
        let name = path.to_owned();
        let old = fs::metadata(path).ok();
        if is_descriptor(path) || old.as_ref().is_some_and(|old| !old.is_file()) {
            let file = match path.to_str() {
                Some("-") => io::stdout().as_fd().try_clone_to_owned()?.into(),
                _ => File::options().append(true).open(path)?,
            };
            let rename = None;
            return Ok(Destination { name, file, rename });
        }
        let target = fs::canonicalize(path).unwrap_or_else(|_| name.clone());
        let temporary = with_suffix(&target, &format!(".{}.tmp", std::process::id()));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&temporary)?;
        let rename = Some((temporary, target));
        let destination = Destination { name, file, rename };
        if let Some(old) = old {
            destination
                .file
                .set_permissions(Permissions::from_mode(old.permissions().mode() & mode))?;
        }
        Ok(destination)
    }

    /// Writes the whole content. On failure an earlier file of that name is unharmed.
    pub fn save(mut self, content: &str) -> Result<()> {
        let mut save = || {
            self.file.write_all(content.as_bytes())?;
            if let Some((temporary, target)) = &self.rename {
                self.file.sync_data()?;
                fs::rename(temporary, target)?;
            }
            io::Result::Ok(())
        };
        save().with_context(|| cannot_write(&self.name))?;
        self.rename = None;
        Ok(())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some((temporary, _)) = &self.rename {
            let _ = fs::remove_file(temporary);
        }
    }
}

/// Whether a path stands for a file that is open already, and so must not be replaced.
fn is_descriptor(path: &Path) -> bool {
    let names = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    path == Path::new("-") || names.iter().any(|name| path.starts_with(name))
}

/// `path` with more on the end of its name.
fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The context of an error in writing a file.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// The context of an error in reading a file.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// Refuses an output that is the input under another name, or the same one.
pub fn refuse_to_overwrite(output: &Path, input: &Path) -> Result<()> {
    let real = |path| fs::canonicalize(path).ok();
    if real(output).is_some() && real(output) == real(input) {
        bail!("{} is the input too; choose another name", output.display());
    }
    Ok(())
}
