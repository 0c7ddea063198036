//! Pages as POSIX file descriptors.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::without_provenance_mut;

use cudarc::driver::sys::CUmemAllocationHandleType;
use vramkit_core::{DeviceError, DeviceErrorKind, DeviceResult, RawPage, SharePages};

use crate::CudaDevice;
use crate::driver::call;

const DESCRIPTOR: CUmemAllocationHandleType =
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

impl SharePages for CudaDevice {
    fn check_exportable(&self) -> DeviceResult<()> {
        if self.settle_page_features()?.exportable {
            return Ok(());
        }
        let message =
            "this GPU's memory cannot be shared: its driver exports no pages as file descriptors";
        Err(DeviceError::new(DeviceErrorKind::Unsupported, message))
    }

    unsafe fn export_page(&self, page: RawPage) -> DeviceResult<OwnedFd> {
        self.check_exportable()?;
        let (context, mut descriptor): (_, c_int) = (self.context(), -1);
        let out = (&raw mut descriptor).cast();
        // SAFETY: the page is alive, and for this type of handle the driver writes one `int`.
        context.relaxed(|| unsafe {
            call!(context.driver, cuMemExportToShareableHandle(out, page.0, DESCRIPTOR, 0))
        })?;
        // SAFETY: the descriptor is open, and the driver has made it the caller's.
        unsafe {
            // The driver does not promise this flag. It cannot fail on an open descriptor.
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            Ok(OwnedFd::from_raw_fd(descriptor))
        }
    }

    fn import_page(&self, descriptor: BorrowedFd<'_>) -> DeviceResult<RawPage> {
        let (context, mut page) = (self.context(), 0);
        let handle = without_provenance_mut(descriptor.as_raw_fd() as usize);
        // SAFETY: the pointer is valid, and this type of handle is a number in a pointer's place.
        context.relaxed(|| unsafe {
            call!(context.driver, cuMemImportFromShareableHandle(&mut page, handle, DESCRIPTOR))
        })?;
        Ok(RawPage(page))
    }
}
