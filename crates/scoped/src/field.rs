use std::fmt;

use vramkit_core::{Allocator, DevicePtr, Pod, Stream};

use crate::Result;
use crate::claims::Backing;
use crate::elements::Elements;
use crate::shares::Shares;
use crate::view::View;

/// The claim on one field of a slab, which is released when this is dropped.
///
/// One stream has the field at a time: at first the slab's own, and then the one that it was last
/// [handed to](Self::use_on). It may move between threads, and outlive its slab and its step. It
/// cannot be cloned, so it cannot be released twice.
///
/// ```compile_fail,E0382
/// # use {vramkit_core::Allocator, vramkit_scoped::Field};
/// fn release_twice<A: Allocator>(field: Field<f32, A>) {
///     drop(field);
///     drop(field);
/// }
/// ```
pub struct Field<T: Pod, A: Allocator> {
    pub(crate) view: View<T, A>,
    index: usize,
}

impl<T: Pod, A: Allocator> Field<T, A> {
    /// The field has just been claimed as one of `T`.
    #[inline]
    pub(crate) fn new(backing: Shares<Backing<A>>, index: usize) -> Self {
        let place = backing.plan.places[index];
        // SAFETY: a slab's buffer holds all of its layout.
        Self { view: unsafe { View::new(backing, place) }, index }
    }

    /// Its place among the fields of the layout.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.view.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the elements, without padding.
    pub fn bytes(&self) -> u64 {
        self.view.bytes()
    }

    /// The address to give to work on the stream that has the field.
    #[inline]
    pub fn ptr(&self) -> DevicePtr {
        self.view.ptr
    }

    /// Hands the field to a stream of the slab's allocator, and gives the address for its work.
    ///
    /// That stream follows the work queued so far on the one that had the field, and on the slab's
    /// own. The buffer is not reused before its work, nor while a graph that it is capturing lives.
    pub fn use_on(&mut self, stream: &Stream<A>) -> Result<DevicePtr> {
        self.view.hand_to(stream)
    }

    /// Hands the field to `stream`, overwrites it with as many `values`, and waits for the copy.
    pub fn copy_from_slice(&mut self, stream: &Stream<A>, values: &[T]) -> Result<()> {
        self.view.upload(stream, values)
    }

    /// Hands the field to `stream`, and waits for a copy of its elements.
    pub fn to_vec(&mut self, stream: &Stream<A>) -> Result<Vec<T>> {
        self.view.download(stream)
    }
}

impl<T: Pod, A: Allocator> fmt::Debug for Field<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({}: {} elements at {:?})", self.index, self.len(), self.ptr())
    }
}
