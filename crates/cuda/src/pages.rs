//! How a device's physical pages are made.

use std::ffi::c_int;

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED as RDMA_SUPPORTED,
    CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED as EXPORT_SUPPORTED,
};
use cudarc::driver::sys::{
    CUmemAllocationGranularity_flags, CUmemAllocationHandleType, CUmemAllocationProp,
    CUmemAllocationProp_st__bindgen_ty_1 as AllocationFlags, CUmemAllocationType, CUmemLocation,
    CUmemLocationType,
};
use vramkit_core::{Alignment, DeviceError, DeviceErrorKind, DeviceResult, RawPage};

use crate::context::Context;
use crate::driver::call;

#[cfg(unix)]
mod sharing;

/// What can be done with a device's pages beyond mapping them. A page gets this at its creation or
/// never, so every page gets all that the device allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageFeatures {
    /// They can be exported to another process as POSIX file descriptors.
    pub exportable: bool,
    /// Network cards can reach them by GPUDirect RDMA.
    pub rdma_capable: bool,
}

impl PageFeatures {
    /// The most that works. Some set-ups, WSL2 among them, report features that they then refuse,
    /// so one granule is created as a trial and released at once. A full device allows no trial,
    /// which fails as [`OutOfMemory`](DeviceErrorKind::OutOfMemory).
    pub(crate) fn find(context: &Context) -> DeviceResult<Self> {
        let (exportable, rdma_capable) =
            (context.supports(EXPORT_SUPPORTED)?, context.supports(RDMA_SUPPORTED)?);
        let choices = [
            (exportable && rdma_capable, Self { exportable: true, rdma_capable: true }),
            (exportable, Self { exportable: true, rdma_capable: false }),
            (rdma_capable, Self { exportable: false, rdma_capable: true }),
            (exportable || rdma_capable, Self::default()),
        ];
        for (_, features) in choices.into_iter().filter(|&(reported, _)| reported) {
            let granularity = features.granularity(context);
            match granularity.and_then(|unit| features.create(context, unit.get())) {
                Ok(page) => {
                    // SAFETY: the page was made just now.
                    unsafe { call!(context.driver, cuMemRelease(page.0)) }?;
                    return Ok(features);
                }
                Err(error)
                    if error.kind() == DeviceErrorKind::OutOfMemory
                        && features == Self::default() =>
                {
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        Ok(Self::default())
    }

    pub(crate) fn granularity(self, context: &Context) -> DeviceResult<Alignment> {
        let (mut bytes, properties) = (0, self.properties(context));
        let least = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: both pointers are valid.
        unsafe {
            call!(context.driver, cuMemGetAllocationGranularity(&mut bytes, &properties, least))
        }?;
        Alignment::new(bytes as u64).map_err(|error| {
            let message = format!("the device's granularity is unusable: {error}");
            DeviceError::new(DeviceErrorKind::Unsupported, message)
        })
    }

    pub(crate) fn create(self, context: &Context, bytes: u64) -> DeviceResult<RawPage> {
        let (mut page, properties) = (0, self.properties(context));
        // SAFETY: both pointers are valid.
        unsafe { call!(context.driver, cuMemCreate(&mut page, bytes as usize, &properties, 0)) }?;
        Ok(RawPage(page))
    }

    fn properties(self, context: &Context) -> CUmemAllocationProp {
        CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: match self.exportable {
                true => CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                false => CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            },
            location: location_of(context.device),
            win32HandleMetaData: std::ptr::null_mut(),
            allocFlags: AllocationFlags {
                compressionType: 0,
                gpuDirectRDMACapable: self.rdma_capable.into(),
                usage: 0,
                reserved: [0; 4],
            },
        }
    }
}

pub(crate) fn location_of(device: c_int) -> CUmemLocation {
    /// `CUmemLocation` as it is laid out. Its second field moved into a union in CUDA 13.2.
    #[repr(C)]
    struct Location(CUmemLocationType, c_int);

    let location = Location(CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, device);
    // SAFETY: both are a location's type followed by 32 bits that may hold any id.
    unsafe { std::mem::transmute::<Location, CUmemLocation>(location) }
}
