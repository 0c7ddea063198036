//! What the streams share, under the pool's lock: the pages, the commons and the backlog.
//!
//! The pool's lock is taken before any lane's, and is held across the driver's mapping calls.

mod giving_back;
mod graphs;
mod lanes;
mod miss;
mod picture;
mod pressure;
mod survey;
mod trading;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use giving_back::Patience;
pub use graphs::Estate;
pub use miss::Miss;
use picture::Picture;
use vramkit_core::RawStream;
use vramkit_heap::Heap;
use vramkit_sync::Queue;

use crate::lane::{Directory, Lane, LaneId};
use crate::memory::{Pages, Views};
use crate::order::{Backlog, Driver, Pending};

/// What streams may use without the pool's lock.
#[derive(Default)]
pub struct Mailbox {
    pub directory: Directory,
    /// Freed blocks that wait for other streams.
    pub parked: Queue<Pending>,
    /// The lanes that have memory to spare, each at most once.
    pub donors: Queue<LaneId>,
    /// Lanes whose thread has exited or whose graph has died.
    pub closed: Arc<Queue<LaneId>>,
}

pub struct Central {
    driver: Arc<Driver>,
    mailbox: Arc<Mailbox>,
    pages: Pages,
    views: Views,
    /// Free ranges of each class on which all work has ended, so that any lane may take them.
    commons: [Heap; 2],
    backlog: Backlog,
    /// Kept from miss to miss for its storage.
    picture: Picture,
    /// The lanes that are open or still own memory.
    lanes: BTreeMap<LaneId, Member>,
    last_lane: LaneId,
    /// The lane of each open stream, and how many times it is open.
    open: HashMap<RawStream, (Arc<Lane>, usize)>,
    /// The lane of each capture and stream whose graph lives.
    captures: HashMap<(u64, LaneId), Arc<Lane>>,
    limit: Option<u64>,
    /// The live bytes of all lanes, each as of the last time that the pool looked at it.
    live: u64,
    peak_live: u64,
    /// The peak since the last trim, which is what growth is measured against.
    recent_peak: u64,
}

struct Member {
    lane: Arc<Lane>,
    closed: bool,
    /// Its keys in `captures`.
    captures: Vec<(u64, LaneId)>,
}

impl Central {
    pub fn new(
        driver: Arc<Driver>,
        mailbox: Arc<Mailbox>,
        pages: Pages,
        limit: Option<u64>,
    ) -> Self {
        Self {
            driver,
            mailbox,
            pages,
            views: Views::default(),
            commons: Default::default(),
            backlog: Backlog::default(),
            picture: Picture::default(),
            lanes: BTreeMap::new(),
            last_lane: 0,
            open: HashMap::new(),
            captures: HashMap::new(),
            limit,
            live: 0,
            peak_live: 0,
            recent_peak: 0,
        }
    }

    /// How much more the limit lets the pool take.
    fn room(&self) -> u64 {
        let ceiling = self.limit.unwrap_or(u64::MAX).min(self.driver.device.info().total_bytes);
        self.pages.growth.granule.round_down(ceiling.saturating_sub(self.pages.held))
    }

    fn note_peak(&mut self) {
        self.peak_live = self.peak_live.max(self.live);
        self.recent_peak = self.recent_peak.max(self.live);
    }
}
