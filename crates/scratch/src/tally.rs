//! Counting bytes against limits.

use std::ops::Deref;

use vramkit_core::{Error, OverBudget, Result};
use vramkit_sync::CachePadded;
use vramkit_sync::atomic::AtomicU64;
use vramkit_sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bytes that operations share.
#[derive(Debug)]
pub struct Fund {
    limit: u64,
    remaining: CachePadded<AtomicU64>,
}

impl Fund {
    pub fn new(limit: u64) -> Self {
        Self { limit, remaining: CachePadded::new(AtomicU64::new(limit)) }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn remaining(&self) -> u64 {
        self.remaining.load(Relaxed)
    }

    pub fn taken(&self) -> u64 {
        self.limit - self.remaining()
    }

    /// Fails with what remains. Subtracting first and undoing it would refuse others in between.
    #[inline]
    fn take(&self, bytes: u64) -> Result<u64, u64> {
        self.remaining.fetch_update(Acquire, Relaxed, |remaining| remaining.checked_sub(bytes))
    }

    /// Whoever takes these bytes next finds their block already freed.
    #[inline]
    fn give_back(&self, bytes: u64) {
        if bytes > 0 {
            self.remaining.fetch_add(bytes, Release);
        }
    }
}

/// What one holder has taken of its own limit and of a fund, which gets it back at the drop.
#[derive(Debug)]
pub struct Tally<F: Deref<Target = Fund>> {
    limit: u64,
    total: u64,
    fund: Option<F>,
}

impl<F: Deref<Target = Fund>> Tally<F> {
    #[inline]
    pub fn new(limit: u64, fund: Option<F>) -> Self {
        Self { limit, total: 0, fund }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn remaining(&self) -> u64 {
        (self.limit - self.total).min(self.fund.as_deref().map_or(u64::MAX, Fund::remaining))
    }

    /// Counts `bytes` more, if the limits allow it and `allocate` succeeds. An error speaks of a
    /// request that also covers `replaced` bytes, which are counted already.
    #[inline(always)]
    pub fn spend<T>(
        &mut self,
        bytes: u64,
        replaced: u64,
        allocate: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let own = self.limit - self.total;
        if bytes > own {
            return Err(refusal(bytes + replaced, own + replaced, self.limit, false));
        }
        if let Some(fund) = &self.fund
            && let Err(remaining) = fund.take(bytes)
        {
            return Err(refusal(bytes + replaced, remaining + replaced, fund.limit, true));
        }
        // Counted first, so that the drop returns the bytes if the allocator panics.
        self.total += bytes;
        allocate().inspect_err(|_| self.refund(bytes))
    }

    #[inline]
    pub fn refund(&mut self, bytes: u64) {
        self.total -= bytes;
        if let Some(fund) = &self.fund {
            fund.give_back(bytes);
        }
    }
}

impl<F: Deref<Target = Fund>> Drop for Tally<F> {
    #[inline]
    fn drop(&mut self) {
        self.refund(self.total);
    }
}

#[cold]
fn refusal(requested: u64, remaining: u64, limit: u64, shared: bool) -> Error {
    Box::new(OverBudget { requested, remaining, limit, shared }).into()
}
