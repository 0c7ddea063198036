//! What the handles and lanes of one allocator share: its blocks, and the findings about them.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use vramkit_core::{Allocator, DevicePtr, Error, Result, Stream, Visitors};
use vramkit_sync::atomic::AtomicU64;
use vramkit_sync::atomic::Ordering::Relaxed;
use vramkit_sync::{Map, Mutex, Queue, complain};

use crate::builder::Settings;
use crate::order::{Driver, Work};
use crate::quarantine::{Freed, Quarantine};
use crate::record::Record;
use crate::{BlockInfo, Damage, Finding};

/// How much damage waits for the next check. A program that never asks must not grow.
const MOST_UNREAD: usize = 1024;

/// How many stalled blocks a free looks at. With more than one, they leave faster than they come.
const REVISITS: usize = 2;

/// How often the quarantine gives way for one request. Other threads may refill it for ever.
const ROUNDS: usize = 64;

/// How often the last inspection is tried, as it has no caller to try again.
const LAST_TRIES: usize = 4;

pub struct Shared<A: Allocator> {
    pub inner: Arc<A>,
    pub driver: Driver,
    pub settings: Settings,
    last_id: AtomicU64,
    /// How many blocks have left the quarantine.
    released: AtomicU64,
    /// In the child of a fork they may be half changed, so they are forgotten there.
    tables: ManuallyDrop<Tables<A>>,
}

struct Tables<A: Allocator> {
    live: Map<DevicePtr, Record>,
    quarantine: Mutex<Quarantine<A>>,
    /// Freed blocks on their way to the quarantine.
    arrivals: Queue<Freed>,
    unread: Mutex<Vec<Damage>>,
}

impl<A: Allocator> Shared<A> {
    pub fn new(inner: A, settings: Settings) -> Result<Self> {
        let inner = Arc::new(inner);
        let quarantine = Mutex::new(Quarantine::new(Stream::new(inner.clone())?, settings.scan));
        let (live, arrivals, unread, last_id, released) = Default::default();
        let tables = ManuallyDrop::new(Tables { live, quarantine, arrivals, unread });
        Ok(Self { driver: Driver::of(inner.clone()), inner, settings, last_id, released, tables })
    }

    pub fn live(&self) -> &Map<DevicePtr, Record> {
        &self.tables.live
    }

    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// Repeats `attempt` for as long as it runs out of memory and the quarantine gives some back.
    pub fn giving_way<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for _ in 1..ROUNDS {
            // Another thread may be the one to empty the quarantine, which counts just as well.
            let released = self.released.load(Relaxed);
            let outcome = attempt();
            let Err(Error::OutOfMemory(_)) = outcome else { return outcome };
            self.flush()?;
            if self.released.load(Relaxed) == released {
                return outcome;
            }
        }
        attempt()
    }

    /// # Safety
    ///
    /// As for [`Quarantine::admit`].
    pub unsafe fn hold_back(&self, freed: Freed) {
        self.tables.arrivals.push(freed);
        // The quarantine frees under its lock, which may run a visitor or wait for one.
        if Visitors::check_not_visiting().is_err() {
            return;
        }
        self.with_quarantine(|quarantine| {
            quarantine.revisit(REVISITS, &self.driver);
            // The free itself has succeeded. What cannot leave now leaves at a later call.
            let _ = self.shrink(quarantine, self.settings.quarantine);
        });
    }

    pub fn flush(&self) -> Result<()> {
        Visitors::check_not_visiting()?;
        self.with_quarantine(|quarantine| {
            quarantine.revisit(usize::MAX, &self.driver);
            self.shrink(quarantine, 0)
        })
    }

    pub fn check(&self) -> Result<Vec<Damage>> {
        self.with_quarantine(|quarantine| {
            for record in self.records() {
                let work = Work::of(record.users.clone(), &self.driver);
                // SAFETY: the record was in the table just now.
                unsafe { quarantine.inspect_live(&record, &work) }?;
            }
            quarantine.revisit(usize::MAX, &self.driver);
            quarantine.inspect_freed()
        })?;
        Ok(std::mem::take(&mut self.tables.unread.lock()))
    }

    pub fn leaks(&self) -> Vec<BlockInfo> {
        self.records().into_iter().map(|record| record.info).collect()
    }

    /// The live blocks, oldest first.
    fn records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        self.live().for_each(|_, record| records.push(record.clone()));
        records.sort_unstable_by_key(|record| record.info.id);
        records
    }

    fn shrink(&self, quarantine: &mut Quarantine<A>, bytes: u64) -> Result<()> {
        while quarantine.release_above(bytes)? {
            self.released.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Runs `action` under the lock, and reports what it has found outside it.
    fn with_quarantine<T>(&self, action: impl FnOnce(&mut Quarantine<A>) -> T) -> T {
        let mut quarantine = self.tables.quarantine.lock();
        while let Some(freed) = self.tables.arrivals.pop() {
            // SAFETY: the caller of `hold_back` has promised this.
            unsafe { quarantine.admit(freed) };
        }
        let result = action(&mut quarantine);
        let found = quarantine.take_found();
        let mut unread = self.tables.unread.lock();
        let room = MOST_UNREAD - unread.len();
        unread.extend(found.iter().take(room).cloned());
        drop((unread, quarantine));
        found.into_iter().for_each(|damage| (self.settings.report)(&Finding::Damage(damage)));
        result
    }
}

impl<A: Allocator> Drop for Shared<A> {
    fn drop(&mut self) {
        // The blocks of a forked child are the parent's to report.
        if self.driver.check_process().is_err() {
            return;
        }
        let mut checked = self.check();
        for _ in 1..LAST_TRIES {
            checked = checked.or_else(|_| self.check());
        }
        // A driver that shuts down before a static is dropped is no fault of the program's.
        match checked {
            Err(error) if !error.is_final() => {
                complain!(Error, "some blocks were never inspected: {error}");
            }
            _ => {}
        }
        self.leaks().into_iter().for_each(|block| (self.settings.report)(&Finding::Leak(block)));
        // SAFETY: the tables are dropped only here.
        unsafe { ManuallyDrop::drop(&mut self.tables) };
    }
}
