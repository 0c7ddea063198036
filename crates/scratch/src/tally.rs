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
        if bytes > self.limit - self.total {
            return Err(self.refusal(bytes, replaced, self.fund.as_deref().map(Fund::remaining)));
        }
        if let Some(fund) = &self.fund
            && let Err(remaining) = fund.take(bytes)
        {
            return Err(self.refusal(bytes, replaced, Some(remaining)));
        }
        // Counted first, so that the drop returns the bytes if the allocator panics.
        self.total += bytes;
        allocate().inspect_err(|_| self.refund(bytes))
    }

    /// Speaks of the tighter of the two limits, so that a request for what remains can succeed.
    #[cold]
    fn refusal(&self, bytes: u64, replaced: u64, in_fund: Option<u64>) -> Error {
        let own = self.limit - self.total;
        let (remaining, limit, shared) = match self.fund.as_deref().zip(in_fund) {
            Some((fund, remaining)) if remaining < own => (remaining, fund.limit, true),
            _ => (own, self.limit, false),
        };
        let (requested, remaining) = (bytes + replaced, remaining + replaced);
        Box::new(OverBudget { requested, remaining, limit, shared }).into()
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
