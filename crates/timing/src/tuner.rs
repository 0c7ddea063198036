use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use vramkit_sync::{Map, Mutex};

use crate::trial::{Problem, SetAside, Trial, outcome_in};
use crate::{Cache, CandidateId, Effort, Outcome};

/// One way to solve a problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Its name, which no other candidate of the problem has.
    pub id: CandidateId,
    /// The bytes of scratch memory that it needs.
    pub workspace: u64,
}

impl Candidate {
    /// The candidate with this name and workspace.
    pub fn new(id: impl Into<CandidateId>, workspace: u64) -> Self {
        Self { id: id.into(), workspace }
    }
}

/// Why one run of a candidate gave no time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It would fail again on this platform, as an unsupported shape does. This is stored.
    Lasting(String),
    /// It might work another time, as after a lack of memory. This is not stored.
    Passing(String),
    /// Nothing can be timed any more, as on a lost device. The tuning ends and stores nothing.
    Fatal(String),
}

/// Why a tuning chose nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TuneError {
    /// Each candidate fails or needs too much.
    #[error("no candidate for {key:?} works within {budget} bytes of workspace{}", list(reasons))]
    NoCandidate {
        /// The problem.
        key: String,
        /// The workspace budget.
        budget: u64,
        /// What is wrong with each candidate.
        reasons: Vec<(CandidateId, String)>,
    },
    /// Two candidates have this name, so their results could not be told apart.
    #[error("two candidates are named {:?}", .0.as_str())]
    RepeatedId(CandidateId),
    /// A [`Failure::Fatal`], or a [`Failure::Passing`] in deterministic mode.
    #[error("tuning stopped at candidate {id}: {reason}")]
    Stopped {
        /// The candidate that was running.
        id: CandidateId,
        /// The failure's text.
        reason: String,
    },
}

fn list(reasons: &[(CandidateId, String)]) -> String {
    reasons.iter().map(|(id, reason)| format!("; {id}: {reason}")).collect()
}

#[derive(Debug, Default)]
struct Gate {
    /// Held while the problem is being tuned.
    turn: Mutex<()>,
    /// Apart from the turn, so that it can be read meanwhile.
    set_aside: Mutex<SetAside>,
}

/// Times the candidates that a [`Cache`] does not know, and chooses among them.
///
/// Threads that ask for one key tune it once, and other keys do not wait. So two problems may be
/// timed at once: if they share a device, make the runs take turns.
#[derive(Debug)]
pub struct Tuner {
    pub(crate) cache: Cache,
    pub(crate) effort: Effort,
    pub(crate) deterministic: bool,
    gates: Map<String, Arc<Gate>>,
}

impl Tuner {
    /// A tuner that chooses the fastest candidate, with the default effort.
    pub fn new(cache: Cache) -> Self {
        Self { cache, effort: Effort::default(), deterministic: false, gates: Map::default() }
    }

    /// Sets how much is measured.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    /// Sets whether to ignore times, and take the first candidate that fits and works.
    ///
    /// A passing failure is then an error, as the choice must not depend on free memory.
    pub fn deterministic(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }

    /// Where results go.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The index of the best candidate that needs at most `budget` bytes of workspace.
    ///
    /// `run` runs the candidate at an index once and gives its time. It is called only for
    /// candidates that fit and have no result, and must not tune the same key. When the cache has
    /// every candidate that fits, nothing is allocated.
    ///
    /// A candidate that fails or panics is left out. If its failure may pass, this tuner tries it
    /// again only when no other works; the next tuner tries it anew.
    #[inline]
    pub fn tune(
        &self,
        key: &str,
        budget: u64,
        candidates: &[Candidate],
        run: impl FnMut(usize) -> Result<Duration, Failure>,
    ) -> Result<usize, TuneError> {
        match self.known(key, budget, candidates) {
            Some(index) => Ok(index),
            None => self.tune_in_turn(Problem { key, budget, candidates }, run),
        }
    }

