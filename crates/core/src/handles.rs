use std::fmt;

/// An address in device memory. The host cannot read or write through it, unless the device is
/// [`Pinned`](crate::Pinned).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct DevicePtr(pub u64);

impl DevicePtr {
    /// The address of every empty block.
    pub const NULL: Self = Self(0);

    /// The address at which work reaches pinned host memory.
    pub fn of_pinned(host: *const u8) -> Self {
        Self(host.expose_provenance() as u64)
    }

    /// The host's pointer to pinned memory. For any other memory it points at nothing.
    pub fn on_host(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

impl fmt::Debug for DevicePtr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A driver's handle of a stream, such as a `CUstream`.
///
/// A destroyed stream's handle may be given to the next stream at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawStream(pub usize);

impl RawStream {
    /// The legacy stream. It and all blocking streams follow each other's work.
    pub const LEGACY: Self = Self(1);
    /// The own stream of whichever thread makes a call. It is a blocking stream.
    pub const PER_THREAD: Self = Self(2);

    /// Whether this is the legacy stream, which both 0 and 1 name.
    #[inline]
    pub const fn is_legacy(self) -> bool {
        self.0 <= Self::LEGACY.0
    }
}

/// A driver's handle of an event, such as a `CUevent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawEvent(pub usize);

/// A driver's handle of a physical page. A page is mapped whole and cannot be split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawPage(pub u64);
