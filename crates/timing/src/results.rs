use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Candidate, CandidateId, Outcome};

/// A candidate that works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// Which one it is.
    pub id: CandidateId,
    /// How long one run takes.
    pub time: Duration,
    /// The bytes of scratch memory that it needs.
    pub workspace: u64,
}

/// The outcome of each candidate on one problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Results {
    /// One for each candidate, by outcome and then by id, so the first that fits is the winner.
    ranked: Box<[(Outcome, CandidateId)]>,
    /// The least workspace of a candidate that has yet to run.
    least_untimed: Option<u64>,
    /// The [`roster`] of the candidates.
    roster: u64,
    /// Seconds since 1970.
    tuned_at: u32,
}

/// Results measured now. A candidate that comes twice keeps the outcome that a merge would.
impl<Id: Into<CandidateId>> FromIterator<(Id, Outcome)> for Results {
    fn from_iter<I: IntoIterator<Item = (Id, Outcome)>>(outcomes: I) -> Self {
        let outcomes = outcomes.into_iter().map(|(id, outcome)| (outcome, id.into()));
        Self::new(outcomes.collect(), seconds(SystemTime::now()))
    }
}

impl Results {
    fn new(mut outcomes: Vec<(Outcome, CandidateId)>, tuned_at: u32) -> Self {
        outcomes.sort_unstable_by(|a, b| (&a.1, &a.0).cmp(&(&b.1, &b.0)));
        outcomes.dedup_by(|later, first| later.1 == first.1);
        Self::of_distinct(outcomes, tuned_at)
    }

    /// No candidate may come twice.
    pub(crate) fn of_distinct(mut ranked: Vec<(Outcome, CandidateId)>, tuned_at: u32) -> Self {
        ranked.sort_unstable();
        let least_untimed = ranked.iter().find_map(|(outcome, _)| match outcome {
            Outcome::Untimed { workspace } => Some(*workspace),
            _ => None,
        });
        let roster = roster(ranked.iter().map(|(_, id)| id));
        Self { ranked: ranked.into(), least_untimed, roster, tuned_at }
    }

    /// The same results, as if they were measured at `time`.
    pub fn dated(self, time: SystemTime) -> Self {
        Self { tuned_at: seconds(time), ..self }
    }

    /// When the newest of these was measured, to the second.
    pub fn tuned_at(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.tuned_at.into())
    }

    pub(crate) fn tuned_at_seconds(&self) -> u32 {
        self.tuned_at
    }

    /// The failed candidates, then the timed from the fastest on, then the untimed.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&CandidateId, &Outcome)> {
        self.ranked.iter().map(|(outcome, id)| (id, outcome))
    }

    /// The outcome of one candidate.
    pub fn get(&self, id: &CandidateId) -> Option<&Outcome> {
        self.iter().find_map(|(known, outcome)| (known == id).then_some(outcome))
    }

    /// The fastest timed candidate that needs at most `budget` bytes of workspace.
    ///
    /// Ties go to less workspace, then to the lower id.
    #[inline]
    pub fn fastest(&self, budget: u64) -> Option<Choice> {
        let (id, time, workspace) = self.first_within(budget)?;
        Some(Choice { id: id.clone(), time, workspace })
    }

    #[inline]
    fn first_within(&self, budget: u64) -> Option<(&CandidateId, Duration, u64)> {
        self.ranked.iter().find_map(|(outcome, id)| match *outcome {
            Outcome::Timed { time, workspace } if workspace <= budget => {
                Some((id, time, workspace))
            }
            _ => None,
        })
    }

    /// The winner's index, in the usual case that these are settled results for just these
    /// candidates. It saves looking each of them up.
    #[inline]
    pub(crate) fn winner_among(&self, candidates: &[Candidate], budget: u64) -> Option<usize> {
        let ids = candidates.iter().map(|candidate| &candidate.id);
        if roster(ids) != self.roster || !self.is_settled(budget) {
            return None;
        }
        let winner = self.first_within(budget)?.0.fingerprint;
        let index = candidates.iter().position(|candidate| candidate.id.fingerprint == winner)?;
        (candidates[index].workspace <= budget).then_some(index)
    }

    /// The fastest candidate that needs no workspace, for when none can be had.
    pub fn fallback(&self) -> Option<Choice> {
        self.fastest(0)
    }

    /// Whether every known candidate that fits `budget` has run.
    #[inline]
    pub fn is_settled(&self, budget: u64) -> bool {
        self.least_untimed.is_none_or(|workspace| workspace > budget)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        if self != other {
            let both = self.ranked.iter().chain(&other.ranked).cloned().collect();
            *self = Self::new(both, self.tuned_at.max(other.tuned_at));
        }
    }
}

/// A hash of a set of candidates, in any order.
#[inline]
fn roster<'a>(ids: impl Iterator<Item = &'a CandidateId>) -> u64 {
    ids.fold(0, |sum, id| sum.wrapping_add(id.fingerprint))
}

fn seconds(time: SystemTime) -> u32 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_secs().try_into().unwrap_or(u32::MAX)
}
