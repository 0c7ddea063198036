//! Named groups of blocks, on any GPU, that sleep and wake together.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::num::NonZeroU32;
use std::sync::Arc;

use vramkit_core::{Device, PinHost, Result};
use vramkit_pool::{Contents, Pool, Tag};

use crate::{Adapter, Gpu};

thread_local!(static CURRENT: Cell<Option<TagId>> = const { Cell::new(None) });

/// A tag of one [`Adapter`]. On each GPU its blocks are those of a [`Tag`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TagId(NonZeroU32);

impl TagId {
    /// The tag that this thread's new blocks get.
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Sets the tag of this thread's new blocks, and gives the one that it had.
    pub fn replace_current(tag: Option<Self>) -> Option<Self> {
        CURRENT.replace(tag)
    }
}

impl<D: Device> Gpu<D> {
    pub(crate) fn sleeping_tags(&self) -> Vec<TagId> {
        let tags = self.tags.lock().clone();
        tags.into_iter().filter(|(_, tag)| tag.is_asleep()).map(|(id, _)| id).collect()
    }
}

impl<D: PinHost> Adapter<D> {
    /// The tag with this name, which the first call makes. It lives as long as the adapter.
    pub fn tag(&self, name: &str) -> Result<TagId> {
        self.check_process()?;
        let mut names = self.tag_names.lock();
        let index = names.iter().position(|known| known == name).unwrap_or_else(|| {
            names.push(name.into());
            names.len() - 1
        });
        Ok(TagId(NonZeroU32::MIN.saturating_add(index as u32)))
    }

    /// The names of all tags, oldest first.
    pub fn tag_names(&self) -> Result<Vec<String>> {
        self.check_process().map(|()| self.tag_names.lock().clone())
    }

    /// Does [`Tag::sleep`] on each GPU in turn, up to the first failure.
    ///
    /// The tickets of the tag's exported blocks are withdrawn first, so only an open import keeps
    /// it awake.
    ///
    /// # Safety
    ///
    /// As for [`Tag::sleep`].
    pub unsafe fn sleep(&self, tag: TagId, contents: Contents) -> Result<()> {
        let parts = self.parts_of(tag)?;
        let mut ledger = self.ledger.lock();
        let tagged = ledger.entries.values_mut().filter(|entry| entry.lane.tag == Some(tag));
        let exports = Vec::from_iter(tagged.filter_map(|entry| entry.rare.as_mut()?.export.take()));
        drop((ledger, exports));
        self.parking.release(true);
        // SAFETY: the caller's promise.
        parts.iter().try_for_each(|part| unsafe { part.sleep(contents) })
    }

    /// Does [`Tag::wake`] on each GPU in turn, up to the first failure.
    pub fn wake(&self, tag: TagId) -> Result<()> {
        self.parts_of(tag)?.iter().try_for_each(|part| part.wake())
    }

    /// The tag on each GPU where it has had blocks.
    pub fn parts_of(&self, tag: TagId) -> Result<Vec<Arc<Tag<D>>>> {
        Ok(self.gpus()?.iter().filter_map(|gpu| gpu.tags.lock().get(&tag).cloned()).collect())
    }

    #[cold]
    pub(crate) fn pool_of(&self, device: u32, tag: Option<TagId>) -> Result<Pool<D>> {
        let gpu = self.gpu(device)?;
        let pool = gpu.pool()?;
        let Some(tag) = tag else { return Ok(pool.clone()) };
        Ok(match gpu.tags.lock().entry(tag) {
            Entry::Occupied(known) => known.get().pool().clone(),
            Entry::Vacant(slot) => slot.insert(Arc::new(pool.tag()?)).pool().clone(),
        })
    }
}
