//! Storage for CubeCL that hands out names for memory and counts their bytes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cubecl_server::memory_management::relocation::{CopyQueue, StorageCopy};
use cubecl_server::server::{IoError, ServerError};
use cubecl_server::storage::{ComputeStorage, StorageHandle, StorageId, StorageUtilization};

/// As CubeCL's CUDA runtime has it, and as the pool does.
pub const ALIGNMENT: u64 = 512;

/// What the storages of all streams hold together.
#[derive(Default)]
pub struct Meter {
    held: AtomicU64,
    peak: AtomicU64,
}

impl Meter {
    pub fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }
}

pub struct AddressStorage {
    meter: Arc<Meter>,
    sizes: HashMap<StorageId, u64>,
    held: u64,
}

impl AddressStorage {
    pub fn new(meter: Arc<Meter>) -> Self {
        Self { meter, sizes: HashMap::new(), held: 0 }
    }
}

impl ComputeStorage for AddressStorage {
    type Resource = (StorageId, u64);

    fn alignment(&self) -> usize {
        ALIGNMENT as usize
    }

    fn get(&mut self, handle: &StorageHandle) -> Result<Self::Resource, IoError> {
        Ok((handle.id, handle.offset()))
    }

    fn alloc(&mut self, size: u64) -> Result<StorageHandle, IoError> {
        let id = StorageId::new();
        self.sizes.insert(id, size);
        self.held += size;
        self.meter.peak.fetch_max(self.meter.held.fetch_add(size, Relaxed) + size, Relaxed);
        Ok(StorageHandle::new(id, StorageUtilization { offset: 0, size }))
    }

    fn dealloc(&mut self, id: StorageId) {
        let size = self.sizes.remove(&id).expect("only what was allocated is given back");
        self.held -= size;
        self.meter.held.fetch_sub(size, Relaxed);
    }

    fn flush(&mut self) {}

    fn bytes_allocated(&self) -> u64 {
        self.held
    }
}

/// Moves blocks without copying, as there are no bytes.
pub struct NoCopies;

impl CopyQueue<AddressStorage> for NoCopies {
    fn wait_device(&mut self) -> Result<(), ServerError> {
        Ok(())
    }

    fn copy(&mut self, _: &mut AddressStorage, _: &StorageCopy) -> Result<(), IoError> {
        Ok(())
    }

    fn wait_copies(&mut self) -> Result<(), ServerError> {
        Ok(())
    }
}
