//! Making another stream or the host wait for a stream, and the copies that the host waits for.

use crate::{
    Allocator, Block, Capture, Device, DevicePtr, DeviceResult, Error, Pod, Result, Stream,
};

impl<A: Allocator> Stream<A> {
    /// Makes later work on this stream follow the work queued so far on `other`.
    ///
    /// If only `other` is capturing, this stream is forked into that capture, and must be joined
    /// before it ends. If only this stream is, the host waits instead, as a graph cannot follow
    /// work outside it. A wait that would ruin a capture is an error, and leaves it valid.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        self.follow(other).map(drop)
    }

    /// Does for bare blocks what [`Buffer::use_on`](crate::Buffer::use_on) does: `user` follows the
    /// work queued so far on this stream, and is declared to use them.
    ///
    /// # Safety
    ///
    /// The blocks are live and exactly as this stream's allocator returned them.
    pub unsafe fn lend(&self, blocks: &[Block], user: &Self) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        let declare = |&block| unsafe { self.allocator().record_use(user.lane(), block) };
        blocks.iter().try_for_each(declare)?;
        if user != self && user.follow(self)? {
            // The user has only now joined a capture, whose graph must keep the blocks too.
            blocks.iter().try_for_each(declare)?;
        }
        Ok(())
    }

    /// Does [`wait_for`](Self::wait_for), and says whether that forked this stream into a capture.
    fn follow(&self, other: &Self) -> Result<bool> {
        let device = self.device_shared_with(other.allocator().device())?;
        // SAFETY: both streams are open on this device.
        let captures = unsafe { (device.capture(self.raw())?, device.capture(other.raw())?) };
        let (on_host, forks) = match captures {
            (Capture::None, Capture::None) => (false, false),
            (Capture::Active(own), Capture::Active(theirs)) if own == theirs => (false, false),
            (Capture::Active(_), Capture::None) => (true, false),
            (Capture::None, Capture::Active(_)) if !self.raw().is_legacy() => (false, true),
            _ => {
                return Err(Error::invalid("the streams cannot be ordered during a graph capture"));
            }
        };
        let event = device.create_event()?;
        // SAFETY: the event is new and destroyed once; both streams are open on this device.
        unsafe {
            let waited = device.record(event, other.raw()).and_then(|()| match on_host {
                true => device.synchronize_event(event),
                false => device.wait(self.raw(), event),
            });
            waited.and(device.destroy_event(event))?;
        }
        Ok(forks)
    }

    /// Waits for the work queued so far. Fails during a capture, which waiting would ruin.
    pub fn synchronize(&self) -> Result<()> {
        self.run_and_wait(|_| Ok(()))
    }

    /// Copies the memory at `from` into `values` after the work queued so far, and waits for that.
    ///
    /// # Safety
    ///
    /// The memory is mapped for as many elements, and this stream may read it.
    pub unsafe fn read<T: Pod>(&self, from: DevicePtr, values: &mut [T]) -> Result<()> {
        let (to, bytes) = (values.as_mut_ptr().cast(), size_of_val(values) as u64);
        self.run_and_wait(|device| match bytes {
            0 => Ok(()),
            // SAFETY: both ranges are `bytes` long, and `values` stays borrowed until the copy has
            // ended. Any bytes are a valid `Pod`.
            _ => unsafe { device.download(self.raw(), from, to, bytes) },
        })
    }

    /// Like [`read`](Self::read), into a new vector of `len` elements.
    ///
    /// # Safety
    ///
    /// As for `read`.
    pub unsafe fn read_vec<T: Pod>(&self, from: DevicePtr, len: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
            let bytes = len.saturating_mul(size_of::<T>());
            Error::invalid(format!("the host has no room for {bytes} bytes"))
        })?;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.read(from, &mut values) }?;
        Ok(values)
    }

    /// Copies `values` to the memory at `to` after the work queued so far, and waits for that.
    ///
    /// # Safety
    ///
    /// The memory is mapped for as many elements, and this stream may write it.
    pub unsafe fn write<T: Pod>(&self, values: &[T], to: DevicePtr) -> Result<()> {
        self.run_and_wait(|device| match size_of_val(values) as u64 {
            0 => Ok(()),
            // SAFETY: both ranges are `bytes` long, and stay borrowed until the copy has ended.
            bytes => unsafe { device.upload(self.raw(), values.as_ptr().cast(), to, bytes) },
        })
    }

    fn run_and_wait(&self, queue: impl FnOnce(&A::Device) -> DeviceResult<()>) -> Result<()> {
        if self.capture()? != Capture::None {
            return Err(Error::invalid("the host cannot wait for a stream during a graph capture"));
        }
        queue(self.allocator().device())?;
        Ok(self.outlast_work()?)
    }

    /// Whatever this returns, no work queued so far runs afterwards, or borrows host memory.
    pub(crate) fn outlast_work(&self) -> DeviceResult<()> {
        let device = self.allocator().device();
        // SAFETY: the stream is open.
        unsafe { device.synchronize_stream(self.raw()) }.or_else(|_| device.synchronize())
    }
}
