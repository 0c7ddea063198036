//! Bringing a pool to one kind of miss again and again, and seeing that it was that kind.

use std::iter;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use vramkit::{Allocator, Block};
use vramkit_benches::{Interface, Tokens};

use crate::crowd::{Crowd, Interleaved, LARGE, Live, MIB};
use crate::hollow_device::{HollowDevice, PAGE};

/// How many misses a scene is set for.
pub const MISSES: usize = 64;

const ASKER: usize = 0;
const DONOR: usize = 1;

/// Far more than the crowd's holes can serve, even stitched.
const REQUEST: u64 = 4 * PAGE;
/// Too short for a request, while any two have enough whole pages for one.
const PIECE: u64 = 3 * PAGE;
/// As long as a small block gets, so that few hits lie between two misses.
const SMALL_REQUEST: u64 = MIB - 512;

type Pooled = Tokens<HollowDevice>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    SmallGrowth,
    Growth,
    /// Taking what another stream freed, whose work has finished.
    Takeover,
    NewView,
    CachedView,
}

/// What surrounds the misses.
#[derive(Clone)]
pub struct Setting {
    pub crowd: Crowd,
    /// Whether each other stream frees a large block, too short to help, before each miss.
    pub others_free: bool,
}

/// The timed requests that turned out to be of the kind wanted.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub misses: u32,
    pub time: Duration,
}

pub struct Scene {
    pool: Pooled,
    kind: Kind,
    /// Blocks whose free makes a miss of this kind possible.
    supply: Vec<Live<Pooled>>,
    /// For each miss, the blocks that other streams free before it.
    distractions: Vec<Vec<Live<Pooled>>>,
    donated: Vec<Block>,
    views: Vec<Block>,
    tally: Tally,
}

impl Scene {
    /// With `others_busy`, all streams but the asker and a takeover's donor have unfinished work.
    pub fn new(kind: Kind, setting: &Setting, others_busy: bool) -> Result<Self> {
        let crowd = &setting.crowd;
        let last_finished = match (others_busy, kind) {
            (false, _) => crowd.streams - 1,
            (true, Kind::Takeover) => DONOR,
            (true, _) => ASKER,
        };
        let mut pool = Tokens(crowd.open_streams(HollowDevice::new(last_finished + 1))?);

        // Nothing is freed until all is allocated, or later blocks would fill the holes.
        let blocks = crowd.allocate(&mut pool)?;
        let others = if setting.others_free { DONOR..crowd.streams } else { 0..0 };
        let mut distractions = Vec::new();
        for _ in 0..MISSES {
            let requests = others.clone().map(|stream| (stream, LARGE.start));
            distractions.push(Interleaved::new(&mut pool, requests)?.between);
        }
        let supply = match kind {
            Kind::SmallGrowth | Kind::Growth => iter::repeat_n((ASKER, 0), 0),
            Kind::Takeover => iter::repeat_n((DONOR, REQUEST), MISSES),
            Kind::NewView => iter::repeat_n((ASKER, PIECE), 2 * MISSES),
            Kind::CachedView => iter::repeat_n((ASKER, PIECE), 2),
        };
        let supply = Interleaved::new(&mut pool, supply)?.between;
        // SAFETY: the same pool allocates and frees.
        unsafe { blocks.make_holes(&mut pool) }?;
        let (donated, views, tally) = Default::default();
        Ok(Self { pool, kind, supply, distractions, donated, views, tally })
    }

    pub fn play(mut self) -> Result<Tally> {
        while let Some(distractions) = self.distractions.pop() {
            distractions.into_iter().try_for_each(|live| self.free(live))?;
            self.provoke_miss()?;
        }
        ensure!(!self.device().was_waited_for(), "a miss made the host wait");
        Ok(self.tally)
    }

    fn provoke_miss(&mut self) -> Result<()> {
        let supplies = if self.kind == Kind::Takeover { 1 } else { 2 };
        for live in self.supply.split_off(self.supply.len().saturating_sub(supplies)) {
            self.donated.extend((live.stream == DONOR).then_some(live.block));
            self.free(live)?;
        }
        if self.kind == Kind::SmallGrowth {
            // Every request adds a live block, so half a page a turn keeps the crowd near its size.
            let mut requests = 0..PAGE / 2 / SMALL_REQUEST;
            return requests.try_for_each(|_| self.time_request(SMALL_REQUEST).map(drop));
        }
        let (block, kind) = self.time_request(REQUEST)?;
        // What the pool grew by stays live, or the next request would be a hit.
        if self.kind == Kind::CachedView && kind != Some(Kind::Growth) {
            self.free(Live { stream: ASKER, bytes: REQUEST, block })?;
        }
        Ok(())
    }

    /// Allocates, and tells the kind of miss from the device's counts and the block's address.
    // Never inlined, so that a profiler can tell the misses from the setting up.
    #[inline(never)]
    fn time_request(&mut self, bytes: u64) -> Result<(Block, Option<Kind>)> {
        let (pages, mappings) = (self.device().pages_created(), self.device().mappings_made());
        let start = Instant::now();
        let block = self.pool.allocate(ASKER, bytes)?;
        let time = start.elapsed();

        let overlaps = |other: &Block| {
            block.ptr.0 < other.ptr.0 + other.bytes && other.ptr.0 < block.ptr.0 + block.bytes
        };
        let kind = if self.device().pages_created() > pages {
            Some(if bytes == SMALL_REQUEST { Kind::SmallGrowth } else { Kind::Growth })
        } else if self.device().mappings_made() > mappings {
            self.views.push(block);
            Some(Kind::NewView)
        } else if self.views.iter().any(overlaps) {
            Some(Kind::CachedView)
        } else {
            self.donated.iter().any(overlaps).then_some(Kind::Takeover)
        };
        if kind == Some(self.kind) {
            self.tally.misses += 1;
            self.tally.time += time;
        }
        Ok((block, kind))
    }

    fn free(&mut self, live: Live<Pooled>) -> Result<()> {
        // SAFETY: a scene's blocks are of its one pool, are moved here once, and have no work.
        unsafe { self.pool.free(live.stream, live.block) }
    }

    fn device(&self) -> &HollowDevice {
        self.pool.0[ASKER].allocator().device()
    }
}
