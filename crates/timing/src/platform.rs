use std::fmt;

/// What results were measured on. Those of one platform never answer for another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Platform {
    /// The device's model, such as `NVIDIA H100 80GB HBM3`.
    pub device: String,
    /// The library that has the candidates, with its version, such as `cuDNN 9.14.0`.
    pub library: String,
}

impl Platform {
    /// The platform of this device model and library version.
    pub fn new(device: impl Into<String>, library: impl Into<String>) -> Self {
        Self { device: device.into(), library: library.into() }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.device, self.library)
    }
}

/// Why a problem has no results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Miss {
    /// No platform has any.
    #[error("the problem has never been tuned")]
    Unknown,
    /// This device has results, but from these other libraries or versions.
    #[error("the problem was tuned on this device only with {}", .0.join(", "))]
    OtherLibrary(Vec<String>),
    /// Only these other devices have results.
    #[error("the problem was tuned only on {}", .0.join(", "))]
    OtherDevice(Vec<String>),
}

impl Miss {
    /// The reason for a miss on `wanted`, given the platforms that know the problem, in order.
    pub(crate) fn among<'a>(wanted: &Platform, known: impl Iterator<Item = &'a Platform>) -> Self {
        let (near, far): (Vec<_>, Vec<_>) = known.partition(|known| known.device == wanted.device);
        if !near.is_empty() {
            return Self::OtherLibrary(near.iter().map(|near| near.library.clone()).collect());
        }
        let mut devices = Vec::from_iter(far.iter().map(|far| far.device.clone()));
        devices.dedup();
        if devices.is_empty() { Self::Unknown } else { Self::OtherDevice(devices) }
    }
}
