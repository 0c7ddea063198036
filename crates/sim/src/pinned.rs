//! Pinned host memory: pages of real memory that every device has mapped at the host's address.

use std::ptr::NonNull;

use vramkit_core::{DeviceError, DeviceErrorKind, DeviceInfo, DevicePtr, DeviceResult, PinHost};

use crate::addresses::Span;
use crate::backing::{Backing, HostMemory};
use crate::clock::Clock;
use crate::fault::refusal;
use crate::machine::State;
use crate::{Call, Fault, Handle, SimDevice};

// SAFETY: each allocation is real memory of its own, and work finds it by its address.
unsafe impl PinHost for SimDevice {
    fn host_info(&self) -> &DeviceInfo {
        &self.machine.host_infos[self.index]
    }

    fn pinnable_bytes(&self) -> DeviceResult<u64> {
        let total = self.host_info().total_bytes;
        self.call(Call::PinnableBytes, |state, _| Ok(total - state.pinned_bytes()))
    }

    fn allocate_pinned(&self, bytes: u64) -> DeviceResult<NonNull<u8>> {
        let total = self.host_info().total_bytes;
        self.call(Call::AllocatePinned, |state, device| state.allocate_pinned(device, bytes, total))
    }

    unsafe fn free_pinned(&self, at: NonNull<u8>) -> DeviceResult<()> {
        let at = DevicePtr::of_pinned(at.as_ptr());
        self.call(Call::FreePinned, |state, device| state.free_pinned(device, at))
    }
}

impl State {
    fn pinned_bytes(&self) -> u64 {
        self.devices.iter().map(|device| device.counters.pinned_bytes).sum()
    }

    fn allocate_pinned(
        &mut self,
        device: usize,
        bytes: u64,
        total: u64,
    ) -> DeviceResult<NonNull<u8>> {
        if bytes == 0 {
            return Err(refusal("cannot pin zero bytes"));
        }
        let left = total - self.pinned_bytes();
        let Some(memory) = (bytes <= left).then(|| HostMemory::new(bytes)).flatten() else {
            let message = format!("cannot pin {bytes} bytes: the host has {left} left");
            return Err(DeviceError::new(DeviceErrorKind::OutOfMemory, message));
        };
        let at = memory.at;
        let page = self.add_page(device, bytes, false, Backing::Host(memory));
        self.add_mapping(Span { at: DevicePtr::of_pinned(at.as_ptr()), bytes }, page, u64::MAX);
        self.objects(device).pinned_allocations += 1;
        Ok(at)
    }

    fn free_pinned(&mut self, device: usize, at: DevicePtr) -> DeviceResult<()> {
        let Some(owner) = self.memory.pinned_by(at) else {
            return Err(self.faults.unknown(Handle::Pinned(at)));
        };
        self.wait_for_device(device);
        self.remove_mapping(at.0);
        self.objects(owner).pinned_allocations -= 1;
        Ok(())
    }

    /// A range of the host as work knows it, if all of it is pinned.
    pub fn pinned_span(&self, device: usize, at: *const u8, bytes: u64) -> Option<Span> {
        let span = Span { at: DevicePtr::of_pinned(at), bytes };
        (span.is_on_host() && self.memory.resolve(span, device).is_some()).then_some(span)
    }

    pub fn touch_on_host(&mut self, device: usize, span: Span) {
        let Some(pieces) = self.memory.resolve(span, device).filter(|_| span.is_on_host()) else {
            return self.faults.report(Fault::NotMapped { at: span.at, bytes: span.bytes });
        };
        let is_idle = pieces.iter().all(|piece| {
            let mut tenants = self.memory.page(piece).tenants.overlapping(piece.in_page.clone());
            tenants.all(|(_, tenant)| tenant.uses.precede(&Clock::default(), &self.timeline))
        });
        if !is_idle {
            self.faults.report(Fault::HostTooEarly { at: span.at });
        }
    }
}
