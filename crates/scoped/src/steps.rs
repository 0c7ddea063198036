use std::fmt;

use smallvec::SmallVec;
use vramkit_core::{Alignment, Allocator, Pod};
use vramkit_sync::{ForkWatch, Map};

use crate::claims::{Backing, Claims};
use crate::lock::ProcessLock;
use crate::shares::Shares;
use crate::{Field, Result, Slab, SlabError};

/// The containers of a computation's runs, by step number, for any number of threads.
///
/// Dropping it ends every step. Once it has been used, the child of a `fork` finds no step running,
/// and gets an error from each add and claim.
///
/// ```
/// # use vramkit_core::{Direct, Stream};
/// use vramkit_scoped::{Layout, Slab, Steps};
///
/// # let stream = Stream::new(Direct::new(vramkit_sim::SimDevice::default()))?;
/// let (steps, layout) = (Steps::new(), Layout::<f32>::new([512, 9])?);
/// steps.step(1).add(599, Slab::new(&stream, &layout)?)?;
///
/// // A producer needs to know only the step, its field's id and its size.
/// let field = steps.step(1).claim::<f32>(601, 9)?;
/// assert_eq!(field.index(), 1);
///
/// // Field 600 was never claimed, and is waited for no longer.
/// steps.end(1);
/// # Ok::<(), vramkit_scoped::SlabError>(())
/// ```
pub struct Steps<A: Allocator> {
    running: Map<u64, Running<A>>,
    watch: ForkWatch,
}

/// The container of one step, which maps ids to slabs and fields. Clones share it.
///
/// A slab with the id `s` gives its field `i` the id `s + 1 + i`. Its ids are free again after its
/// last claim.
pub struct Step<A: Allocator>(Shares<ProcessLock<Container<A>>>);

/// Ends its step when it is dropped.
struct Running<A: Allocator>(Step<A>);

struct Container<A: Allocator> {
    /// In the order of their ids.
    slabs: SmallVec<[Entry<A>; 2]>,
    has_ended: bool,
}

struct Entry<A: Allocator> {
    id: u64,
    /// The id of its last field.
    last: u64,
    claims: Claims<A>,
}

impl<A: Allocator> Steps<A> {
    /// No steps yet.
    pub fn new() -> Self {
        Self { running: Map::default(), watch: ForkWatch::default() }
    }

    /// The container of this step, which is made on first use and kept until [`end`](Self::end).
    #[inline]
    pub fn step(&self, number: u64) -> Step<A> {
        let empty = || Container { slabs: SmallVec::new(), has_ended: false };
        let Some(running) = self.running() else {
            return Step(Shares::new(ProcessLock::refusing(empty()), 1));
        };
        // One reference is for the caller.
        let begin = || Running(Step(Shares::new(ProcessLock::new(empty()), 2)));
        running.get_or_insert_with(number, begin, |Running(Step(shares))| {
            Step(shares.split_off().unwrap_or_else(|| shares.clone()))
        })
    }

    /// The container of this step if it is running. A producer that may come after the end uses
    /// this, as [`step`](Self::step) would begin the step anew.
    pub fn get(&self, number: u64) -> Option<Step<A>> {
        self.running()?.with(&number, |Running(step)| step.clone())
    }

    /// Ends a step, and says whether it was running.
    ///
    /// The claims that have not come are cancelled, and fail from now on. Those made stay valid.
    #[inline]
    pub fn end(&self, number: u64) -> bool {
        self.running().and_then(|running| running.remove(&number)).is_some()
    }

    /// `None` in the child of a fork, where its locks may never open.
    #[inline]
    fn running(&self) -> Option<&Map<u64, Running<A>>> {
        (!self.watch.has_forked()).then_some(&self.running)
    }
}

impl<A: Allocator> Step<A> {
    /// Lets producers claim the fields of `slab` by id.
    ///
    /// Fails, and drops the slab, if its id or that of a field is in the container already.
    #[inline]
    pub fn add<T: Pod>(&self, id: u64, slab: Slab<T, A>) -> Result<()> {
        let claims = slab.into_claims()?;
        let Some(last) = id.checked_add(claims.fields() as u64) else {
            return Err(SlabError::IdOverflow { id });
        };
        // The lock is dropped before a refused slab, whose free may call the driver.
        let mut container = self.0.lock()?;
        let at = container.first_reaching(id)?;
        if let Some(next) = container.slabs.get(at).filter(|next| next.id <= last) {
            return Err(SlabError::IdTaken { id: id.max(next.id) });
        }
        container.slabs.insert(at, Entry { id, last, claims });
        Ok(())
    }

    /// Takes the field with this id, which must have exactly `len` elements of `T`.
    ///
    /// A field can be claimed once, even after it is dropped. A failed claim changes nothing.
    #[inline]
    pub fn claim<T: Pod>(&self, id: u64, len: usize) -> Result<Field<T, A>> {
        self.claim_aligned(id, len, Alignment::ANY)
    }

    /// Like [`claim`](Self::claim), but fails if the slab is aligned to less than `alignment`.
    #[inline]
    pub fn claim_aligned<T: Pod>(
        &self,
        id: u64,
        len: usize,
        alignment: Alignment,
    ) -> Result<Field<T, A>> {
        let (share, field) = self.take::<T>(id, len, alignment)?;
        Ok(Field::new(share, field))
    }

    /// Inlined, its many errors would make the caller build the field in memory and copy it, which
    /// takes longer than the claim.
    #[inline(never)]
    fn take<T: Pod>(
        &self,
        id: u64,
        len: usize,
        alignment: Alignment,
    ) -> Result<(Shares<Backing<A>>, usize)> {
        let mut container = self.0.lock()?;
        let at = container.first_reaching(id)?;
        let Some(slab) = container.slabs.get_mut(at).filter(|slab| slab.id < id) else {
            return Err(SlabError::UnknownId { id });
        };
        let field = (id - slab.id - 1) as usize;
        let share = match slab.claims.claim::<T>(field, len, alignment)? {
            Some(share) => share,
            None => container.slabs.remove(at).claims.into_last(),
        };
        Ok((share, field))
    }
}

impl<A: Allocator> Container<A> {
    /// The position of the first slab that has `id` or a higher one.
    #[inline]
    fn first_reaching(&self, id: u64) -> Result<usize> {
        if self.has_ended {
            return Err(SlabError::StepEnded);
        }
        Ok(self.slabs.partition_point(|slab| slab.last < id))
    }
}

impl<A: Allocator> Drop for Running<A> {
    #[inline]
    fn drop(&mut self) {
        let Self(Step(shares)) = self;
        // With no other handle, the container and its slabs go with this one.
        if !shares.is_alone() {
            let ended = Container { slabs: SmallVec::new(), has_ended: true };
            let cancelled = shares.lock().map(|mut open| std::mem::replace(&mut *open, ended));
            drop(cancelled);
        }
    }
}

impl<A: Allocator> Default for Steps<A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<A: Allocator> Clone for Step<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Allocator> fmt::Debug for Steps<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Steps({} running)", self.running().map_or(0, Map::len))
    }
}

impl<A: Allocator> fmt::Debug for Step<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").finish_non_exhaustive()
    }
}
