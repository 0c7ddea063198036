//! The list of live blocks, and the leak report.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use bytesize::ByteSize;
use vramkit_core::{DevicePtr, Holding, Label};

/// The ids that a report names for each label.
const IDS_SHOWN: usize = 5;

/// A block that has not been freed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveBlock {
    /// Its number among the tracker's blocks, from 1.
    pub id: u64,
    /// Its first byte.
    pub ptr: DevicePtr,
    /// The bytes asked for.
    pub requested: u64,
    /// The bytes that the inner allocator gave.
    pub granted: u64,
    /// The label of the thread that allocated it.
    pub label: Label,
}

/// The blocks that were live at one moment, oldest first. It prints as a leak report.
///
/// ```
/// # use vramkit_core::{Direct, Label};
/// # let tracker = vramkit_track::Tracker::new(Direct::new(vramkit_sim::SimDevice::default()));
/// # let stream = tracker.stream()?;
/// let weights = stream.zeroed::<u8>(4096)?;
/// let newest = tracker.totals().allocations;
///
/// let kept = Label::scope("step", || stream.zeroed::<u8>(1024))?;
///
/// let report = tracker.live_blocks().after(newest).to_string();
/// assert_eq!(report, "1.0 KiB is live\n  step: 1.0 KiB in 1 block (#2)");
/// # Ok::<(), vramkit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LiveBlocks(Vec<LiveBlock>);

impl LiveBlocks {
    pub(crate) fn new(mut blocks: Vec<LiveBlock>) -> Self {
        blocks.sort_unstable_by_key(|block| block.id);
        Self(blocks)
    }

    /// Only the blocks that are newer than the one with this id.
    #[must_use]
    pub fn after(mut self, id: u64) -> Self {
        self.0.retain(|block| block.id > id);
        self
    }

    /// The block that begins at `ptr`.
    pub fn at(&self, ptr: DevicePtr) -> Option<&LiveBlock> {
        self.iter().find(|block| block.ptr == ptr)
    }

    /// The blocks of each label, the most bytes first. A block counts under its own label alone.
    pub fn by_label(&self) -> Vec<Holding> {
        self.groups().into_iter().map(|(holding, _)| holding).collect()
    }

    /// Each holding, with the ids of its blocks.
    fn groups(&self) -> Vec<(Holding, Vec<u64>)> {
        let mut groups = BTreeMap::new();
        for block in self.iter() {
            let (holding, ids) = groups.entry(&block.label).or_insert_with(|| {
                (Holding { label: block.label.clone(), ..Holding::default() }, Vec::new())
            });
            holding.blocks += 1;
            holding.bytes += block.granted;
            holding.largest = holding.largest.max(block.granted);
            ids.push(block.id);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|(holding, _)| Reverse(holding.bytes));
        groups
    }
}

impl Deref for LiveBlocks {
    type Target = [LiveBlock];

    fn deref(&self) -> &[LiveBlock] {
        &self.0
    }
}

impl fmt::Display for LiveBlocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is live", ByteSize(self.iter().map(|block| block.granted).sum()))?;
        for (holding, ids) in self.groups() {
            let shown = Vec::from_iter(ids.iter().take(IDS_SHOWN).map(|id| format!("#{id}")));
            let more = if ids.len() > IDS_SHOWN { ", …" } else { "" };
            write!(f, "\n  {holding} ({}{more})", shown.join(", "))?;
        }
        Ok(())
    }
}
