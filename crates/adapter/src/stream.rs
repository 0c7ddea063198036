//! A framework's stream, as its GPU's pool and tags serve it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use vramkit_core::{Allocator, Device, Error, RawStream, Result};
use vramkit_pool::{Pool, PoolStream};
use vramkit_sync::Mutex;

use crate::TagId;

/// What keeps a stream from being destroyed.
type Owner = Arc<dyn Any + Send + Sync>;

/// One stream of one pool. Each of its blocks keeps it open.
pub struct Lane<D: Device> {
    pub inner: PoolStream<D>,
    pub raw: RawStream,
    pub device: u32,
    pub tag: Option<TagId>,
    /// Last, so that the stream outlives its close.
    owner: Owner,
}

impl<D: Device> Lane<D> {
    pub fn pool(&self) -> &Pool<D> {
        self.inner.pool()
    }
}

/// A stream that an [`Adapter`](crate::Adapter) serves. It stays open until this value and all its
/// blocks are gone.
pub struct AdapterStream<D: Device> {
    pub(crate) untagged: Arc<Lane<D>>,
    tagged: Mutex<Vec<Arc<Lane<D>>>>,
}

impl<D: Device> AdapterStream<D> {
    /// # Safety
    ///
    /// `raw` belongs to the pool's device, and is not destroyed while `owner` lives.
    pub(crate) unsafe fn open(
        pool: &Pool<D>,
        device: u32,
        raw: RawStream,
        owner: Owner,
    ) -> Result<Self> {
        // SAFETY: the lane has the owner, and drops it after the close.
        let lane = Lane { inner: unsafe { pool.open(raw) }?, raw, device, tag: None, owner };
        Ok(Self { untagged: Arc::new(lane), tagged: Mutex::default() })
    }

    /// This stream's lane for the blocks of a tag, whose pool on this GPU is `pool`.
    pub(crate) fn lane_for(&self, tag: Option<TagId>, pool: &Pool<D>) -> Result<Arc<Lane<D>>> {
        if tag.is_none() {
            return Ok(self.untagged.clone());
        }
        pool.device().check_process()?;
        if !std::ptr::eq(pool.device(), self.untagged.pool().device()) {
            return Err(Error::invalid("the stream belongs to another adapter"));
        }
        let mut tagged = self.tagged.lock();
        if let Some(lane) = tagged.iter().find(|lane| lane.tag == tag) {
            return Ok(lane.clone());
        }
        let Lane { raw, device, ref owner, .. } = *self.untagged;
        // SAFETY: as in `open`, which was promised the same stream, device and owner.
        let inner = unsafe { pool.open(raw) }?;
        let lane = Arc::new(Lane { inner, raw, device, tag, owner: owner.clone() });
        tagged.push(lane.clone());
        Ok(lane)
    }

    pub(crate) fn check_device(&self, device: u32) -> Result<()> {
        match self.device() {
            own if own == device => Ok(()),
            own => Err(Error::invalid(format!(
                "the stream is on GPU {own}, and the memory on GPU {device}"
            ))),
        }
    }

    /// Its GPU's ordinal.
    pub fn device(&self) -> u32 {
        self.untagged.device
    }

    /// The driver's handle.
    pub fn raw(&self) -> RawStream {
        self.untagged.raw
    }
}

impl<D: Device> fmt::Debug for AdapterStream<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AdapterStream").field(&self.device()).field(&self.raw().0).finish()
    }
}
