use std::sync::Arc;

use vramkit_core::{Alignment, DeviceInfo};

use crate::addresses::Addresses;
use crate::machine::{MOST_DEVICES, Machine};
use crate::{Lag, SimDevice};

/// The settings of a simulated machine. The defaults are those of an 80 GiB data-centre card.
///
/// ```
/// use vramkit_core::Device;
/// use vramkit_sim::{Lag, SimDevice};
///
/// let devices = SimDevice::builder().memory(8 << 30).lag(Lag::Launches(200)).build_several(2);
/// assert_eq!(devices[1].info().ordinal, 1);
/// assert_eq!(devices[1].info().total_bytes, 8 << 30);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SimBuilder {
    info: DeviceInfo,
    pinnable_memory: u64,
    largest_reservation: u64,
    address_space: u64,
    lag: Lag,
}

impl Default for SimBuilder {
    fn default() -> Self {
        Self {
            info: DeviceInfo {
                ordinal: 0,
                name: "Simulated GPU".into(),
                total_bytes: 80 << 30,
                granularity: Alignment::of_bytes::<{ 2 << 20 }>(),
                virtual_memory: true,
                host_memory: false,
            },
            pinnable_memory: 16 << 30,
            largest_reservation: 1 << 46,
            address_space: u64::MAX,
            lag: Lag::KeepsUp,
        }
    }
}

impl SimBuilder {
    /// The memory of each device. The default is 80 GiB.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.info.total_bytes = bytes;
        self
    }

    /// The host memory that all devices together can pin. The default is 16 GiB. What is pinned is
    /// really taken from the host.
    pub fn pinnable_memory(mut self, bytes: u64) -> Self {
        self.pinnable_memory = bytes;
        self
    }

    /// The unit of physical memory. The default is 2 MiB.
    pub fn granularity(mut self, granularity: Alignment) -> Self {
        self.info.granularity = granularity;
        self
    }

    /// Leaves only plain allocations: reservations and pages are unsupported.
    pub fn without_virtual_memory(mut self) -> Self {
        self.info.virtual_memory = false;
        self
    }

    /// Refuses any one reservation above this. The default is 64 TiB.
    pub fn largest_reservation(mut self, bytes: u64) -> Self {
        self.largest_reservation = bytes;
        self
    }

    /// Refuses reservations that together would pass this. Plain allocations do not count.
    pub fn address_space(mut self, bytes: u64) -> Self {
        self.address_space = bytes;
        self
    }

    /// When queued work ends. The default is at once.
    pub fn lag(mut self, lag: Lag) -> Self {
        self.lag = lag;
        self
    }

    /// The one device of a new machine.
    pub fn build(self) -> SimDevice {
        self.build_several(1).remove(0)
    }

    /// The devices of a new machine, by ordinal.
    ///
    /// They share an address space, a lag and a list of faults. Each can use another's mappings
    /// after `grant_access`, and its streams can wait for another's events.
    ///
    /// # Panics
    ///
    /// If `count` is above 64.
    pub fn build_several(self, count: u32) -> Vec<SimDevice> {
        assert!(count <= MOST_DEVICES, "a machine has at most {MOST_DEVICES} devices");
        let infos = (0..count).map(|ordinal| DeviceInfo { ordinal, ..self.info.clone() }).collect();
        let addresses =
            Addresses::new(self.info.granularity, self.largest_reservation, self.address_space);
        let machine = Arc::new(Machine::new(infos, self.pinnable_memory, addresses, self.lag));
        (0..count as usize).map(|index| SimDevice { machine: machine.clone(), index }).collect()
    }
}
