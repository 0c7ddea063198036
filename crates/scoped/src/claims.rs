//! What the fields of a slab share, and the right to claim them.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use vramkit_core::{Alignment, Allocator, Buffer, Pod};
use vramkit_sync::atomic::AtomicU64;
use vramkit_sync::atomic::Ordering::Relaxed;

use crate::layout::Plan;
use crate::shares::Shares;
use crate::{Result, SlabError};

/// A slab's buffer, which lives as long as a claim is expected or a view is held.
pub struct Backing<A: Allocator> {
    pub buffer: Buffer<u8, A>,
    pub plan: Arc<Plan>,
    /// A bit for each of the first 64 fields, and then for the rest. Only the one [`Claims`] writes
    /// them. They are atomic so that an error can say which field was never claimed.
    claimed: (AtomicU64, Box<[AtomicU64]>),
}

impl<A: Allocator> Backing<A> {
    pub fn is_claimed(&self, field: usize) -> bool {
        let (word, bit) = self.flag(field);
        word.load(Relaxed) & bit != 0
    }

    #[inline]
    fn flag(&self, field: usize) -> (&AtomicU64, u64) {
        let word = if field < 64 { &self.claimed.0 } else { &self.claimed.1[field / 64 - 1] };
        (word, 1 << (field % 64))
    }
}

/// The claims that a slab still expects, at least one. Dropping it cancels them.
pub struct Claims<A: Allocator>(Shares<Backing<A>>);

impl<A: Allocator> Claims<A> {
    /// The buffer is large enough for the plan, and aligned.
    #[inline]
    pub fn new(buffer: Buffer<u8, A>, plan: Arc<Plan>) -> Self {
        let (count, words) = (plan.expected_claims, plan.places.len().div_ceil(64));
        let rest = if words > 1 { (1..words).map(|_| 0.into()).collect() } else { Box::default() };
        Self(Shares::new(Backing { buffer, plan, claimed: (0.into(), rest) }, count))
    }

    #[inline]
    pub fn fields(&self) -> usize {
        self.0.plan.places.len()
    }

    /// Marks a field as claimed, and gives its share of the buffer. `None` means that this is the
    /// last claim, whose share is [`into_last`](Self::into_last).
    #[inline(always)]
    pub fn claim<T: Pod>(
        &mut self,
        field: usize,
        len: usize,
        alignment: Alignment,
    ) -> Result<Option<Shares<Backing<A>>>> {
        let plan = &*self.0.plan;
        let Some(place) = plan.places.get(field) else {
            return Err(SlabError::NoSuchField { field, fields: plan.places.len() });
        };
        if plan.element != TypeId::of::<T>() {
            return Err(SlabError::WrongType { holds: plan.element_name, asked: type_name::<T>() });
        }
        if place.len != len {
            return Err(SlabError::WrongLength { field, len: place.len, given: len });
        }
        if alignment > plan.alignment {
            return Err(SlabError::OverAligned { slab: plan.alignment, asked: alignment });
        }
        let (word, bit) = self.0.flag(field);
        let claimed = word.load(Relaxed);
        if claimed & bit != 0 {
            return Err(SlabError::AlreadyClaimed { field });
        }
        word.store(claimed | bit, Relaxed);
        Ok(self.0.split_off())
    }

    #[inline]
    pub fn into_last(self) -> Shares<Backing<A>> {
        self.0
    }
}
