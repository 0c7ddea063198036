use std::fmt;

use crate::{DevicePtr, OutOfMemory};

/// The result of an allocator's call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The result of a device's call.
pub type DeviceResult<T> = Result<T, DeviceError>;

/// Why an allocator's call failed. A failed call leaves every live block as it was.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request does not fit.
    #[error(transparent)]
    OutOfMemory(#[from] Box<OutOfMemory>),
    /// The request is more than a budget allows, however much memory is free.
    #[error(transparent)]
    OverBudget(#[from] Box<OverBudget>),
    /// The driver failed, or there is none.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The address is not the start of a live block of this allocator.
    #[error(
        "{0:?} is not a live block of this allocator: it was freed already, or never came from it"
    )]
    UnknownBlock(DevicePtr),
    /// A [`RegionVisitor`](crate::RegionVisitor) refused a region.
    #[error("a region visitor refused the {0}")]
    Refused(Box<String>),
    /// An argument makes no sense; the text says which and why.
    #[error("{0}")]
    Invalid(Box<String>),
}

// Two words travel in registers. A wider error makes each hit copy its result through memory.
const _: () = assert!(size_of::<Error>() <= 16);

impl Error {
    /// An [`Error::Invalid`] with this text.
    #[cold]
    pub fn invalid(why: impl Into<String>) -> Self {
        Self::Invalid(Box::new(why.into()))
    }

    /// Whether the driver can never be called again: it has shut down, or the process has forked.
    pub fn is_final(&self) -> bool {
        use DeviceErrorKind::{Forked, ShutDown};
        matches!(self, Self::Device(error) if matches!(error.kind(), ShutDown | Forked))
    }
}

/// A request that a budget refused before it reached the allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub struct OverBudget {
    /// The size that was asked for.
    pub requested: u64,
    /// The most that the budget would have granted.
    pub remaining: u64,
    /// The whole budget.
    pub limit: u64,
    /// Whether the budget is one that operations share, and what the others hold is why so little
    /// remains.
    pub shared: bool,
}

impl fmt::Display for OverBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requested, remaining, limit, shared } = self;
        let whose = if *shared { "the shared" } else { "the operation's" };
        write!(
            f,
            "cannot take {requested} bytes: {remaining} remain of {whose} budget of {limit}; \
             ask for less, or raise the budget"
        )
    }
}

/// The kinds of [`DeviceError`] that callers act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceErrorKind {
    /// No usable driver is installed.
    NoDriver,
    /// There is no device with that ordinal.
    NoDevice,
    /// The device has too little memory left.
    OutOfMemory,
    /// The process has too little address space left.
    OutOfAddresses,
    /// The device cannot do this.
    Unsupported,
    /// The driver has shut down, as it does when the process exits.
    ShutDown,
    /// This process is the child of a `fork`.
    Forked,
    /// Any other failure.
    Other,
}

/// A failure of the driver. It is one pointer wide, so that success stays cheap to return.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub struct DeviceError(Box<(DeviceErrorKind, String)>);

impl DeviceError {
    /// An error whose `message` names the call and the cause.
    #[cold]
    pub fn new(kind: DeviceErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// The error of [`Device::check_process`](crate::Device::check_process).
    #[cold]
    pub fn forked() -> Self {
        Self::new(
            DeviceErrorKind::Forked,
            "the GPU cannot be used in the child of a fork; spawn the process, or fork before the GPU is first used",
        )
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> DeviceErrorKind {
        self.0.0
    }
}
