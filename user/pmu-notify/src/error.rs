// SPDX-License-Identifier: MIT OR Apache-2.0

//! Errors that name their cause and their remedy.

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, io};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request needs the module, which is not loaded or not in use.
    NoModule,
    /// The module is too old for this request.
    OldModule,
    /// The caller may not open the device.
    DeviceDenied,
    /// Counting in kernel mode needs `CAP_PERFMON`.
    KernelModeDenied,
    /// The caller may not watch, or signal, this target.
    TargetDenied,
    /// The kernel is locked down.
    Lockdown,
    /// The text names no event.
    UnknownEvent,
    /// This machine cannot count the event in the way that was asked.
    UnsupportedEvent,
    /// The PMU can count the event, but cannot interrupt.
    NoInterrupt,
    /// The PMU has no free counter.
    NoFreeCounter,
    /// The period is shorter than the event allows.
    PeriodTooShort,
    /// The thread or process does not exist, or has exited.
    NoTarget,
    /// The rings, histograms or tables of threads would pass `RLIMIT_MEMLOCK`.
    MemoryLock,
    /// A limit on monitors, threads or memory was reached.
    Limit,
    /// An argument makes no sense, alone or with the others.
    InvalidInput,
    /// The call does not suit the monitor's state.
    WrongState,
    /// The text names no marker, function or tracepoint.
    UnknownPoint,
    /// The text names several.
    AmbiguousPoint,
    /// No probe can go there.
    Unprobeable,
    /// The system failed in another way; see [`Error::errno`].
    System,
}

/// A failure, with its cause and its remedy in words.
///
/// The module's refusals are made and dropped without allocating, so a signal handler can get one.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    errno: i32,
    event: Option<(usize, Arc<str>)>,
    cause: Cow<'static, str>,
    remedy: Cow<'static, str>,
}

impl Error {
    pub(crate) fn new(
        kind: ErrorKind,
        errno: i32,
        cause: impl Into<Cow<'static, str>>,
        remedy: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            kind,
            errno,
            event: None,
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// `cause` says what could not be done.
    pub(crate) fn system(cause: impl Into<Cow<'static, str>>, error: &io::Error) -> Self {
        Self::new(
            ErrorKind::System,
            error.raw_os_error().unwrap_or(libc::EIO),
            cause,
            "",
        )
    }

    /// Like `system`, for the call that has just set `errno`.
    pub(crate) fn last(cause: &'static str) -> Self {
        Self::system(cause, &io::Error::last_os_error())
    }

    pub(crate) fn blaming(mut self, index: usize, name: &Arc<str>) -> Self {
        self.event = Some((index, name.clone()));
        self
    }

    pub(crate) fn with_remedy(self, remedy: String) -> Self {
        let remedy = remedy.into();
        Self { remedy, ..self }
    }

    /// Joins this error, of the device, with that of a request that needs it.
    pub(crate) fn needed_for(self, need: &Self) -> Self {
        let cause = format!("{}, and {}", self.cause, need.cause).into();
        Self {
            cause,
            event: need.event.clone(),
            ..self
        }
    }

    /// Says which of the caller's names the error is about.
    pub(crate) fn about(mut self, name: &str) -> Self {
        self.cause = format!("{name:?}: {}", self.cause).into();
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The `errno` value that stands for it.
    pub fn errno(&self) -> i32 {
        self.errno
    }

    /// The event at fault, by its place among those that the builder was given.
    pub fn event(&self) -> Option<usize> {
        self.event.as_ref().map(|(index, _)| *index)
    }

    /// Why the call failed.
    pub fn reason(&self) -> &str {
        &self.cause
    }

    /// What to do about it, if that is known.
    pub fn remedy(&self) -> Option<&str> {
        Some(&*self.remedy).filter(|remedy| !remedy.is_empty())
    }
}

/// An error of the kind [`ErrorKind::InvalidInput`].
pub fn invalid(cause: impl Into<Cow<'static, str>>, remedy: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidInput, libc::EINVAL, cause, remedy)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((index, name)) = &self.event {
            write!(f, "counter {index} ({name}): ")?;
        }
        f.write_str(&self.cause)?;
        if self.kind == ErrorKind::System {
            write!(f, ": {}", io::Error::from_raw_os_error(self.errno))?;
        }
        match self.remedy() {
            Some(remedy) => write!(f, "; {remedy}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(Self::from_raw_os_error(error.errno).kind(), error)
    }
}
