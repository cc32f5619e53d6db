// SPDX-License-Identifier: MIT OR Apache-2.0

//! Files that are replaced whole or not at all.

use super::{output::cannot_write, stall};
use anyhow::{bail, ensure, Context, Result};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The longest name in a folder, in bytes.
const NAME_MAX: usize = 255;

enum Place {
    /// A device, a pipe or a descriptor, which is written where it is.
    Open(File),
    /// A regular file, or the lack of one. The path is not that of a link.
    File(PathBuf),
}

impl Place {
    fn of(path: &Path) -> io::Result<Self> {
        // Opened anew, these would have an offset of their own, and what is printed would
        // overwrite what is saved.
        let shared = match path.to_str() {
            Some("-" | "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => {
                Some(io::stdout().as_fd().try_clone_to_owned()?)
            }
            Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => {
                Some(io::stderr().as_fd().try_clone_to_owned()?)
            }
            _ => None,
        };
        if let Some(descriptor) = shared {
            return Ok(Place::Open(descriptor.into()));
        }
        let is_special = match fs::metadata(path) {
            Ok(file) => !file.is_file(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        if is_special || is_descriptor(path) {
            return File::options().append(true).open(path).map(Place::Open);
        }
        // The last link may lead to a file that does not exist yet. A loop has failed above.
        let mut target = path.to_owned();
        while let Ok(next) = fs::read_link(&target) {
            target.set_file_name(next);
        }
        if target.as_os_str().as_bytes().ends_with(b"/") {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        Ok(Place::File(target))
    }
}

/// Whether a path stands for a file that is open already, and so must not be replaced.
fn is_descriptor(path: &Path) -> bool {
    let names = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    path == Path::new("-") || names.iter().any(|name| path.starts_with(name))
}

/// An empty file that can take the place of `target`, with as much of its mode as `mode` allows.
fn draft(target: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(mode);
    let folder = target.parent().unwrap_or(target);
    let draft = tempfile::Builder::new()
        .prefix(".pmu-notify-")
        .make_in(folder, |path| options.open(path))?;
    if let Ok(old) = fs::metadata(target) {
        let kept = Permissions::from_mode(old.permissions().mode() & mode);
        draft.as_file().set_permissions(kept)?;
    }
    Ok(draft)
}

/// Refuses an output that is the input under another name, or the same one.
pub fn refuse_to_overwrite(output: &Path, input: &Path) -> Result<()> {
    let real = |path| fs::canonicalize(path).ok();
    if real(output).is_some() && real(output) == real(input) {
        bail!("{} is the input too; choose another name", output.display());
    }
    Ok(())
}

/// A file that is checked before a run, so that a bad path fails early, and written after it.
pub struct Destination {
    name: PathBuf,
    place: Place,
}

impl Destination {
    const MODE: u32 = 0o666;

    /// Makes sure that `path`, if there is one, can be written, and leaves what is there alone.
    ///
    /// A named pipe waits here for its reader, so call this before signals are caught.
    pub fn open(path: Option<&Path>) -> Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        let place = Place::of(path).with_context(|| cannot_write(path))?;
        if let Place::File(target) = &place {
            draft(target, Self::MODE).with_context(|| cannot_write(path))?;
        }
        let name = path.to_owned();
        Ok(Some(Destination { name, place }))
    }

    /// Writes the whole content. On failure an earlier file of that name is unharmed.
    pub fn save(self, content: impl AsRef<[u8]>) -> Result<()> {
        let save = || match &self.place {
            Place::Open(file) => stall::write_all(file.as_fd(), content.as_ref()),
            Place::File(target) => {
                let draft = draft(target, Self::MODE)?;
                io::Write::write_all(&mut draft.as_file(), content.as_ref())?;
                draft.as_file().sync_data()?;
                draft.persist(target)?;
                Ok(())
            }
        };
        save().with_context(|| cannot_write(&self.name))
    }
}

/// A recording that does not have its name yet. It is written as the run goes, with seeks.
pub struct Unpublished(Option<(tempfile::TempPath, PathBuf)>);

impl Unpublished {
    /// The file holds addresses, and so is private.
    pub fn open(path: &Path) -> Result<(Self, File)> {
        let open = || {
            let is_pipe = fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
            ensure!(
                !is_pipe && !is_descriptor(path),
                "a recording needs a file, not a pipe"
            );
            Ok(match Place::of(path)? {
                Place::Open(file) => (Unpublished(None), file),
                Place::File(target) => {
                    let (file, draft) = draft(&target, 0o600)?.into_parts();
                    (Unpublished(Some((draft, target))), file)
                }
            })
        };
        open().with_context(|| cannot_write(path))
    }

    /// Gives it its name, once the run has begun. An earlier file becomes `NAME.old`.
    pub fn publish(self) -> Result<()> {
        let Some((draft, target)) = self.0 else {
            return Ok(());
        };
        if target.exists() {
            let old = target.with_file_name(old_name(target.file_name().unwrap_or_default()));
            fs::rename(&target, &old).with_context(|| cannot_write(&old))?;
        }
        let published = draft.persist(&target).map_err(io::Error::from);
        published.with_context(|| cannot_write(&target))
    }
}

/// `name` with `.old` on its end, in place of its last characters if there is no room.
fn old_name(name: &OsStr) -> PathBuf {
    const SUFFIX: &[u8] = b".old";
    let name = name.as_bytes();
    let in_character = |at: usize| name.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let mut cuts = (0..=name.len().min(NAME_MAX - SUFFIX.len())).rev();
    let cut = cuts.find(|&at| !in_character(at) && &name[at..] != SUFFIX);
    OsStr::from_bytes(&[&name[..cut.unwrap_or(0)], SUFFIX].concat()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_name_fits_and_is_never_the_name_itself() {
        let old = |name: &str| old_name(name.as_ref()).to_str().unwrap().to_owned();
        assert_eq!(old("a.old"), "a.old.old");
        assert_eq!(old(&"é".repeat(127)), "é".repeat(125) + ".old");
        assert_eq!(old(&("x".repeat(251) + ".old")), "x".repeat(250) + ".old");
    }
}
