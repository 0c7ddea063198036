//! Which candidates to run again.
//!
//! A candidate runs again only while it is too close to call against the leader at some budget. A
//! slow one that alone fits a small budget is not in doubt, and neither is a clear loser.

use std::time::Duration;

/// How many standard errors a time is taken to be off by, at most.
const CONFIDENCE: f64 = 2.0;
/// A run slower than the quickest by this many times the noise was disturbed, and is left out.
const DISTURBED: f64 = 7.0;
/// The runs that a candidate in doubt may have, however slow it is.
const SLOW_TIE_RUNS: f64 = 4.0;

/// How much a [`Tuner`](crate::Tuner) measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effort {
    /// Runs of each candidate before those that count. The default is 1.
    pub warm_ups: u32,
    /// The most runs that count, for a candidate that stays close to a rival. The default is 30.
    pub max_runs: u32,
    /// The standard deviation to expect of one run, as a share of its time. The default is 0.05.
    pub noise: f64,
}

impl Default for Effort {
    fn default() -> Self {
        Self { warm_ups: 1, max_runs: 30, noise: 0.05 }
    }
}

/// One candidate's runs so far.
pub(crate) struct Runner {
    /// Its place among the caller's candidates.
    pub index: usize,
    workspace: u64,
    /// Whether its time comes from the cache, so that it is only there to be compared with.
    pub is_known: bool,
    runs: Vec<Duration>,
    /// With the warm-ups: they are never too quick, so they can show that a run was disturbed.
    quickest: Duration,
}

impl Runner {
    pub(crate) fn new(index: usize, workspace: u64) -> Self {
        Self { index, workspace, is_known: false, runs: Vec::new(), quickest: Duration::MAX }
    }

    pub(crate) fn known(index: usize, workspace: u64, time: Duration) -> Self {
        Self { index, workspace, is_known: true, runs: vec![time], quickest: time }
    }

    pub(crate) fn add_warm_up(&mut self, time: Duration) {
        self.quickest = self.quickest.min(time);
    }

    pub(crate) fn add_run(&mut self, time: Duration) {
        self.add_warm_up(time);
        self.runs.push(time);
    }

    /// The mean of the undisturbed runs, and their number.
    pub(crate) fn estimate(&self, effort: &Effort) -> (Duration, usize) {
        let limit = self.quickest.as_secs_f64() * (1.0 + DISTURBED * effort.noise);
        let calm = self.runs.iter().filter(|run| run.as_secs_f64() <= limit);
        let (count, excess) = calm.fold((0, Duration::ZERO), |(count, sum), &run| {
            (count + 1, sum.saturating_add(run - self.quickest))
        });
        let count = u32::max(count, 1);
        (self.quickest + excess / count, count as usize)
    }
}

/// The runners that need another run, by their place in `runners`.
pub(crate) fn in_doubt(runners: &[Runner], effort: &Effort) -> Vec<usize> {
    let spans = Vec::from_iter(runners.iter().map(|runner| {
        let (time, count) = runner.estimate(effort);
        let error = CONFIDENCE * effort.noise / (count as f64).sqrt();
        let time = time.as_secs_f64();
        Span { time, least: time * (1.0 - error), most: time * (1.0 + error) }
    }));
    let mut by_workspace = Vec::from_iter(0..runners.len());
    by_workspace.sort_by(|&a, &b| {
        let order = runners[a].workspace.cmp(&runners[b].workspace);
        order.then(spans[a].time.total_cmp(&spans[b].time))
    });

    // As the budget grows, each runner meets the leader so far, and may become the next.
    let mut doubted = vec![false; runners.len()];
    let mut leader: Option<usize> = None;
    for next in by_workspace {
        if let Some(leader) = leader
            && spans[leader].overlaps(&spans[next])
        {
            (doubted[leader], doubted[next]) = (true, true);
        }
        leader = leader.filter(|&leader| spans[leader].time <= spans[next].time).or(Some(next));
    }
    // A tie between slow candidates costs the most to break, and matters only at smaller budgets
    // than the one asked for. So each candidate gets about as much time as the fastest does.
    let (fastest, max_runs) = (leader.map_or(0.0, |l| spans[l].most), f64::from(effort.max_runs));
    let may_run = |place: usize| {
        let allowed = (max_runs * fastest / spans[place].least).max(SLOW_TIE_RUNS).min(max_runs);
        !runners[place].is_known && (runners[place].runs.len() as f64) < allowed
    };
    (0..runners.len()).filter(|&place| doubted[place] && may_run(place)).collect()
}

/// A time in seconds, with its likely bounds.
struct Span {
    time: f64,
    least: f64,
    most: f64,
}

impl Span {
    fn overlaps(&self, other: &Self) -> bool {
        self.least < other.most && other.least < self.most
    }
}
