use std::fmt;

use bytesize::ByteSize;

use crate::Label;

/// Where an allocator's memory is, in bytes.
///
/// `held` is the sum of `live`, `idle`, `stuck_in_pages`, `awaiting_work` and `kept_for_graphs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The most that may be held, if there is a limit.
    pub limit: Option<u64>,
    /// Taken from the driver.
    pub held: u64,
    /// The most that was ever held.
    pub peak_held: u64,
    /// In blocks that have not been freed, as granted.
    pub live: u64,
    /// The most that was seen live. An allocator may sample it, and so miss a short peak.
    pub peak_live: u64,
    /// In wholly free pages, which can serve a request of any size.
    pub idle: u64,
    /// Free, but in pages that live blocks share, so only smaller requests can use it.
    pub stuck_in_pages: u64,
    /// Freed, but waiting for queued work that may still use it.
    pub awaiting_work: u64,
    /// Freed, but private to a graph that may still run, or still shared with another process.
    pub kept_for_graphs: u64,
}

/// The live blocks that have one label.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    /// Their label.
    pub label: Label,
    /// How many they are.
    pub blocks: u64,
    /// Their bytes together.
    pub bytes: u64,
    /// The bytes of the largest.
    pub largest: u64,
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} in ", self.label, ByteSize(self.bytes))?;
        match self.blocks {
            1 => f.write_str("1 block"),
            blocks => write!(f, "{blocks} blocks of up to {}", ByteSize(self.largest)),
        }
    }
}

/// What ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shortage {
    /// The allocator's limit.
    Limit,
    /// The device's memory.
    Device,
    /// Neither, but the driver refused to give or map more.
    Driver,
}

/// A request that did not fit, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The bytes asked for.
    pub requested: u64,
    /// What ran out.
    pub shortage: Shortage,
    /// The bytes that the limit or the device would still have given.
    pub room: u64,
    /// The largest request that would have fitted.
    pub largest_fit: u64,
    /// Where the memory was.
    pub usage: Usage,
    /// The labels with the most live bytes, largest first. Only a tracker fills this in.
    pub holdings: Vec<Holding>,
}

impl OutOfMemory {
    /// Whether unusable free memory is to blame: with it the request would have fitted, and it is
    /// more than the few percent that any allocator loses.
    pub fn is_fragmentation(&self) -> bool {
        let free = self.usage.held.saturating_sub(self.usage.live);
        free.saturating_add(self.room) >= self.requested && free > self.usage.held / 32
    }

    fn advice(&self) -> &'static str {
        if self.usage.limit.is_some_and(|limit| self.requested > limit) {
            "The request alone exceeds the limit: split it, or raise the limit."
        } else if self.usage.awaiting_work >= self.requested.max(self.largest_fit.saturating_mul(2))
            && self.usage.awaiting_work > self.usage.stuck_in_pages
        {
            "A stream's idle memory is out of reach while it captures: trim before the capture."
        } else if self.shortage == Shortage::Driver {
            "Try again, or stop other programs that use the device."
        } else if self.is_fragmentation() {
            "Enough is free, but not usable as one block: split the request, or free what pins it."
        } else if self.shortage == Shortage::Limit {
            "The live blocks leave too little of the limit: free some, or raise it."
        } else {
            "The device is full: free some blocks, or stop other programs that use it."
        }
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usage = &self.usage;
        write!(f, "out of GPU memory: cannot allocate {}. ", ByteSize(self.requested))?;
        match usage.limit {
            Some(limit) => write!(f, "The limit is {}", ByteSize(limit))?,
            None => write!(f, "There is no limit")?,
        }
        match self.shortage {
            Shortage::Limit => {}
            Shortage::Device => {
                write!(f, ", but the device has only {} left", ByteSize(self.room))?
            }
            Shortage::Driver => {
                write!(f, ", but the driver refused memory that it reports as free")?
            }
        }
        let [live, peak, held] = [usage.live, usage.peak_live, usage.held].map(ByteSize);
        write!(f, "; {live} is live (peak {peak}) and {held} is held. ")?;
        for (bytes, why) in [
            (usage.stuck_in_pages, "is stuck in pages that live blocks partly use"),
            (usage.awaiting_work, "awaits queued work"),
            (
                usage.kept_for_graphs,
                "is kept for graphs that may still run, or for other processes",
            ),
        ] {
            if bytes > 0 {
                write!(f, "{} {why}. ", ByteSize(bytes))?;
            }
        }
        let fit = self.largest_fit;
        write!(f, "The largest request that would fit is {} ({fit} bytes). ", ByteSize(fit))?;
        f.write_str(self.advice())?;
        if !self.holdings.is_empty() {
            f.write_str(" Most is live under:")?;
        }
        self.holdings.iter().try_for_each(|holding| write!(f, "\n  {holding}"))
    }
}

impl std::error::Error for OutOfMemory {}
