// SPDX-License-Identifier: MIT OR Apache-2.0

//! The library thread that runs a batched handler.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, FromRawFd};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{mpsc, Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::pthread::Thread;
use crate::backend::{Backend, Command, Rings};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::os::poll;
use crate::record::Record;

/// A request to drain, with the way to say that it is done.
type Flush = mpsc::SyncSender<()>;

/// What the thread and its owner tell each other.
#[derive(Debug)]
struct Mailbox {
    /// An eventfd, which ends the thread's wait.
    bell: File,
    /// The handler must not be called again.
    closed: AtomicBool,
    failure: Mutex<Option<Error>>,
}

impl Mailbox {
    fn ring_bell(&self) {
        // It fails only if the count is at its maximum, when the thread is awake already.
        let _ = (&self.bell).write(&1u64.to_ne_bytes());
    }

    fn failure(&self) -> MutexGuard<'_, Option<Error>> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the thread reads.
pub(crate) struct Source {
    pub(crate) backend: Arc<Backend>,
    pub(crate) layout: Arc<Layout>,
    pub(crate) rings: Rings,
    /// How often to look for records below the watermark.
    pub(crate) latency: Option<Duration>,
    /// Whether the thread would be part of the target.
    pub(crate) must_leave: bool,
}

impl Source {
    /// It owns nothing while the handler runs, as that may end the thread.
    fn serve(
        &mut self,
        mailbox: &Mailbox,
        flushes: &mpsc::Receiver<Flush>,
        waiting: &mut Vec<Flush>,
        handler: &mut impl FnMut(Record<'_>),
    ) -> Result<()> {
        if self.must_leave {
            self.backend.command(Command::Leave)?;
        }
        let mut hung_up = false;
        loop {
            waiting.extend(flushes.try_iter());
            self.rings.drain(
                &self.layout,
                #[inline(always)]
                |record| {
                    if !mailbox.closed.load(Relaxed) {
                        handler(record);
                    }
                },
            )?;
            for flush in waiting.drain(..) {
                let _ = flush.send(());
            }
            if mailbox.closed.load(Relaxed) {
                return Ok(());
            }
            // After a hang-up only a stop can add a record, and a flush follows that.
            let monitor = (!hung_up).then(|| self.backend.as_fd());
            let [bell, monitor] = poll(
                [Some(mailbox.bell.as_fd()), monitor],
                self.latency.filter(|_| !hung_up),
            )?;
            hung_up |= monitor & !libc::POLLIN != 0;
            if bell != 0 {
                (&mailbox.bell)
                    .read(&mut [0; 8])
                    .map_err(|error| Error::system("cannot read the library's eventfd", &error))?;
            }
        }
    }
}

/// How a handler may end its thread.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Panic,
    /// By `pthread_exit`, which must not be caught.
    Foreign,
}

/// The thread. Dropping this ends it, without a flush.
#[derive(Debug)]
pub(crate) struct Worker {
    mailbox: Arc<Mailbox>,
    flushes: mpsc::Sender<Flush>,
    thread: Thread,
}

impl Worker {
    /// Returns once the thread has left the target.
    pub(crate) fn spawn(
        mut source: Source,
        exit: Exit,
        mut handler: impl FnMut(Record<'_>) + Send + 'static,
    ) -> Result<Self> {
        // SAFETY: the call takes no pointer, and only makes a descriptor.
        let bell = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC) };
        if bell < 0 {
            return Err(Error::last("cannot make an eventfd"));
        }
        let mailbox = Arc::new(Mailbox {
            // SAFETY: the descriptor is new, and nothing else owns it.
            bell: unsafe { File::from_raw_fd(bell) },
            closed: AtomicBool::new(false),
            failure: Mutex::new(None),
        });
        let (flushes, requests) = mpsc::channel();
        let (theirs, mut waiting) = (mailbox.clone(), Vec::new());
        let mut run = move || {
            let result = source.serve(&theirs, &requests, &mut waiting, &mut handler);
            // The requests are dropped after this, which is how a flush learns of a failure.
            *theirs.failure() = result.err();
        };
        let thread = Thread::spawn(Box::new(move || match exit {
            // A panic has been printed already.
            Exit::Panic => drop(catch_unwind(AssertUnwindSafe(&mut run))),
            Exit::Foreign => run(),
        }))
        .map_err(|error| Error::system("cannot start the handler's thread", &error))?;
        let worker = Self {
            mailbox,
            flushes,
            thread,
        };
        worker.flush()?;
        Ok(worker)
    }

    /// Waits until the handler has had every record so far, unless the handler is the caller.
    pub(crate) fn flush(&self) -> Result<()> {
        if self.thread.is_current() {
            return Ok(());
        }
        let (done, wait) = mpsc::sync_channel(1);
        let _ = self.flushes.send(done);
        self.mailbox.ring_bell();
        wait.recv().map_err(|_| {
            self.mailbox.failure().clone().unwrap_or_else(|| {
                Error::new(
                    ErrorKind::WrongState,
                    libc::EPIPE,
                    "the batched handler has panicked, or has ended its thread",
                    "open another monitor",
                )
            })
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.mailbox.closed.store(true, Relaxed);
        self.mailbox.ring_bell();
    }
}
