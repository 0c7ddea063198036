use std::sync::Arc;

use vramkit_sync::Mutex;

use crate::read_mostly::ReadMostly;
use crate::timings::{Table, merge_problem, merge_table};
use crate::{CacheFile, CandidateId, Choice, FileError, Miss, Outcome, Platform, Results, Timings};

/// The results of one platform, shared among threads. Clones are the same cache.
///
/// Results of other platforms that are merged in answer no lookup. They explain misses, and travel
/// on with each snapshot.
#[derive(Clone, Debug)]
pub struct Cache(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    platform: Platform,
    own: ReadMostly<Table>,
    others: Mutex<Timings>,
}

impl Cache {
    /// An empty cache.
    pub fn new(platform: Platform) -> Self {
        Self::holding(platform, Timings::new())
    }

    /// A cache with what [`CacheFile::load_or_empty`] gives.
    pub fn open(platform: Platform, file: &CacheFile) -> Self {
        Self::holding(platform, file.load_or_empty())
    }

    /// A cache that starts with `timings`.
    pub fn holding(platform: Platform, mut timings: Timings) -> Self {
        let own = ReadMostly::new(timings.tables.remove(&platform).unwrap_or_default());
        Self(Arc::new(Shared { platform, own, others: Mutex::new(timings) }))
    }

    /// The platform that lookups are for.
    pub fn platform(&self) -> &Platform {
        &self.0.platform
    }

    /// The fastest candidate that needs at most `budget` bytes of workspace. It allocates nothing.
    ///
    /// It misses while a candidate that fits has yet to run, as after tuning with a smaller budget.
    #[inline]
    pub fn best(&self, key: &str, budget: u64) -> Option<Choice> {
        self.with(key, |results| results.filter(|known| known.is_settled(budget))?.fastest(budget))
    }

    /// A copy of a problem's results, or why there are none.
    pub fn lookup(&self, key: &str) -> Result<Results, Miss> {
        let own = self.with(key, |results| results.cloned());
        own.map_or_else(|| self.0.others.lock().lookup(self.platform(), key).cloned(), Ok)
    }

    #[inline]
    pub(crate) fn with<R>(&self, key: &str, read: impl FnOnce(Option<&Results>) -> R) -> R {
        read(self.0.own.read().get(key))
    }

    /// Merges in outcomes of one problem that were measured now.
    pub fn record<Id: Into<CandidateId>>(
        &self,
        key: &str,
        outcomes: impl IntoIterator<Item = (Id, Outcome)>,
    ) {
        let results = Results::from_iter(outcomes);
        merge_problem(&mut self.0.own.write(), key, &results);
    }

    /// Merges in `timings`, such as those of another rank.
    pub fn merge(&self, timings: &Timings) {
        for (platform, table) in &timings.tables {
            if platform == self.platform() {
                merge_table(&mut self.0.own.write(), table);
            } else {
                self.0.others.lock().merge_table(platform, table);
            }
        }
    }

    /// A copy of all that the cache holds.
    pub fn snapshot(&self) -> Timings {
        let mut timings = self.0.others.lock().clone();
        timings.merge_table(self.platform(), &self.0.own.read());
        timings
    }

    /// Merges the cache into `file`, and takes in what others have saved there.
    pub fn save(&self, file: &CacheFile) -> Result<(), FileError> {
        self.merge(&file.save(&self.snapshot())?.timings);
        Ok(())
    }
}
