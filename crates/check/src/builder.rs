use std::fmt;
use std::sync::Arc;

use vramkit_core::{Allocator, Result};
use vramkit_sync::complain;

use crate::shared::Shared;
use crate::{Checked, Finding};

pub struct Settings {
    pub band: u64,
    pub quarantine: u64,
    pub scan: u64,
    pub report: Box<dyn Fn(&Finding) + Send + Sync>,
}

/// The settings of a [`Checked`] allocator.
#[must_use]
pub struct CheckedBuilder<A> {
    inner: A,
    settings: Settings,
}

impl<A: Allocator> CheckedBuilder<A> {
    pub(crate) fn new(inner: A) -> Self {
        let report = Box::new(|finding: &Finding| complain!(Error, "{finding}"));
        Self {
            inner,
            settings: Settings { band: 512, quarantine: 64 << 20, scan: 1 << 20, report },
        }
    }

    /// The size of each guard band. The default is 512; wider bands catch longer strides.
    pub fn band(mut self, bytes: u64) -> Self {
        self.settings.band = bytes;
        self
    }

    /// The most freed memory that is held back, bands included. The default is 64 MiB.
    ///
    /// More catches later writes, and lets the host run further ahead. All of it is given up before
    /// a request fails.
    pub fn quarantine(mut self, bytes: u64) -> Self {
        self.settings.quarantine = bytes;
        self
    }

    /// How far into a freed block, from each end, to look for writes. The default is 1 MiB.
    ///
    /// These bytes are copied to the host. The whole block is poisoned in any case.
    pub fn scan(mut self, bytes: u64) -> Self {
        self.settings.scan = bytes;
        self
    }

    /// Gives each finding to `report` instead of the log.
    ///
    /// It runs under no lock, on the thread that made the finding, and often within a drop. If it
    /// owns a handle of this allocator, there is never a last one.
    pub fn on_finding(mut self, report: impl Fn(&Finding) + Send + Sync + 'static) -> Self {
        self.settings.report = Box::new(report);
        self
    }

    /// Makes the allocator, and one stream for its inspections.
    pub fn build(self) -> Result<Checked<A>> {
        Ok(Checked(Arc::new(Shared::new(self.inner, self.settings)?)))
    }
}

impl<A> fmt::Debug for CheckedBuilder<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckedBuilder")
            .field("band", &self.settings.band)
            .field("quarantine", &self.settings.quarantine)
            .field("scan", &self.settings.scan)
            .finish_non_exhaustive()
    }
}
