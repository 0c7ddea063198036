//! Which launches have ended, and which of them the host knows about.
//!
//! Launches are numbered across the machine, and each stream queues its own on a line. A line goes
//! to a new stream once nothing can ask about its old launches, so clocks do not grow with churn.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::clock::Clock;
use crate::graph::Notice;
use crate::work::Work;

/// When queued work ends, if nobody waits for it.
///
/// A launch is a fill, a copy, a claim, a touch, an empty kernel or a graph, on any stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lag {
    /// At once.
    #[default]
    KeepsUp,
    /// When this many more launches have been queued.
    Launches(u64),
    /// Never.
    UntilWaitedFor,
}

/// What happens when one launch ends.
#[derive(Default)]
pub(crate) struct Effects {
    pub transfers: Vec<Work>,
    pub notices: Vec<Notice>,
    /// The work that the notices tell the host has ended.
    pub noticed: Clock,
}

/// One launch. While it is held, its line remembers whether the host knows that it has ended.
#[derive(Clone)]
pub(crate) struct Launch {
    line: Arc<usize>,
    pub number: u64,
}

impl Launch {
    fn line(&self) -> usize {
        *self.line
    }

    fn precedes(&self, clock: &Clock, timeline: &Timeline) -> bool {
        timeline.is_known(self.line(), self.number) || clock.includes(self.line(), self.number)
    }
}

struct Line {
    index: Arc<usize>,
    last: u64,
    known_through: u64,
    /// Its launches that have effects still to come.
    pending: VecDeque<u64>,
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub lag: Lag,
    launches: u64,
    ended_through: u64,
    lines: Vec<Line>,
    closed: Vec<usize>,
    /// How many closed lines the last sweep had to keep. The next waits for twice as many.
    kept_by_sweep: usize,
    spare: Vec<usize>,
    pending: BTreeMap<u64, (usize, Effects)>,
}

impl Timeline {
    pub fn open_line(&mut self) -> usize {
        if self.spare.is_empty() && self.closed.len() > 2 * self.kept_by_sweep {
            (self.spare, self.closed) = std::mem::take(&mut self.closed)
                .into_iter()
                .partition(|&line| self.can_forget(line, self.lines[line].last));
            self.kept_by_sweep = self.closed.len();
        }
        let index = self.spare.pop().unwrap_or(self.lines.len());
        // Whatever clocks still say about the line's old launches now reads as known.
        let (last, pending) = (self.launches, VecDeque::new());
        let line = Line { index: Arc::new(index), last, known_through: last, pending };
        match self.lines.get_mut(index) {
            Some(old) => *old = line,
            None => self.lines.push(line),
        }
        index
    }

    pub fn close_line(&mut self, line: usize) {
        self.closed.push(line);
    }

    pub fn launch(&mut self, line: usize) -> Launch {
        self.launches += 1;
        self.lines[line].last = self.launches;
        Launch { line: self.lines[line].index.clone(), number: self.launches }
    }

    pub fn defer(&mut self, launch: &Launch, effects: Effects) {
        self.lines[launch.line()].pending.push_back(launch.number);
        self.pending.insert(launch.number, (launch.line(), effects));
    }

    /// The deferred effects of a launch that has not ended.
    pub fn effects_of(&mut self, launch: u64) -> Option<&mut Effects> {
        self.pending.get_mut(&launch).map(|(_, effects)| effects)
    }

    pub fn is_known(&self, line: usize, launch: u64) -> bool {
        launch <= self.lines[line].known_through
    }

    pub fn has_ended(&self, line: usize, launch: u64) -> bool {
        launch <= self.ended_through || self.is_known(line, launch)
    }

    pub fn have_ended(&self, work: &Clock) -> bool {
        work.entries().all(|(line, launch)| self.has_ended(line, launch))
    }

    /// Whether it can no longer matter who follows this launch.
    pub fn can_forget(&self, line: usize, launch: u64) -> bool {
        let unreferenced = Arc::strong_count(&self.lines[line].index) == 1;
        self.is_known(line, launch) || (unreferenced && self.has_ended(line, launch))
    }

    /// Drops what the host knows to have ended, which all later work follows anyway.
    pub fn prune(&self, clock: &mut Clock) {
        clock.retain(|line, launch| !self.is_known(line, launch));
    }

    /// Ends the work that `lag` no longer holds back.
    pub fn advance(&mut self, lag: Lag) -> Vec<Effects> {
        self.ended_through = self.ended_through.max(match lag {
            Lag::KeepsUp => self.launches,
            Lag::Launches(count) => self.launches.saturating_sub(count),
            Lag::UntilWaitedFor => 0,
        });
        let mut ended = Vec::new();
        while let Some(first) = self.pending.first_entry()
            && *first.key() <= self.ended_through
        {
            let (line, effects) = first.remove();
            self.lines[line].pending.pop_front();
            ended.push(effects);
        }
        ended
    }

    /// Ends `work` and no other, with the host's knowledge.
    pub fn learn(&mut self, work: &Clock) -> Vec<Effects> {
        let mut ended = Vec::new();
        for (line, launch) in work.entries() {
            let line = &mut self.lines[line];
            line.known_through = line.known_through.max(launch);
            let count = line.pending.partition_point(|&pending| pending <= launch);
            ended.extend(line.pending.drain(..count));
        }
        ended.sort_unstable();
        ended.iter().filter_map(|launch| Some(self.pending.remove(launch)?.1)).collect()
    }
}

/// The last launches that used something, by line. Whoever follows these follows all that used it.
#[derive(Clone, Default)]
pub(crate) struct Uses(Vec<Launch>);

impl Uses {
    pub fn only(launch: &Launch) -> Self {
        Self(vec![launch.clone()])
    }

    /// Adds a launch that follows `clock`.
    pub fn add(&mut self, launch: &Launch, clock: &Clock, timeline: &Timeline) {
        // Dropping what it follows only saves room, so that waits until there is none.
        if self.0.len() == self.0.capacity() && self.position(launch).is_err() {
            self.0.retain(|earlier| !earlier.precedes(clock, timeline));
            self.0.reserve_exact(self.0.len() + 1);
        }
        self.include(launch);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|launch| self.include(launch));
    }

    /// Whether each is in `clock`, or known by the host to have ended.
    pub fn precede(&self, clock: &Clock, timeline: &Timeline) -> bool {
        self.0.iter().all(|launch| launch.precedes(clock, timeline))
    }

    fn include(&mut self, launch: &Launch) {
        match self.position(launch) {
            Ok(index) if self.0[index].number < launch.number => self.0[index] = launch.clone(),
            Ok(_) => {}
            Err(index) => self.0.insert(index, launch.clone()),
        }
    }

    fn position(&self, launch: &Launch) -> Result<usize, usize> {
        self.0.binary_search_by_key(&launch.line(), Launch::line)
    }
}
