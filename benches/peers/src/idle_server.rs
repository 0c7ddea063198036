//! A CubeCL device with no memory and no kernels. Its tuner asks for one even to time nothing.

use std::any::Any;
use std::sync::Arc;

use cubecl_common::bytes::Bytes;
use cubecl_common::device::{DeviceId, DeviceService, ServiceId};
use cubecl_common::profile::{ProfileDuration, TimingMethod};
use cubecl_environment::future::DynFut;
use cubecl_environment::stream::StreamId;
use cubecl_ir::{
    DeviceIdentity, DeviceProperties, HardwareProperties, MemoryDeviceProperties, TargetProperties,
};
use cubecl_server::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_server::dry_run::LaunchMode;
use cubecl_server::kernel::CubeKernel;
use cubecl_server::logging::ServerLogger;
use cubecl_server::memory_management::{
    ManagedMemoryHandle, MemoryAllocationMode, StreamMemoryReport,
};
use cubecl_server::server::{
    BufferBinding, CopyDescriptor, CubeCount, KernelArguments, ProfileError, ProfilingToken,
    Server, ServerCommunication, ServerError, ServerStorage, ServerUtilities,
};
use cubecl_server::storage::{ComputeStorage, ManagedResource};

use crate::address_storage::AddressStorage;

#[derive(Debug)]
pub struct IdleServer(Arc<ServerUtilities>);

impl DeviceService for IdleServer {
    fn init(device: DeviceId) -> Self {
        let hardware = HardwareProperties {
            load_width: 128,
            vector_register_count: None,
            plane_size_min: 1,
            plane_size_max: 1,
            max_bindings: 1,
            max_shared_memory_size: 0,
            max_cube_count: (1, 1, 1),
            max_units_per_cube: 1,
            max_cube_dim: (1, 1, 1),
            num_streaming_multiprocessors: None,
            num_tensor_cores: None,
            min_tensor_cores_dim: None,
            num_cpu_cores: None,
            last_level_cache_size: None,
            max_vector_size: 1,
            cube_mma_reserved_shared_memory: 0,
        };
        let name = || String::from("idle");
        let identity = DeviceIdentity { name: name(), fingerprint: name(), physical: None };
        let (memory, timing) = (MemoryDeviceProperties::new(1 << 20, 256), TimingMethod::System);
        let (utilities, _) = ServerUtilities::init(
            ServiceId::of::<Self>(device),
            "idle",
            DeviceProperties::new(Default::default(), memory, hardware, timing, identity),
            TargetProperties::default(),
            Arc::default(),
            ContiguousMemoryLayoutPolicy::new(256),
        );
        Self(Arc::new(utilities))
    }

    fn utilities(&self) -> Arc<dyn Any + Send + Sync> {
        self.0.clone()
    }
}

/// Methods that only work on the device would call.
macro_rules! unused {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {$(
        fn $name(&mut self, $(_: $argument),*) -> $result {
            unreachable!("the tuner gave the device work")
        }
    )*};
}

type Done<T = ()> = Result<T, ServerError>;
type Resource = <AddressStorage as ComputeStorage>::Resource;

impl ServerCommunication for IdleServer {}

impl Server for IdleServer {
    fn logger(&self) -> Arc<ServerLogger> {
        self.0.logger.clone()
    }

    fn utilities(&self) -> Arc<ServerUtilities> {
        self.0.clone()
    }

    unsafe fn launch(
        &mut self,
        _: Box<dyn CubeKernel>,
        _: CubeCount,
        _: KernelArguments,
        _: StreamId,
        _: LaunchMode,
    ) {
        unreachable!("the tuner launched a kernel")
    }

    unused! {
        fn initialize_memory(ManagedMemoryHandle, u64, StreamId) -> Done;
        fn read(Vec<CopyDescriptor>, StreamId) -> DynFut<Done<Vec<Bytes>>>;
        fn write(Vec<(CopyDescriptor, Bytes)>, StreamId) -> ();
        fn sync(Vec<BufferBinding>, StreamId) -> DynFut<Done>;
        fn check(Vec<BufferBinding>, StreamId) -> Done;
        fn flush(StreamId) -> Done;
        fn memory_report(StreamId) -> Option<StreamMemoryReport>;
        fn memory_cleanup(StreamId) -> Done;
        fn start_profile(StreamId) -> Done<ProfilingToken>;
        fn end_profile(StreamId, ProfilingToken) -> Result<ProfileDuration, ProfileError>;
        fn allocation_mode(MemoryAllocationMode, StreamId) -> ();
    }
}

impl ServerStorage for IdleServer {
    type Storage = AddressStorage;

    unused! {
        fn get_resource(BufferBinding, StreamId) -> Done<ManagedResource<Resource>>;
    }
}
