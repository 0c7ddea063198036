use std::sync::{Arc, LazyLock};

use vramkit_sync::{Map, Mutex};

use crate::{Platform, Timings};

type Opaque = Mutex<Option<Vec<u8>>>;

/// Timings by name, for parts of a program that do not know each other.
///
/// A lookup gives a private copy and an upsert merges, so writers never lose each other's results.
/// Both take time in proportion to the timings. For hits, put a [`Cache`](crate::Cache) on a copy.
///
/// ```
/// use vramkit_timing::{Outcome, Platform, Registry};
///
/// let platform = Platform::new("H100", "cuDNN 9.14");
/// let mut timings = Registry::global().lookup("conv");
/// timings.record(&platform, "3x3", [(7, Outcome::Failed("not supported".into()))]);
/// Registry::global().upsert("conv", &timings);
/// assert_eq!(Registry::global().lookup("conv").len(), 1);
/// ```
#[derive(Debug, Default)]
pub struct Registry {
    timings: Map<String, Timings>,
    /// Each has a lock of its own, as the caller's merge may be slow or use the registry.
    opaque: Map<(String, Platform), Arc<Opaque>>,
}

impl Registry {
    /// An empty registry of the caller's own.
    pub fn new() -> Self {
        Self::default()
    }

    /// The registry of the process.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Registry> = LazyLock::new(Registry::new);
        &GLOBAL
    }

    /// A copy of the timings with this name. An unknown name gives none, and stays unknown.
    pub fn lookup(&self, name: &str) -> Timings {
        self.timings.with(&name.into(), Timings::clone).unwrap_or_default()
    }

    /// Merges `timings` into those with this name, in one step.
    pub fn upsert(&self, name: &str, timings: &Timings) {
        self.timings.get_or_insert_with(name.into(), Timings::new, |known| known.merge(timings));
    }

    /// The names of all timings, in order.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.timings.for_each(|name, _| names.push(name.clone()));
        names.sort_unstable();
        names
    }

    /// A copy of another library's own cache, such as TensorRT's.
    pub fn lookup_opaque(&self, name: &str, platform: &Platform) -> Option<Vec<u8>> {
        self.opaque.with(&(name.into(), platform.clone()), Arc::clone)?.lock().clone()
    }

    /// Stores another library's own cache. If one is there, it stores `merge(stored, bytes)`.
    ///
    /// Merges of one cache take turns, so `merge` must not use that same cache. If it fails or
    /// panics, the stored bytes stay.
    pub fn upsert_opaque<E>(
        &self,
        name: &str,
        platform: &Platform,
        bytes: &[u8],
        merge: impl FnOnce(&[u8], &[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let key = (name.into(), platform.clone());
        let slot = self.opaque.get_or_insert_with(key, Arc::default, |slot| slot.clone());
        let mut stored = slot.lock();
        *stored = Some(match &*stored {
            Some(stored) => merge(stored, bytes)?,
            None => bytes.into(),
        });
        Ok(())
    }
}
