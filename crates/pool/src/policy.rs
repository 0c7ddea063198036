//! The sizes and thresholds that trade memory against time. `docs/architecture.md` explains them.

use vramkit_core::{Alignment, DeviceInfo, Error, Result};

const MIB: u64 = 1 << 20;

/// Every block's alignment, and the unit of its size. Textures need this much.
pub const ALIGNMENT: Alignment = Alignment::of_bytes::<512>();

/// Shorter blocks have pages of their own, so that they never split or pin a long range.
pub const LARGE_FROM: u64 = MIB;

/// A small heap offers a free range to others from this length on.
pub const SMALL_SPARE_FROM: u64 = 4 * MIB;

/// Larger requests are cut to this, which still fits nowhere, so that no sum can overflow.
pub const LARGEST_REQUEST: u64 = 1 << 56;

/// How many streams with unfinished work one miss asks about before it gives up on them.
pub const POLLS: usize = 4;

/// How many lanes a miss counts again before it accepts a new peak of live bytes.
pub const LANES_COUNTED: usize = 128;

/// How many free ranges of a heap one miss looks at, unless the request needs more.
pub const RANGES_SEEN: usize = 16;

/// How many free ranges of a heap one miss takes from another stream.
pub const RANGES_TAKEN: usize = 8;

/// How many of its own latest loans a miss searches before it takes one back whole.
pub const LOANS: usize = 32;

/// A smaller pool has few pages to scatter, and gathering would only make its streams miss in turn.
pub const OVERVIEW_FROM: u64 = 256 * MIB;

/// How many views stay mapped for reuse.
pub const VIEWS: usize = 256;

/// One mapping in a new view for this many blocks costs 200 ns a block, with its unmapping.
pub const BLOCKS_PER_MAPPING: u64 = 256;

/// A job may be this many mappings ahead of that, as it is while it first meets its shapes.
pub const FREE_MAPPINGS: u64 = 4096;

/// Over this many more, the pool comes to allow itself the whole [`slack_for_views`].
pub const MAPPINGS_TO_FULL_SLACK: u64 = 1024;

/// A kernel takes ten times as long to write this much as the pool takes to trade for it, so trades
/// for longer blocks justify no slack.
pub const LIGHT_BELOW: u64 = 64 * MIB;

/// How often streams trade is judged over this many trades.
pub const TRADES_PER_ROUND: u64 = 256;

/// A trade for fewer blocks than this makes a job *crowded*: trading is then most of the pool's time.
pub const BLOCKS_PER_TRADE_IF_CROWDED: u64 = 32;

/// A crowded job gets more slack until a trade serves this many.
pub const BLOCKS_PER_TRADE_IF_RELIEVED: u64 = 128;

/// How often a driver call is made that nobody would make again.
pub const TRIES: usize = 4;

/// A sleeping tag saves a shorter free range with its neighbours, as one more copy takes longer.
pub const GAP_WORTH_SKIPPING: u64 = MIB / 4;

/// How a pool grows.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub granule: Alignment,
    /// The limit, or the device's memory if that is less.
    pub ceiling: u64,
    pub largest_page: u64,
}

impl Growth {
    /// Fails for a limit that leaves no room for a page.
    pub fn new(device: &DeviceInfo, limit: Option<u64>) -> Result<Self> {
        let granule = device.granularity;
        if let Some(limit) = limit.filter(|&limit| limit < granule.get()) {
            let page = granule.get();
            return Err(Error::invalid(format!(
                "a limit of {limit} bytes allows nothing: the device's smallest page has {page}"
            )));
        }
        let ceiling = limit.unwrap_or(u64::MAX).min(device.total_bytes);
        // The driver's time grows with the number of pages, and the memory that live blocks pin
        // with their size. A square root balances the two: 4 MiB for 1 GiB, 32 MiB for 64 GiB.
        let balanced = (128 * ceiling.isqrt()).min(32 * MIB);
        Ok(Self { granule, ceiling, largest_page: granule.round_down(balanced).max(granule.get()) })
    }

    pub fn round_up(self, bytes: u64) -> u64 {
        self.granule.round_down(bytes + (self.granule.get() - 1))
    }

    /// The size of the pages that bring a pool to `held` bytes for a block of `request`.
    pub fn page(self, held: u64, request: u64) -> u64 {
        self.round_up((held / 256).max(request / 12).max(1)).min(self.largest_page)
    }

    /// How much to take when `missing` bytes are missing: a large pool does not grow by crumbs.
    pub fn large_step(self, held: u64, missing: u64) -> u64 {
        self.round_up(missing.max((held / 2048).min(self.largest_page)))
    }

    /// How much to add to a small heap of `total` bytes for a block of `request`.
    pub fn small_step(self, total: u64, request: u64) -> u64 {
        self.round_up(request.max((total / 32).min(self.largest_page)))
    }
}

/// Whether so few blocks of `len` fit the pool that the place of each decides whether the next
/// must be stitched. Such a block is placed with every stream's free ranges in sight.
pub fn is_bulky(len: u64, held: u64) -> bool {
    len >= held / 24
}

/// Up to this much the pool grows rather than stitches.
pub fn stitch_above(peak_live: u64) -> u64 {
    peak_live + peak_live / 1024
}

/// The most that the pool adds to that where new views never stop.
pub fn slack_for_views(peak_live: u64, growth: Growth) -> u64 {
    (peak_live / 4).max(growth.ceiling / 128)
}

/// What it adds after so many rounds in which streams traded too often.
pub fn slack_for_trades(crowded_rounds: u64, growth: Growth) -> u64 {
    growth.ceiling / 256 * crowded_rounds.min(4)
}

/// What it adds for a block that is barely longer than two `others`: the longest free range, and the
/// last block that missed. So is each layer of a KV cache under `cat`, and with room for one more
/// they all find a range in turn. Either sign alone also comes by chance.
pub fn slack_for_outgrowing(len: u64, others: [u64; 2], peak_live: u64) -> u64 {
    let outgrows = others.iter().all(|other| (len - len / 256..=len).contains(other));
    if outgrows { (2 * len).min(peak_live / 64) } else { 0 }
}

/// Past this much, small and large blocks use each other's pages before the pool grows.
pub fn mix_above(peak_live: u64) -> u64 {
    peak_live + peak_live / 256 + 32 * MIB
}

/// How much of a tag of `held` bytes is copied at a time. Short copies are slow, and one run is
/// mapped or unmapped while no copy runs.
pub fn copy_run(held: u64) -> u64 {
    (held / 256).max(16 * MIB)
}

/// What growth leaves to other libraries, as long as waiting for queued work can serve instead.
pub fn headroom(device_bytes: u64) -> u64 {
    device_bytes / 64
}
