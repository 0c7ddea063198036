use std::sync::Arc;

use anyhow::{Result, anyhow};
use cubecl_ir::MemoryDeviceProperties;
use cubecl_server::memory_management::relocation::RelocationReason;
use cubecl_server::memory_management::{
    ErrorGraph, ManagedMemoryHandle, MemoryConfiguration, MemoryManagement,
    MemoryManagementOptions, PageUpdate,
};
use cubecl_server::server::IoError;
use vramkit_benches::Interface;

use crate::address_storage::{ALIGNMENT, AddressStorage, Meter, NoCopies};

/// CubeCL's manager as its CUDA server drives it: one a stream, moving blocks when it asks to.
pub struct CubeCl {
    managers: Vec<MemoryManagement<AddressStorage>>,
    failures: ErrorGraph,
    meter: Arc<Meter>,
}

impl CubeCl {
    pub fn new(preset: &MemoryConfiguration, device_bytes: u64, streams: usize) -> Self {
        let largest_page = device_bytes / 4;
        let properties =
            MemoryDeviceProperties::new(largest_page, ALIGNMENT).with_max_memory(device_bytes);
        let meter = Arc::<Meter>::default();
        let manager = |_| {
            MemoryManagement::from_configuration(
                AddressStorage::new(meter.clone()),
                &properties,
                preset.clone(),
                Arc::default(),
                MemoryManagementOptions::new("trace"),
            )
        };
        Self {
            managers: (0..streams).map(manager).collect(),
            failures: ErrorGraph::default(),
            meter,
        }
    }
}

impl Interface for CubeCl {
    type Block = ManagedMemoryHandle;

    #[inline]
    fn allocate(&mut self, stream: usize, bytes: u64) -> Result<ManagedMemoryHandle> {
        let (manager, failures) = (&mut self.managers[stream], &mut self.failures);
        if let Some(reason) = manager.relocation_need().reason(|| self.meter.held()) {
            manager.relocate(&mut NoCopies, reason, failures);
        }
        let reserved = match manager.reserve(bytes, PageUpdate::Allow, failures) {
            Err(IoError::PageSizesExhausted { .. }) => {
                manager.relocate(&mut NoCopies, RelocationReason::ArenaFull, failures);
                manager.reserve(bytes, PageUpdate::Allow, failures)
            }
            reserved => reserved,
        };
        reserved.map_err(|error| anyhow!("{error}"))
    }

    #[inline]
    unsafe fn free(&mut self, _stream: usize, block: ManagedMemoryHandle) -> Result<()> {
        drop(block);
        Ok(())
    }

    fn peak_held(&self) -> Option<u64> {
        Some(self.meter.peak())
    }
}
