use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use vramkit_core::{Allocator, DevicePtr, Pod, Stream};

use super::Shared;
use crate::Result;
use crate::elements::Elements;

/// The claim on one field of a [`PlannedSlab`](crate::PlannedSlab). Dropping it frees the bytes for
/// other fields, whose streams then follow the work on this one's.
///
/// One stream has it at a time: the one that claimed it, or was last [handed](Self::use_on) it.
pub struct PlannedField<T: Pod, A: Allocator> {
    slab: Arc<Shared<A>>,
    index: usize,
    ptr: DevicePtr,
    len: usize,
    stream: Stream<A>,
    elements: PhantomData<fn() -> T>,
}

impl<T: Pod, A: Allocator> PlannedField<T, A> {
    /// The field has just been claimed for `stream`, and holds `len` elements at `ptr`.
    pub(super) fn new(
        slab: Arc<Shared<A>>,
        index: usize,
        ptr: DevicePtr,
        len: usize,
        stream: Stream<A>,
    ) -> Self {
        Self { slab, index, ptr, len, stream, elements: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address to give to work on the stream that has the field. It is the same in each step.
    pub fn ptr(&self) -> DevicePtr {
        self.ptr
    }

    /// Hands the field to a stream of the slab's allocator, and gives the address for its work.
    ///
    /// That stream follows the work queued so far on the one that had the field. The buffer is not
    /// reused before its work, nor while a graph that it is capturing lives.
    pub fn use_on(&mut self, stream: &Stream<A>) -> Result<DevicePtr> {
        let earlier = Some(&self.stream).filter(|&earlier| earlier != stream).cloned();
        self.slab.hand_over(earlier.as_slice(), stream)?;
        self.stream.clone_from(stream);
        Ok(self.ptr)
    }

    /// Hands the field to `stream`, overwrites it with as many `values`, and waits for the copy.
    pub fn copy_from_slice(&mut self, stream: &Stream<A>, values: &[T]) -> Result<()> {
        self.upload(stream, values)
    }

    /// Hands the field to `stream`, and waits for a copy of its elements.
    pub fn to_vec(&mut self, stream: &Stream<A>) -> Result<Vec<T>> {
        self.download(stream)
    }
}

// SAFETY: the claim found room for as many elements, and keeps other fields off those bytes.
unsafe impl<T: Pod, A: Allocator> Elements<T, A> for PlannedField<T, A> {
    fn count(&self) -> usize {
        self.len
    }

    fn hand_to(&mut self, stream: &Stream<A>) -> Result<DevicePtr> {
        self.use_on(stream)
    }
}

impl<T: Pod, A: Allocator> Drop for PlannedField<T, A> {
    fn drop(&mut self) {
        if let Ok(mut tenancy) = self.slab.tenancy() {
            tenancy.set_last_user(self.index, &self.stream);
            tenancy.release(self.index);
        }
    }
}

impl<T: Pod, A: Allocator> fmt::Debug for PlannedField<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PlannedField({}: {} elements at {:?})", self.index, self.len, self.ptr)
    }
}
