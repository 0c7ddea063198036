use std::fmt;
use std::marker::PhantomData;

use vramkit_core::{Alignment, Allocator, Buffer, Pod, Request, Stream};

use crate::claims::Claims;
use crate::lock::ProcessLock;
use crate::{Field, Layout, Result, SlabError};

/// A buffer whose fields wait to be claimed, by any thread and in any order.
///
/// Dropping it cancels the claims that have not come, and those already made stay valid. After the
/// last claim it keeps nothing. To find fields by id, [add](crate::Step::add) it to a step.
pub struct Slab<T: Pod, A: Allocator> {
    claims: ProcessLock<Option<Claims<A>>>,
    elements: PhantomData<fn() -> T>,
}

impl<T: Pod, A: Allocator> Slab<T, A> {
    /// Allocates a slab on `stream`. Its contents are unspecified.
    #[inline]
    pub fn new(stream: &Stream<A>, layout: &Layout<T>) -> Result<Self> {
        let buffer = stream.request(Request::new(layout.bytes()).aligned(layout.alignment()))?;
        Self::in_buffer(buffer, layout)
    }

    /// Makes a slab of the start of `buffer`, such as one that is zeroed or in one physical piece.
    ///
    /// Fails, and drops the buffer, if it is too small or not aligned for the layout.
    #[inline]
    pub fn in_buffer<U: Pod>(buffer: Buffer<U, A>, layout: &Layout<T>) -> Result<Self> {
        if buffer.bytes() < layout.bytes() {
            return Err(SlabError::BufferTooSmall {
                needed: layout.bytes(),
                bytes: buffer.bytes(),
            });
        }
        if !layout.alignment().divides(buffer.ptr().0) {
            return Err(SlabError::BufferMisaligned(layout.alignment()));
        }
        let claims = Claims::new(buffer.into_bytes(), layout.plan.clone());
        Ok(Self { claims: ProcessLock::new(Some(claims)), elements: PhantomData })
    }

    /// Takes the field with this index, which must have exactly `len` elements.
    ///
    /// A field can be claimed once, even after it is dropped. A failed claim changes nothing.
    #[inline]
    pub fn claim(&self, field: usize, len: usize) -> Result<Field<T, A>> {
        self.claim_aligned(field, len, Alignment::ANY)
    }

    /// Like [`claim`](Self::claim), but fails if the slab is aligned to less than `alignment`.
    #[inline]
    pub fn claim_aligned(
        &self,
        field: usize,
        len: usize,
        alignment: Alignment,
    ) -> Result<Field<T, A>> {
        let mut claims = self.claims.lock()?;
        let Some(open) = &mut *claims else { return Err(SlabError::Exhausted) };
        let share = open.claim::<T>(field, len, alignment)?;
        let share = share.or_else(|| claims.take().map(Claims::into_last));
        share.map(|share| Field::new(share, field)).ok_or(SlabError::Exhausted)
    }

    #[inline]
    pub(crate) fn into_claims(self) -> Result<Claims<A>> {
        self.claims.into_inner()?.ok_or(SlabError::Exhausted)
    }
}

impl<T: Pod, A: Allocator> fmt::Debug for Slab<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slab").finish_non_exhaustive()
    }
}
