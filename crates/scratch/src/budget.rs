use std::sync::Arc;

use vramkit_core::{Allocator, Stream};

use crate::tally::{Fund, Tally};
use crate::{Scratch, Workspace};

/// How much temporary memory operations may take: each alone, all together, or both.
///
/// Any number of threads can use one budget, with any streams and allocators. Clones of a
/// [`shared`](Self::shared) budget draw on the same bytes.
///
/// ```
/// # use vramkit_core::{Direct, Stream};
/// # let stream = Stream::new(Direct::new(vramkit_sim::SimDevice::default()))?;
/// let budget = vramkit_scratch::Budget::shared(1000).with_limit(600);
/// let (mut first, second) = (budget.scratch(&stream), budget.scratch(&stream));
/// first.allocate(500)?;
/// assert_eq!((first.remaining(), second.remaining()), (100, 500));
/// drop(first);
/// assert_eq!(second.remaining(), 600);
/// # Ok::<(), vramkit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Budget {
    limit: u64,
    fund: Option<Arc<Fund>>,
    band: u64,
}

impl Budget {
    /// Lets each operation take up to `bytes` in all, whatever the others hold.
    pub const fn per_operation(bytes: u64) -> Self {
        Self { limit: bytes, fund: None, band: 0 }
    }

    /// Lets all operations and workspaces together hold up to `bytes` at a time.
    pub fn shared(bytes: u64) -> Self {
        Self { limit: bytes, fund: Some(Arc::new(Fund::new(bytes))), band: 0 }
    }

    /// The same budget, of which one operation may take up to `bytes`.
    pub fn with_limit(self, bytes: u64) -> Self {
        let most = self.fund.as_deref().map_or(u64::MAX, Fund::limit);
        Self { limit: bytes.min(most), ..self }
    }

    /// The same budget, with a guard band of `bytes` on each side of every scratch buffer, for
    /// [`Scratch::check`]. Bands cost no budget. Zero turns them off.
    pub fn with_guard_bands(self, bytes: u64) -> Self {
        Self { band: bytes, ..self }
    }

    /// The most that one operation can take.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The most that a new operation could take now.
    pub fn remaining(&self) -> u64 {
        self.tally().remaining()
    }

    /// What all operations hold now, or `None` if the budget is not shared and so keeps no count.
    pub fn in_use(&self) -> Option<u64> {
        self.fund.as_deref().map(Fund::taken)
    }

    /// Begins an operation whose work goes on `stream`.
    #[inline]
    pub fn scratch<'a, A: Allocator>(&'a self, stream: &'a Stream<A>) -> Scratch<'a, A> {
        Scratch::new(stream, self.tally(), self.band)
    }

    /// An empty workspace for `stream`, which counts as one operation. It has no guard bands.
    pub fn workspace<A: Allocator>(&self, stream: &Stream<A>) -> Workspace<A> {
        Workspace::new(stream.clone(), Tally::new(self.limit, self.fund.clone()))
    }

    #[inline]
    fn tally(&self) -> Tally<&Fund> {
        Tally::new(self.limit, self.fund.as_deref())
    }
}
