use vramkit_core::{DeviceError, DeviceErrorKind, DevicePtr, RawEvent, RawPage, RawStream};

use crate::Call;

/// A program that is wrong once is often wrong a million times, and the first faults say why.
const MOST_KEPT: usize = 100;

/// A broken rule. On a real GPU it would corrupt data, crash or fail, if only now and then.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A claimed block shares physical bytes with a live one, at the same address or another.
    #[error("the block at {at:?} shares physical bytes with the live block at {other:?}")]
    SharedBytes {
        /// The new block.
        at: DevicePtr,
        /// The block that was there.
        other: DevicePtr,
    },
    /// Bytes were claimed, or written outside any live block, by work that does not follow the
    /// work of their last tenant.
    #[error("the bytes at {at:?} were reused by work that does not follow their last tenant's")]
    ReusedTooEarly {
        /// The start of the new block or of the write.
        at: DevicePtr,
    },
    /// The host used pinned memory before it had learned that the work on it had ended.
    #[error("the host used the bytes at {at:?} before their work was known to have ended")]
    HostTooEarly {
        /// The start of the range.
        at: DevicePtr,
    },
    /// Work used a range that is not wholly mapped with access for its device.
    #[error("the {bytes} bytes at {at:?} are not wholly mapped with access for this device")]
    NotMapped {
        /// The start of the range.
        at: DevicePtr,
        /// Its length.
        bytes: u64,
    },
    /// A mapping, or a plain or pinned allocation, was removed from under a live block.
    #[error("the live block at {at:?} was unmapped")]
    LiveBlockUnmapped {
        /// The block.
        at: DevicePtr,
    },
    /// A mapping was removed before the host had learned that its work had ended.
    #[error("{at:?} was unmapped before its work was known to have ended")]
    UnmappedTooEarly {
        /// The mapping.
        at: DevicePtr,
    },
    /// A graph was launched after memory that it uses was unmapped, moved or claimed anew.
    #[error("a graph uses the bytes at {at:?}, which were unmapped, moved or given away")]
    GraphMemoryLost {
        /// The start of the range that the graph uses.
        at: DevicePtr,
    },
    /// A call made a capture fail.
    #[error("a graph capture was ruined: {0}")]
    CaptureRuined(&'static str),
    /// A destroyed stream was used.
    #[error("the destroyed stream {0:?} was passed to the driver")]
    DestroyedStream(RawStream),
    /// A handle is gone, or never belonged to this device.
    #[error("{0:?} is gone, or never belonged to this device")]
    UnknownHandle(Handle),
    /// A call's arguments break its contract.
    #[error("invalid arguments: {0}")]
    InvalidArgument(String),
    /// The driver was called in the child of a fork.
    #[error("{0:?} was called in the child of a fork")]
    CalledAfterFork(Call),
    /// The driver was called by the notice of a graph's death.
    #[error("{0:?} was called by the notice of a graph's death")]
    CalledFromNotice(Call),
}

/// What a [`Fault::UnknownHandle`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handle {
    /// A stream.
    Stream(RawStream),
    /// An event.
    Event(RawEvent),
    /// A page.
    Page(RawPage),
    /// An address reservation.
    Reservation(DevicePtr),
    /// A plain allocation.
    Plain(DevicePtr),
    /// An allocation of pinned host memory.
    Pinned(DevicePtr),
    /// A claimed block.
    Block(DevicePtr),
}

#[derive(Default)]
pub(crate) struct Faults {
    pub first: Vec<Fault>,
    pub count: u64,
}

impl Faults {
    pub fn report(&mut self, fault: Fault) {
        self.count += 1;
        if self.first.len() < MOST_KEPT {
            self.first.push(fault);
        }
    }

    /// Reports `fault`, and gives the error that the call fails with.
    pub fn refuse(&mut self, fault: Fault) -> DeviceError {
        let error = refusal(fault.to_string());
        self.report(fault);
        error
    }

    pub fn unknown(&mut self, handle: Handle) -> DeviceError {
        self.refuse(Fault::UnknownHandle(handle))
    }

    pub fn invalid(&mut self, why: impl Into<String>) -> DeviceError {
        self.refuse(Fault::InvalidArgument(why.into()))
    }
}

/// The error of a call that fails through no fault of its caller.
pub(crate) fn refusal(why: impl Into<String>) -> DeviceError {
    DeviceError::new(DeviceErrorKind::Other, why)
}
