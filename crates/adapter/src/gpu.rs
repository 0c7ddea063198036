//! One GPU's pool, and the limit that it shares with memory held outside it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use vramkit_core::{Allocator, Device, Error, RawStream, Result};
use vramkit_pool::{Held, Pool, Tag};
use vramkit_sync::{Mutex, MutexGuard};
use vramkit_track::tape::Recorder;

use crate::opener::Opener;
use crate::{AdapterStream, Counter, TagId};

/// One GPU of an [`Adapter`](crate::Adapter). Only [`pool`](Self::pool) opens the device.
///
/// In the child of a `fork` its calls fail, and its figures read as zero.
pub struct Gpu<D: Device> {
    ordinal: u32,
    opener: Arc<Opener<D>>,
    pool: OnceLock<Pool<D>>,
    state: Mutex<State>,
    pub(crate) tags: Mutex<HashMap<TagId, Arc<Tag<D>>>>,
    pub(crate) lasting: Mutex<HashMap<RawStream, Arc<AdapterStream<D>>>>,
    pub(crate) recorder: Recorder,
}

#[derive(Default)]
struct State {
    user_limit: Option<u64>,
    framework_limit: Option<u64>,
    peers: Vec<u32>,
    outside: Counter,
    /// The peak of the pool and the outside together, up to the outside's last change.
    peak: u64,
    /// The pool's figures when the totals were reset.
    baseline: Held,
}

impl<D: Device> Gpu<D> {
    pub(crate) fn new(ordinal: u32, opener: Arc<Opener<D>>) -> Self {
        let (pool, state, tags, lasting, recorder) = Default::default();
        Self { ordinal, opener, pool, state, tags, lasting, recorder }
    }

    /// The pool, which the first call makes.
    pub fn pool(&self) -> Result<&Pool<D>> {
        if let Some(pool) = self.pool.get() {
            return Ok(pool);
        }
        let device = self.opener.open(self.ordinal)?;
        let state = self.state()?;
        if let Some(pool) = self.pool.get() {
            return Ok(pool);
        }
        let pool = Pool::new(device)?;
        state.press(&pool)?;
        state.peers.iter().try_for_each(|&peer| grant(&pool, peer))?;
        Ok(self.pool.get_or_init(|| pool))
    }

    /// The pool, if anything has needed it yet.
    pub fn opened(&self) -> Option<&Pool<D>> {
        self.pool.get()
    }

    /// The most that the pool and the outside may hold together: the lower of the two limits.
    pub fn limit(&self) -> Option<u64> {
        self.state().ok()?.limit()
    }

    /// Changes the limit. If live blocks keep the pool above a lower one, it stops growing, and
    /// goes down as far as it can at each [`Adapter::trim`](crate::Adapter::trim).
    pub fn set_limit(&self, limit: Option<u64>) -> Result<()> {
        let mut state = self.state()?;
        state.user_limit = limit;
        self.opened().map_or(Ok(()), |pool| state.press(pool))
    }

    /// Like [`set_limit`](Self::set_limit), for a second limit that a framework's own setting
    /// gives. Neither lifts the other.
    pub fn set_framework_limit(&self, limit: Option<u64>) -> Result<()> {
        let mut state = self.state()?;
        state.framework_limit = limit;
        self.opened().map_or(Ok(()), |pool| state.press(pool))
    }

    pub(crate) fn trim(&self) -> Result<()> {
        let Some(pool) = self.opened() else { return Ok(()) };
        pool.trim_and_wait()?;
        self.state()?.press(pool)
    }

    /// Notes that another allocator now holds this much of the GPU, which counts against the limit.
    pub fn set_outside(&self, bytes: u64) -> Result<()> {
        let mut state = self.state()?;
        let before = state.outside.current;
        if bytes == before {
            return Ok(());
        }
        state.peak = state.peak.max(self.pool_held().peak + before);
        state.outside.add(bytes.saturating_sub(before));
        state.outside.remove(before.saturating_sub(bytes));
        let Some(pool) = self.opened() else { return Ok(()) };
        pool.reset_peak_held();
        state.press(pool)
    }

    /// How much another allocator may hold in all, where there is a limit.
    pub fn room_outside(&self) -> Option<u64> {
        self.limit().map(|limit| limit.saturating_sub(self.pool_held().now))
    }

    /// About the largest request that would succeed now: the idle pages and the room to grow.
    pub fn largest_request(&self) -> Result<u64> {
        let pool = self.pool()?;
        let usage = pool.usage();
        let below_limit = usage.limit.map_or(u64::MAX, |limit| limit.saturating_sub(usage.held));
        let room = below_limit.min(pool.device().available_bytes()?);
        Ok(usage.idle + pool.device().info().granularity.round_down(room))
    }

    /// Lets the GPU with this ordinal read and write all present and future blocks.
    pub fn grant_peer(&self, peer: u32) -> Result<()> {
        let mut state = self.state()?;
        self.opened().map_or(Ok(()), |pool| grant(pool, peer))?;
        state.peers.push(peer);
        Ok(())
    }

    /// The GPUs that have been granted access.
    pub fn peers(&self) -> Vec<u32> {
        self.state().map(|state| state.peers.clone()).unwrap_or_default()
    }

    pub(crate) fn pool_held(&self) -> Held {
        self.opened().map(Pool::held).unwrap_or_default()
    }

    /// What the pool and the outside hold together.
    pub fn held(&self) -> Counter {
        let Ok(state) = self.state() else { return Counter::default() };
        let State { outside, peak, baseline, .. } = *state;
        drop(state);
        let held = self.pool_held();
        Counter {
            current: held.now + outside.current,
            peak: peak.max(held.peak + outside.current),
            added: held.taken - baseline.taken + outside.added,
            removed: held.given_back - baseline.given_back + outside.removed,
        }
    }

    pub(crate) fn reset_peak(&self) -> Result<()> {
        let mut state = self.state()?;
        state.peak = 0;
        self.opened().inspect(|pool| pool.reset_peak_held());
        Ok(())
    }

    pub(crate) fn reset_totals(&self) -> Result<()> {
        let mut state = self.state()?;
        state.outside.reset_totals();
        state.baseline = self.pool_held();
        Ok(())
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.opener.check_process().map(|()| self.state.lock())
    }
}

impl State {
    fn limit(&self) -> Option<u64> {
        self.user_limit.into_iter().chain(self.framework_limit).min()
    }

    /// Brings the pool's limit as near as it can get to what the outside leaves.
    fn press<D: Device>(&self, pool: &Pool<D>) -> Result<()> {
        let least = pool.device().info().granularity.get();
        let wanted =
            self.limit().map(|limit| limit.saturating_sub(self.outside.current).max(least));
        match pool.set_limit(wanted) {
            Err(Error::Invalid(_)) => pool.set_limit(wanted.max(Some(pool.held().now))),
            outcome => outcome,
        }
    }
}

/// Plain allocations are opened to a peer by a setting of its context, which is the framework's.
fn grant<D: Device>(pool: &Pool<D>, peer: u32) -> Result<()> {
    if pool.device().info().virtual_memory { pool.grant_peer(peer) } else { Ok(()) }
}
