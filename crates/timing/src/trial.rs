//! Running the candidates of one problem.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::race::{Runner, in_doubt};
use crate::{Candidate, CandidateId, Failure, Outcome, Results, TuneError, Tuner};

/// Candidates whose failure the cache does not hold, with the reason.
pub(crate) type SetAside = BTreeMap<CandidateId, String>;

pub(crate) fn outcome_in<'a>(
    results: &'a Option<Results>,
    id: &CandidateId,
) -> Option<&'a Outcome> {
    results.as_ref()?.get(id)
}

#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub key: &'a str,
    pub budget: u64,
    pub candidates: &'a [Candidate],
}

impl<'a> Problem<'a> {
    pub(crate) fn fitting(self) -> impl Iterator<Item = (usize, &'a Candidate)> {
        let all = self.candidates.iter().enumerate();
        all.filter(move |(_, candidate)| candidate.workspace <= self.budget)
    }
}

/// The timing of one problem.
pub(crate) struct Trial<'a, Run> {
    pub tuner: &'a Tuner,
    pub problem: Problem<'a>,
    pub set_aside: &'a mut SetAside,
    pub run: Run,
}

impl<Run: FnMut(usize) -> Result<Duration, Failure>> Trial<'_, Run> {
    /// Stores an outcome for every candidate, in one step, so that no reader sees half a tuning.
    pub(crate) fn measure(&mut self) -> Result<(), TuneError> {
        let (Tuner { cache, effort, .. }, candidates) = (self.tuner, self.problem.candidates);
        let untimed = |candidate: &Candidate| Outcome::Untimed { workspace: candidate.workspace };
        let mut outcomes = Vec::from_iter(candidates.iter().map(untimed));
        let mut runners = self.first_runs(&mut outcomes)?;
        loop {
            let places = in_doubt(&runners, effort);
            if places.is_empty() {
                break;
            }
            // From the back, so that a removal leaves the other places as they are.
            for place in places.into_iter().rev() {
                match self.run_once(runners[place].index, &mut outcomes)? {
                    Some(time) => runners[place].add_run(time),
                    None => _ = runners.remove(place),
                }
            }
        }
        for runner in runners.iter().filter(|runner| !runner.is_known) {
            let (time, workspace) = (runner.estimate(effort).0, candidates[runner.index].workspace);
            outcomes[runner.index] = Outcome::Timed { time, workspace };
        }
        if !candidates.is_empty() {
            cache.record(self.problem.key, candidates.iter().map(|c| c.id.clone()).zip(outcomes));
        }
        Ok(())
    }

    /// The candidates that fit and work, each with a first time.
    fn first_runs(&mut self, outcomes: &mut [Outcome]) -> Result<Vec<Runner>, TuneError> {
        let known = self.tuner.cache.lookup(self.problem.key).ok();
        let mut runners = Vec::new();
        for (index, &Candidate { ref id, workspace }) in self.problem.fitting() {
            runners.extend(match outcome_in(&known, id) {
                Some(&Outcome::Timed { time, .. }) => Some(Runner::known(index, workspace, time)),
                Some(Outcome::Failed(_)) => None,
                _ if self.set_aside.contains_key(id) => None,
                _ => self.start(Runner::new(index, workspace), outcomes)?,
            });
            if self.tuner.deterministic && !runners.is_empty() {
                break;
            }
        }
        Ok(runners)
    }

    fn start(
        &mut self,
        mut runner: Runner,
        outcomes: &mut [Outcome],
    ) -> Result<Option<Runner>, TuneError> {
        for warm_ups_left in (0..=self.tuner.effort.warm_ups).rev() {
            match self.run_once(runner.index, outcomes)? {
                Some(time) if warm_ups_left > 0 => runner.add_warm_up(time),
                Some(time) => runner.add_run(time),
                None => return Ok(None),
            }
        }
        Ok(Some(runner))
    }

    /// Gives `None` for a candidate that is out.
    fn run_once(
        &mut self,
        index: usize,
        outcomes: &mut [Outcome],
    ) -> Result<Option<Duration>, TuneError> {
        let id = &self.problem.candidates[index].id;
        let reason = match catch_unwind(AssertUnwindSafe(|| (self.run)(index))) {
            Ok(Ok(time)) => return Ok(Some(time)),
            Ok(Err(Failure::Lasting(reason))) => {
                outcomes[index] = Outcome::Failed(reason.into());
                return Ok(None);
            }
            Ok(Err(Failure::Passing(reason))) if !self.tuner.deterministic => reason,
            Ok(Err(Failure::Passing(reason) | Failure::Fatal(reason))) => {
                return Err(TuneError::Stopped { id: id.clone(), reason });
            }
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                format!("panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("?"))
            }
        };
        log::warn!("candidate {id} for {:?} is left out for now: {reason}", self.problem.key);
        self.set_aside.insert(id.clone(), reason);
        Ok(None)
    }
}