    #[cold]
    fn tune_in_turn(
        &self,
        problem: Problem<'_>,
        run: impl FnMut(usize) -> Result<Duration, Failure>,
    ) -> Result<usize, TuneError> {
        let Problem { key, candidates, .. } = problem;
        let mut names = HashSet::new();
        if let Some(repeated) = candidates.iter().find(|candidate| !names.insert(&candidate.id)) {
            return Err(TuneError::RepeatedId(repeated.id.clone()));
        }
        let gate = self.gates.get_or_insert_with(key.into(), Arc::default, |gate| gate.clone());
        let _turn = gate.turn.lock();
        let mut set_aside = gate.set_aside.lock().clone();
        let chosen = self.settle(Trial { tuner: self, problem, set_aside: &mut set_aside, run });
        *gate.set_aside.lock() = set_aside;
        chosen
    }

    /// What [`tune`](Self::tune) would give, if it has nothing to time. It waits for no tuning.
    #[inline]
    pub fn known(&self, key: &str, budget: u64, candidates: &[Candidate]) -> Option<usize> {
        let usual = || self.cache.with(key, |results| results?.winner_among(candidates, budget));
        let usual = if self.deterministic { None } else { usual() };
        usual.or_else(|| self.known_one_by_one(Problem { key, budget, candidates }))
    }

    fn known_one_by_one(&self, problem: Problem<'_>) -> Option<usize> {
        self.choose(problem, &SetAside::new()).or_else(|| {
            let gate = self.gates.with(&problem.key.into(), Arc::clone)?;
            self.choose(problem, &gate.set_aside.lock())
        })
    }

    fn settle(
        &self,
        mut trial: Trial<'_, impl FnMut(usize) -> Result<Duration, Failure>>,
    ) -> Result<usize, TuneError> {
        let problem = trial.problem;
        // Another thread may have had the turn first.
        if let Some(index) = self.choose(problem, trial.set_aside) {
            return Ok(index);
        }
        let earlier = trial.set_aside.clone();
        trial.measure()?;
        if !earlier.is_empty() && self.choose(problem, trial.set_aside).is_none() {
            trial.set_aside.retain(|id, _| !earlier.contains_key(id));
            trial.measure()?;
        }
        let chosen = self.choose(problem, trial.set_aside);
        chosen.ok_or_else(|| self.no_candidate(problem, trial.set_aside))
    }

    /// Gives `None` if no candidate works, or if one that could win has yet to run.
    fn choose(&self, problem: Problem<'_>, set_aside: &SetAside) -> Option<usize> {
        self.cache.with(problem.key, |results| {
            let results = results?;
            let mut best = None;
            for (index, Candidate { id, workspace }) in problem.fitting() {
                match results.get(id) {
                    Some(Outcome::Timed { .. }) if self.deterministic => return Some(index),
                    Some(Outcome::Timed { time, .. }) => {
                        let rank = (time, workspace, id, index);
                        best = Some(best.map_or(rank, |best| rank.min(best)));
                    }
                    Some(Outcome::Failed(_)) => {}
                    _ if set_aside.contains_key(id) => {}
                    _ => return None,
                }
            }
            best.map(|(.., index)| index)
        })
    }

    fn no_candidate(&self, problem: Problem<'_>, set_aside: &SetAside) -> TuneError {
        let Problem { key, budget, candidates } = problem;
        let results = self.cache.lookup(key).ok();
        let reason = |Candidate { id, workspace }: &Candidate| {
            let reason = match (outcome_in(&results, id), set_aside.get(id)) {
                (Some(Outcome::Failed(reason)), _) => reason.to_string(),
                (_, Some(reason)) if *workspace <= budget => reason.clone(),
                _ => format!("needs {workspace} bytes"),
            };
            (id.clone(), reason)
        };
        let reasons = candidates.iter().map(reason).collect();
        TuneError::NoCandidate { key: key.into(), budget, reasons }
    }
}
