use std::num::NonZeroU32;

use vramkit_sync::Map;

use crate::CandidateId;

/// Where the voting on one problem stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// Nobody leads.
    #[default]
    Open,
    /// This candidate leads, but later votes can change that.
    Leading(CandidateId),
    /// This candidate has won, and later votes are ignored.
    Final(CandidateId),
}

/// Damps noise by letting repeated tunings of a problem vote for their winners.
///
/// A vote for the leader adds one to its score, and any other takes one away. The leader is final
/// when its score reaches the threshold T, or after max(5 T², 10) votes on that problem.
///
/// ```
/// use vramkit_timing::{Standing, Votes};
///
/// let votes = Votes::new(2.try_into()?);
/// assert_eq!(votes.cast("3x3", "fft"), Standing::Leading("fft".into()));
/// assert_eq!(votes.cast("3x3", "fft"), Standing::Final("fft".into()));
/// # Ok::<(), std::num::TryFromIntError>(())
/// ```
#[derive(Debug)]
pub struct Votes {
    threshold: u64,
    tallies: Map<String, Tally>,
}

#[derive(Debug, Default)]
struct Tally {
    standing: Standing,
    score: u64,
    votes: u64,
}

/// A threshold of 1: the first vote is final.
impl Default for Votes {
    fn default() -> Self {
        Self::new(NonZeroU32::MIN)
    }
}

impl Votes {
    /// No votes yet.
    pub fn new(threshold: NonZeroU32) -> Self {
        Self { threshold: threshold.get().into(), tallies: Map::default() }
    }

    /// Counts one vote for `winner`.
    pub fn cast(&self, key: &str, winner: impl Into<CandidateId>) -> Standing {
        let winner = winner.into();
        self.tallies.get_or_insert_with(key.into(), Tally::default, |tally| {
            tally.count(winner, self.threshold);
            tally.standing.clone()
        })
    }

    /// Where a problem stands now.
    pub fn standing(&self, key: &str) -> Standing {
        self.tallies.with(&key.into(), |tally| tally.standing.clone()).unwrap_or_default()
    }
}

impl Tally {
    fn count(&mut self, winner: CandidateId, threshold: u64) {
        let (leader, score) = match &self.standing {
            Standing::Final(_) => return,
            Standing::Leading(leader) if *leader == winner => (winner, self.score + 1),
            Standing::Leading(leader) if self.score > 1 => (leader.clone(), self.score - 1),
            Standing::Leading(_) => (winner, 0),
            Standing::Open => (winner, 1),
        };
        (self.score, self.votes) = (score, self.votes + 1);
        let most_votes = (threshold * threshold).saturating_mul(5).max(10);
        self.standing = match score {
            _ if score >= threshold || self.votes >= most_votes => Standing::Final(leader),
            0 => Standing::Open,
            _ => Standing::Leading(leader),
        };
    }
}
