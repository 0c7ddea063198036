use std::hash::Hash;

/// A fast hasher for keys that the program makes itself, such as ids and addresses.
pub type FastHash = foldhash::fast::FixedState;

/// A table that threads share, locked in parts so that different keys seldom wait for each other.
///
/// The closures run under a lock, so they must not use the same map. Values that a method gives
/// back are dropped outside the lock.
#[derive(Debug)]
pub struct Map<K: Eq + Hash, V> {
    #[cfg(not(loom))]
    entries: dashmap::DashMap<K, V, FastHash>,
    // loom cannot see inside dashmap, so it gets a table with the same guarantees.
    #[cfg(loom)]
    entries: crate::Mutex<std::collections::HashMap<K, V, FastHash>>,
}

impl<K: Eq + Hash, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { entries: Default::default() }
    }
}

impl<K: Eq + Hash, V> Map<K, V> {
    /// Sets the value of `key`, and gives the one it had.
    #[inline]
    pub fn insert(&self, key: K, value: V) -> Option<V> {
        self.entries().insert(key, value)
    }

    /// Calls `then` with the value of `key`, which `make` gives if there is none.
    #[inline]
    pub fn get_or_insert_with<R>(
        &self,
        key: K,
        make: impl FnOnce() -> V,
        then: impl FnOnce(&mut V) -> R,
    ) -> R {
        then(&mut *self.entries().entry(key).or_insert_with(make))
    }

    /// Calls `read` with the value of `key`, if it has one.
    #[inline]
    pub fn with<R>(&self, key: &K, read: impl FnOnce(&V) -> R) -> Option<R> {
        #[cfg(not(loom))]
        return self.entries.get(key).as_deref().map(read);
        #[cfg(loom)]
        return self.entries().get(key).map(read);
    }

    /// Calls `change` with the value of `key`, if it has one.
    #[inline]
    pub fn with_mut<R>(&self, key: &K, change: impl FnOnce(&mut V) -> R) -> Option<R> {
        Some(change(&mut *self.entries().get_mut(key)?))
    }

    /// Takes the value of `key` out.
    #[inline]
    pub fn remove(&self, key: &K) -> Option<V> {
        self.remove_if(key, |_| true)
    }

    /// Takes the value of `key` out if `decide`, which may change it, says so.
    #[inline]
    pub fn remove_if(&self, key: &K, decide: impl FnOnce(&mut V) -> bool) -> Option<V> {
        #[cfg(not(loom))]
        return self.entries.remove_if_mut(key, |_, value| decide(value)).map(|(_, value)| value);
        #[cfg(loom)]
        {
            let mut entries = self.entries();
            decide(entries.get_mut(key)?).then(|| entries.remove(key))?
        }
    }

    /// Calls `visit` with each entry, in no order. Entries that come or go meanwhile may be missed.
    pub fn for_each(&self, mut visit: impl FnMut(&K, &V)) {
        #[cfg(not(loom))]
        self.entries.iter().for_each(|entry| visit(entry.key(), entry.value()));
        #[cfg(loom)]
        self.entries().iter().for_each(|(key, value)| visit(key, value));
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[cfg(not(loom))]
    fn entries(&self) -> &dashmap::DashMap<K, V, FastHash> {
        &self.entries
    }

    #[cfg(loom)]
    fn entries(&self) -> crate::MutexGuard<'_, std::collections::HashMap<K, V, FastHash>> {
        self.entries.lock()
    }
}
