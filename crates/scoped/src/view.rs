//! What fields and spans have in common: a part of the buffer, and the stream that has it.

use std::marker::PhantomData;

use vramkit_core::{Allocator, DevicePtr, Pod, Stream};

use crate::Result;
use crate::claims::Backing;
use crate::elements::Elements;
use crate::layout::Place;
use crate::shares::Shares;

pub struct View<T, A: Allocator> {
    pub backing: Shares<Backing<A>>,
    pub ptr: DevicePtr,
    pub len: usize,
    /// The stream that it was last handed to.
    pub user: Option<Stream<A>>,
    elements: PhantomData<fn() -> T>,
}

impl<T: Pod, A: Allocator> View<T, A> {
    /// # Safety
    ///
    /// `place` lies in the buffer.
    #[inline]
    pub unsafe fn new(backing: Shares<Backing<A>>, place: Place) -> Self {
        let ptr = DevicePtr(backing.buffer.ptr().0 + place.offset);
        Self { backing, ptr, len: place.len, user: None, elements: PhantomData }
    }

    pub fn bytes(&self) -> u64 {
        self.len as u64 * size_of::<T>() as u64
    }
}

// SAFETY: the view lies in the buffer, which it keeps, and the stream follows its last user.
unsafe impl<T: Pod, A: Allocator> Elements<T, A> for View<T, A> {
    fn count(&self) -> usize {
        self.len
    }

    fn hand_to(&mut self, stream: &Stream<A>) -> Result<DevicePtr> {
        if let Some(user) = self.user.as_ref().filter(|&user| user != stream) {
            stream.wait_for(user)?;
        }
        // This comes second, as that wait may have forked the stream into a capture.
        self.backing.buffer.use_on(stream)?;
        self.user = Some(stream.clone());
        Ok(self.ptr)
    }
}
