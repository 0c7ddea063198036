//! The sizes and thresholds that trade memory against time. `docs/architecture.md` explains them.

use vramkit_core::Alignment;

pub fn knob_value(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}
macro_rules! knob {
    ($n:literal, $d:expr) => {{
        static K: std::sync::OnceLock<u64> = std::sync::OnceLock::new();
        *K.get_or_init(|| crate::policy::knob_value($n, $d))
    }};
}

pub(crate) use knob;
const MIB: u64 = 1 << 20;

/// Every block's alignment, and the unit of its size. Textures need this much.
pub const ALIGNMENT: Alignment = Alignment::of_bytes::<512>();

/// Shorter blocks have pages of their own, so that they never split or pin a long range.
pub const LARGE_FROM: u64 = MIB;

/// A small heap offers a free range to other streams from this length on.
pub const SMALL_SPARE_FROM: u64 = 4 * MIB;

/// No request may be larger, so sums of sizes and addresses cannot overflow.
pub const LARGEST_REQUEST: u64 = 1 << 56;

/// How many streams with unfinished work one miss asks about before it gives up on them.
pub const POLLS: usize = 4;

/// How many free ranges of a heap one miss looks at, unless the request needs more.
pub const RANGES: usize = 32;

/// How many views stay mapped for reuse.
pub const VIEWS: usize = 256;

/// How a pool grows.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub granule: Alignment,
    /// The limit, or the device's memory if that is less.
    pub ceiling: u64,
}

impl Growth {
    pub fn round_up(self, bytes: u64) -> u64 {
        self.granule.round_down(bytes + (self.granule.get() - 1))
    }

    /// The driver's time goes by the page, and so does the memory that a live block can pin.
    fn largest_page(self) -> u64 {
        self.granule
            .round_down((self.ceiling / knob!("CEIL", 1024)).min(knob!("PMAX", 32) * MIB))
            .max(self.granule.get())
    }

    /// The size of the pages that bring a pool to `held` bytes for a block of `request`.
    pub fn page(self, held: u64, request: u64) -> u64 {
        self.round_up((held / knob!("PDIV", 128)).max(request / knob!("RDIV", 16)).max(1))
            .min(self.largest_page())
    }

    /// How much to take when `missing` bytes are missing: a large pool does not grow by crumbs.
    pub fn large_step(self, held: u64, missing: u64) -> u64 {
        self.round_up(missing.max((held / knob!("MINDIV", 1024)).min(self.largest_page())))
    }

    /// How much to add to a small heap of `total` bytes for a block of `request`.
    pub fn small_step(self, total: u64, request: u64) -> u64 {
        self.round_up(request.max((total / knob!("SDIV", 32)).min(self.largest_page())))
    }
}

/// Up to this much the pool grows rather than stitches.
pub fn stitch_above(peak_live: u64) -> u64 {
    peak_live + peak_live / knob!("SLACK", 512)
}

/// Past this much, small and large blocks use each other's pages before the pool grows.
pub fn mix_above(peak_live: u64) -> u64 {
    peak_live + peak_live / knob!("MIX", 64) + knob!("MIX0", 64) * MIB
}

/// What growth leaves to other libraries, as long as waiting for queued work can serve instead.
pub fn headroom(device_bytes: u64) -> u64 {
    device_bytes / 64
}
