use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use vramkit_core::{Alignment, Pod};

use crate::{Result, SlabError};

const DEFAULT_ALIGNMENT: Alignment = Alignment::of_bytes::<64>();

/// Where the fields of a slab of `T` lie. Make it once, and use it for every step.
///
/// Fields keep their order. Each begins at a multiple of the alignment and is padded to one, the
/// last too. An empty field takes no space.
///
/// ```
/// let layout = vramkit_scoped::Layout::<f32>::new([512, 3 * 3, 2 * 256])?;
/// assert!(layout.fields().eq([0..2048, 2048..2084, 2112..4160]));
/// assert!(layout.padding().eq([2084..2112]));
/// assert_eq!(layout.bytes(), 4160);
/// # Ok::<(), vramkit_scoped::SlabError>(())
/// ```
#[derive(Clone)]
pub struct Layout<T> {
    pub(crate) plan: Arc<Plan>,
    elements: PhantomData<fn() -> T>,
}

/// A layout without its type, as containers hold slabs of any.
#[derive(Clone)]
pub struct Plan {
    pub places: Box<[Place]>,
    pub bytes: u64,
    pub alignment: Alignment,
    pub expected_claims: usize,
    pub element: TypeId,
    pub element_name: &'static str,
    pub element_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub offset: u64,
    pub len: usize,
}

impl<T: Pod> Layout<T> {
    /// Fields with these numbers of elements, aligned to 64 bytes.
    pub fn new(lens: impl IntoIterator<Item = usize>) -> Result<Self> {
        Self::aligned(lens, DEFAULT_ALIGNMENT)
    }

    /// Fields with these numbers of elements. The alignment must be a multiple of the size of `T`,
    /// or the slab would be no array of them.
    pub fn aligned(lens: impl IntoIterator<Item = usize>, alignment: Alignment) -> Result<Self> {
        Self::place(lens.into_iter().map(|len| (None, len)), alignment)
    }

    /// Fields that the caller has placed, each as its offset in bytes and its number of elements.
    ///
    /// Gaps count as padding. Fails if a field is not aligned, or begins before the last one ends.
    pub fn at_offsets(
        fields: impl IntoIterator<Item = (u64, usize)>,
        alignment: Alignment,
    ) -> Result<Self> {
        Self::place(fields.into_iter().map(|(offset, len)| (Some(offset), len)), alignment)
    }

    fn place(
        fields: impl Iterator<Item = (Option<u64>, usize)>,
        alignment: Alignment,
    ) -> Result<Self> {
        let element_bytes = size_of::<T>() as u64;
        if !alignment.get().is_multiple_of(element_bytes) {
            return Err(SlabError::ElementSize { element_bytes, alignment });
        }
        let (mut places, mut bytes) = (Vec::new(), 0);
        for (field, (offset, len)) in fields.enumerate() {
            let offset = offset.unwrap_or(bytes);
            if !alignment.divides(offset) {
                return Err(SlabError::Misplaced { field });
            }
            if offset < bytes {
                return Err(SlabError::Overlap { field });
            }
            bytes = (len as u64)
                .checked_mul(element_bytes)
                .and_then(|size| alignment.round_up(offset.checked_add(size)?))
                .ok_or(SlabError::Overflow { field })?;
            places.push(Place { offset, len });
        }
        if places.is_empty() {
            return Err(SlabError::NoFields);
        }
        let plan = Plan {
            expected_claims: places.len(),
            places: places.into(),
            bytes,
            alignment,
            element: TypeId::of::<T>(),
            element_name: type_name::<T>(),
            element_bytes,
        };
        Ok(Self { plan: Arc::new(plan), elements: PhantomData })
    }

    /// The same layout, for slabs that are complete after `claims` claims instead of one for each
    /// field. That is from 1 to the number of fields.
    pub fn expecting(mut self, claims: usize) -> Result<Self> {
        let fields = self.plan.places.len();
        if !(1..=fields).contains(&claims) {
            return Err(SlabError::ExpectedClaims { claims, fields });
        }
        Arc::make_mut(&mut self.plan).expected_claims = claims;
        Ok(self)
    }

    /// The size of a slab, padding included.
    pub fn bytes(&self) -> u64 {
        self.plan.bytes
    }

    /// The alignment of a slab and of each field.
    pub fn alignment(&self) -> Alignment {
        self.plan.alignment
    }

    /// The bytes of each field, from the start of the slab.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Range<u64>> {
        self.plan.fields()
    }

    /// The bytes that belong to no field, in order.
    pub fn padding(&self) -> impl Iterator<Item = Range<u64>> {
        self.plan.padding()
    }
}

impl Plan {
    fn fields(&self) -> impl ExactSizeIterator<Item = Range<u64>> {
        self.places.iter().map(|at| at.offset..at.offset + at.len as u64 * self.element_bytes)
    }

    pub fn padding(&self) -> impl Iterator<Item = Range<u64>> {
        let mut end = 0;
        self.fields()
            .filter(|field| !field.is_empty())
            .chain(std::iter::once(self.bytes..self.bytes))
            .map(move |next| std::mem::replace(&mut end, next.end)..next.start)
            .filter(|gap| !gap.is_empty())
    }
}

impl<T: Pod> fmt::Debug for Layout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.fields()).finish()
    }
}
