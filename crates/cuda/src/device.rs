//! Opening a GPU, once for all who ask.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED as VIRTUAL_MEMORY_SUPPORTED;
use vramkit_core::{Alignment, Device, DeviceErrorKind, DeviceInfo, DeviceResult};

use crate::PageFeatures;
use crate::context::Context;
use crate::driver::Driver;

mod operations;

/// What the driver rounds large plain allocations to. Only pages have a granularity to ask for.
const PLAIN_GRANULARITY: Alignment = Alignment::of_bytes::<{ 2 << 20 }>();

/// One NVIDIA GPU, through its primary context. All values with one ordinal are the same device.
///
/// Every call works from any thread, whatever context is current there, and leaves that context and
/// the thread's capture mode as they were. The legacy and per-thread handles always name this
/// device's streams.
#[derive(Clone)]
pub struct CudaDevice(Arc<Shared>);

struct Shared {
    context: Context,
    info: DeviceInfo,
    host_info: OnceLock<DeviceInfo>,
    /// Empty for as long as the device has been too full for their trial.
    page_features: OnceLock<PageFeatures>,
}

impl CudaDevice {
    /// The GPU with this ordinal, as `CUDA_VISIBLE_DEVICES` numbers them.
    ///
    /// While another value of that GPU lives, this is a clone of it. The first one retains the
    /// primary context, which takes a good part of a second if nothing else in the process has, and
    /// holds one granule of memory for a moment, to find the
    /// [`page_features`](Self::page_features).
    ///
    /// Fails as [`NoDriver`](DeviceErrorKind::NoDriver) where the driver is missing or too old, as
    /// [`NoDevice`](DeviceErrorKind::NoDevice) where there is no such GPU, and as
    /// [`Forked`](DeviceErrorKind::Forked) in the child of a process that has made a device.
    pub fn new(ordinal: u32) -> DeviceResult<Self> {
        static DEVICES: Mutex<BTreeMap<u32, Weak<Shared>>> = Mutex::new(BTreeMap::new());
        let devices = || DEVICES.lock().unwrap_or_else(PoisonError::into_inner);

        // This fails in the child of a fork, where the lock may never open.
        Driver::get()?;
        if let Some(known) = devices().get(&ordinal).and_then(Weak::upgrade) {
            return Ok(Self(known));
        }
        // Opening is slow, so GPUs are opened side by side. Of two threads on one, the first wins.
        let opened = Self::open(ordinal)?;
        let mut devices = devices();
        let entry = devices.entry(ordinal).or_default();
        let device = entry.upgrade().map_or_else(|| opened.clone(), Self);
        *entry = Arc::downgrade(&device.0);
        Ok(device)
    }

    fn open(ordinal: u32) -> DeviceResult<Self> {
        let context = Context::retain(ordinal)?;
        let virtual_memory = context.supports(VIRTUAL_MEMORY_SUPPORTED)?;
        let (page_features, granularity) = if virtual_memory {
            let features = match PageFeatures::find(&context) {
                Err(error) if error.kind() == DeviceErrorKind::OutOfMemory => None,
                found => Some(found?),
            };
            (features, features.unwrap_or_default().granularity(&context)?)
        } else {
            (Some(PageFeatures::default()), PLAIN_GRANULARITY)
        };
        let page_features = page_features.map_or_else(OnceLock::new, OnceLock::from);
        let (name, total_bytes) = (context.device_name()?, context.total_bytes()?);
        let info = DeviceInfo {
            ordinal,
            name,
            total_bytes,
            granularity,
            virtual_memory,
            host_memory: false,
        };
        Ok(Self(Arc::new(Shared { context, info, host_info: OnceLock::new(), page_features })))
    }

    /// What every page of this device is made with. There are none until it has had room for a page.
    pub fn page_features(&self) -> PageFeatures {
        self.settle_page_features().unwrap_or_default()
    }

    pub(crate) fn settle_page_features(&self) -> DeviceResult<PageFeatures> {
        if let Some(&known) = self.0.page_features.get() {
            return Ok(known);
        }
        let found = PageFeatures::find(self.context())?;
        Ok(*self.0.page_features.get_or_init(|| found))
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    #[inline]
    fn driver(&self) -> &'static Driver {
        self.0.context.driver
    }
}

impl fmt::Debug for CudaDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudaDevice").field(self.info()).finish()
    }
}
