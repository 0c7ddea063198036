use std::fmt;

use vramkit_core::{Allocator, Device, DevicePtr, Error, Pod, Stream};

use crate::elements::Elements;
use crate::layout::Place;
use crate::view::View;
use crate::{Field, Result, SlabError};

/// A whole slab, padding included, as one array. Nothing is copied.
///
/// It takes the fields from their producers, so none can be written behind its back, and their
/// element type is the span's:
///
/// ```compile_fail,E0308
/// # use {vramkit_core::Allocator, vramkit_scoped::{Field, Span}};
/// fn mix<A: Allocator>(floats: Field<f32, A>, integers: Field<u32, A>) {
///     Span::concat([floats, integers]);
/// }
/// ```
pub struct Span<T: Pod, A: Allocator> {
    view: View<T, A>,
    fields: Vec<Field<T, A>>,
    shape: Vec<usize>,
}

/// Fields that make no span, and why.
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct ConcatError<T: Pod, A: Allocator> {
    /// What is wrong with them.
    pub error: SlabError,
    /// The fields, as they were given.
    pub fields: Vec<Field<T, A>>,
}

impl<T: Pod, A: Allocator> Span<T, A> {
    /// Joins all the claims that one slab expected, given in any order.
    ///
    /// Fails if one is of another slab, or names the first that is missing.
    pub fn concat(
        fields: impl IntoIterator<Item = Field<T, A>>,
    ) -> Result<Self, ConcatError<T, A>> {
        let mut fields = Vec::from_iter(fields);
        if let Err(error) = check_complete(&fields) {
            return Err(ConcatError { error, fields });
        }
        fields.sort_unstable_by_key(Field::index);
        let backing = fields[0].view.backing.clone();
        let len = (backing.plan.bytes / backing.plan.element_bytes) as usize;
        // SAFETY: a slab's buffer holds all of its layout.
        let view = unsafe { View::new(backing, Place { offset: 0, len }) };
        Ok(Self { view, fields, shape: vec![len] })
    }

    /// Gives the fields back, in the layout's order. The stream that has the span has each of them.
    pub fn split(mut self) -> Vec<Field<T, A>> {
        if self.view.user.is_some() {
            self.fields.iter_mut().for_each(|field| field.view.user.clone_from(&self.view.user));
        }
        self.fields
    }

    /// The number of elements, those of the padding included.
    pub fn len(&self) -> usize {
        self.view.len
    }

    /// Whether every field is empty.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the slab.
    pub fn bytes(&self) -> u64 {
        self.view.bytes()
    }

    /// The dimensions. There is one until a [`reshape`](Self::reshape).
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Gives the span other dimensions, whose product must be its number of elements.
    pub fn reshape(&mut self, shape: &[usize]) -> Result<()> {
        let product = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size));
        if product != Some(self.len()) {
            return Err(SlabError::WrongShape { len: self.len(), shape: shape.into() });
        }
        shape.clone_into(&mut self.shape);
        Ok(())
    }

    /// Hands the span to a stream of the slab's allocator, and gives the address for its work.
    ///
    /// As with [`Field::use_on`], that stream follows those that had the span or any field.
    pub fn use_on(&mut self, stream: &Stream<A>) -> Result<DevicePtr> {
        self.gather(stream)?.hand_to(stream)
    }

    /// Hands the span to `stream`, and queues a fill with zeros for each range of padding.
    pub fn zero_padding(&mut self, stream: &Stream<A>) -> Result<()> {
        let (base, device) = (self.use_on(stream)?, stream.allocator().device());
        for gap in self.view.backing.plan.padding() {
            let at = DevicePtr(base.0 + gap.start);
            // SAFETY: the gap lies in the buffer, and the stream has just been handed all of it.
            unsafe { device.fill(stream.raw(), at, gap.end - gap.start, 0) }
                .map_err(Error::from)?;
        }
        Ok(())
    }

    /// Hands the span to `stream`, overwrites it with as many `values`, and waits for the copy.
    pub fn copy_from_slice(&mut self, stream: &Stream<A>, values: &[T]) -> Result<()> {
        self.gather(stream)?.upload(stream, values)
    }

    /// Hands the span to `stream`, and waits for a copy of its elements.
    pub fn to_vec(&mut self, stream: &Stream<A>) -> Result<Vec<T>> {
        self.gather(stream)?.download(stream)
    }

    /// Makes the span's first stream follow each of the producers' streams, once.
    fn gather(&mut self, stream: &Stream<A>) -> Result<&mut View<T, A>> {
        if self.view.user.is_none() {
            let mut followed = vec![stream];
            for producer in self.fields.iter().filter_map(|field| field.view.user.as_ref()) {
                if !followed.contains(&producer) {
                    stream.wait_for(producer)?;
                    followed.push(producer);
                }
            }
        }
        Ok(&mut self.view)
    }
}

fn check_complete<T: Pod, A: Allocator>(fields: &[Field<T, A>]) -> Result<()> {
    let backing = &fields.first().ok_or(SlabError::NoFields)?.view.backing;
    if let Some(position) = fields.iter().position(|field| !field.view.backing.is_same(backing)) {
        return Err(SlabError::ForeignField { position });
    }
    // A field is claimed only once, so none is here twice.
    if fields.len() == backing.plan.expected_claims {
        return Ok(());
    }
    let mut is_here = vec![false; backing.plan.places.len()];
    fields.iter().for_each(|field| is_here[field.index()] = true);
    let missing = || (0..is_here.len()).filter(|&field| !is_here[field]);
    // Where fewer claims are expected than there are fields, an unclaimed one may be no fault.
    match missing().find(|&field| backing.is_claimed(field)) {
        Some(field) => Err(SlabError::Withheld { field }),
        None => missing().next().map_or(Ok(()), |field| Err(SlabError::NeverClaimed { field })),
    }
}

impl<T: Pod, A: Allocator> From<ConcatError<T, A>> for SlabError {
    fn from(refusal: ConcatError<T, A>) -> Self {
        refusal.error
    }
}

impl<T: Pod, A: Allocator> fmt::Debug for ConcatError<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConcatError").field(&self.error).field(&self.fields).finish()
    }
}

impl<T: Pod, A: Allocator> fmt::Debug for Span<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Span({:?} at {:?})", self.shape, self.view.ptr)
    }
}
