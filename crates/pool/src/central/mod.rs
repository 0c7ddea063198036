//! What the streams share, under the pool's lock: the pages, the commons and the backlog.
//!
//! The pool's lock is taken before any lane's, and is held across the driver's mapping calls.

mod donors;
mod estate;
mod giving_back;
mod graphs;
mod growing;
mod holding;
mod lanes;
mod large;
mod miss;
mod one_piece;
mod picture;
mod pressure;
mod resizing;
mod sleeping;
mod small;
mod strain;
mod survey;
mod trading;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use donors::Donors;
pub use estate::{Estate, Owner};
pub use giving_back::Patience;
pub use graphs::Group;
pub use holding::Lease;
pub use miss::Miss;
use picture::Picture;
use resizing::Stretch;
pub use sleeping::asleep;
use strain::Strain;
use vramkit_core::{DeviceError, DeviceErrorKind, RawStream, Result};
use vramkit_heap::Heap;
use vramkit_sync::atomic::AtomicBool;
use vramkit_sync::{Mutex, Queue};

use crate::lane::{Blocks, Class, Directory, Lane, LaneId};
use crate::memory::{Mode, Pages, Saved, Stash, Views};
use crate::order::{Backlog, Driver, Pending};
use crate::policy::LANES_COUNTED;

/// What streams may use without the pool's lock.
#[derive(Default)]
pub struct Mailbox {
    pub directory: Directory,
    /// The lane of each open stream, and how many times it is open. No other lock is taken under this.
    pub open: Mutex<HashMap<RawStream, (Arc<Lane>, usize)>>,
    /// Freed blocks that wait for other streams.
    pub parked: Queue<Pending>,
    /// Lanes that have memory to spare, and how long a range.
    pub offers: Queue<(LaneId, u64)>,
    /// Apart from the rest, as threads and graphs may outlive the pool.
    pub endings: Arc<Queue<Ending>>,
    pub asleep: AtomicBool,
}

pub enum Ending {
    /// The lane's stream was closed, its thread has exited, or its graphs have died.
    Lane(LaneId),
    /// The graph of this capture has died.
    Capture(u64),
    /// The growable buffer at this address was dropped.
    Growable(u64),
}

/// The user's choices that the slow paths act on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub mode: Mode,
    pub reservation: Option<u64>,
    pub keep_at_most: Option<u64>,
    pub run_ahead: Option<u64>,
}

pub struct Central {
    driver: Arc<Driver>,
    mailbox: Arc<Mailbox>,
    pub pages: Pages,
    views: Views,
    /// Free ranges of each class on which all work has ended, so that any lane may take them.
    commons: [Heap; 2],
    backlog: Backlog,
    donors: Donors,
    /// Kept from miss to miss for its storage.
    picture: Picture,
    /// The lanes that are open or still own memory.
    lanes: BTreeMap<LaneId, Member>,
    growables: BTreeMap<u64, Stretch>,
    /// The group of each capture whose graph lives.
    captures: HashMap<u64, Weak<Group>>,
    /// Only a tag has one.
    pub stash: Option<Stash>,
    /// What it saved, for as long as it sleeps.
    saved: Option<Saved>,
    /// Whether its pages are gone for good, whatever its heaps say.
    pub wound_up: bool,
    settings: Settings,
    /// The live bytes of all growable buffers, and of each lane as of the last time that the pool looked at it.
    live: u64,
    peak_live: u64,
    /// The peak since the last trim, which is what growth is measured against.
    recent_peak: u64,
    /// Where the next count of lanes begins.
    next_counted: LaneId,
    strain: Strain,
}

struct Member {
    lane: Arc<Lane>,
    closed: bool,
    /// Whether the captured stream's work may use a graph lane's free bytes after its graphs die.
    outlasted_by_stream: bool,
}

impl Central {
    pub fn new(
        driver: Arc<Driver>,
        mailbox: Arc<Mailbox>,
        pages: Pages,
        settings: Settings,
    ) -> Self {
        Self {
            driver,
            mailbox,
            pages,
            views: Views::default(),
            commons: Default::default(),
            backlog: Backlog::default(),
            donors: Donors::default(),
            picture: Picture::default(),
            lanes: BTreeMap::new(),
            growables: BTreeMap::new(),
            captures: HashMap::new(),
            stash: None,
            saved: None,
            wound_up: false,
            settings,
            live: 0,
            peak_live: 0,
            recent_peak: 0,
            next_counted: 0,
            strain: Strain::default(),
        }
    }

    /// Lets another device read and write all that the pool has and will have.
    pub fn grant_peer(&mut self, ordinal: u32) -> Result<()> {
        if self.pages.mode == Mode::Plain && ordinal != self.driver.device.info().ordinal {
            let message = "peer access to plain allocations is a setting of the peer's context";
            return Err(DeviceError::new(DeviceErrorKind::Unsupported, message).into());
        }
        if self.pages.account.held().now > 0 || self.pages.mode == Mode::Plain {
            return Ok(self.pages.audience.add_reader(ordinal)?);
        }
        self.pages.unmap_leftovers()?;
        // An ordinal that the driver refuses must fail here, not in every later growth.
        let granule = self.pages.growth.granule.get();
        let trial = self.pages.grow(Class::Small, granule, granule, granule)?;
        let granted = self.pages.audience.add_reader(ordinal);
        // SAFETY: the page is new, and no heap has it.
        unsafe { self.pages.release(trial) }?;
        Ok(granted?)
    }

    /// Brings a lane's share of the live bytes and of the granted blocks up to date.
    fn count(&mut self, blocks: &mut Blocks) {
        blocks.count_into(&mut self.live);
        self.strain.add_blocks(std::mem::take(&mut blocks.granted));
    }

    /// Counts lanes again, in turn, if `more` live bytes would make a new peak. What they have freed
    /// since they were counted would otherwise be part of it.
    fn verify_peak(&mut self, more: u64) {
        if self.live + more <= self.recent_peak {
            return;
        }
        let in_turn =
            self.lanes.range(self.next_counted..).chain(self.lanes.range(..self.next_counted));
        for (&id, member) in in_turn.take(LANES_COUNTED) {
            member.lane.blocks.lock().count_into(&mut self.live);
            self.next_counted = id + 1;
        }
    }

    fn note_peak(&mut self) {
        self.peak_live = self.peak_live.max(self.live);
        self.recent_peak = self.recent_peak.max(self.live);
    }
}
