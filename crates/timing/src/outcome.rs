use std::cmp::Ordering;
use std::fmt;
use std::hash::BuildHasher;
use std::time::Duration;

use smol_str::SmolStr;

/// The name of one way to solve a problem. It must mean the same in every process.
///
/// Cloning allocates nothing. Shorter names come first, so that numbers are in their own order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CandidateId {
    /// A hash of the name. It comes first, so that unequal ids are told apart in one comparison.
    pub(crate) fingerprint: u64,
    name: SmolStr,
}

impl CandidateId {
    fn new(name: SmolStr) -> Self {
        Self { fingerprint: foldhash::quality::FixedState::default().hash_one(&*name), name }
    }

    /// The name as text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.name
    }
}

impl From<&str> for CandidateId {
    fn from(name: &str) -> Self {
        Self::new(name.into())
    }
}

impl From<String> for CandidateId {
    fn from(name: String) -> Self {
        Self::new(name.into())
    }
}

impl From<u64> for CandidateId {
    fn from(number: u64) -> Self {
        Self::new(smol_str::format_smolstr!("{number}"))
    }
}

impl PartialEq<&str> for CandidateId {
    fn eq(&self, name: &&str) -> bool {
        self.as_str() == *name
    }
}

impl Ord for CandidateId {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (own, other) = (self.as_str(), other.as_str());
        own.len().cmp(&other.len()).then_with(|| own.cmp(other))
    }
}

impl PartialOrd for CandidateId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for CandidateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl fmt::Display for CandidateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What is known of one candidate on one problem.
///
/// Of two outcomes a merge keeps the lesser: a failure, then the lower time, then less workspace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It fails, and would again, for this reason.
    Failed(Box<str>),
    /// It works.
    Timed {
        /// How long one run takes.
        time: Duration,
        /// The bytes of scratch memory that it needs.
        workspace: u64,
    },
    /// It has yet to run, so a budget that it fits in has no known winner.
    Untimed {
        /// The bytes of scratch memory that it needs.
        workspace: u64,
    },
}
