//! Who sees the pages, and at what addresses: views, peers and visitors.

use std::sync::Arc;

use vramkit_core::{
    Device, DeviceError, DeviceErrorKind, DevicePtr, DeviceResult, Region, RegionVisitor, Result,
    VisitorId,
};
use vramkit_heap::Span;

use super::{Mode, Pages};
use crate::memory::addresses::Zone;
use crate::memory::{View, address};

pub fn region(device: &dyn Device, mapping: Span) -> Region {
    Region { ptr: address(mapping.start), bytes: mapping.len(), device: device.info().ordinal }
}

impl Pages {
    pub fn add_visitor(&mut self, visitor: &Arc<dyn RegionVisitor>) -> Result<VisitorId> {
        let present = Vec::from_iter(self.mappings().map(|mapping| region(&*self.device, mapping)));
        self.visitors.add(visitor.clone(), present)
    }

    /// Gives another device access to every present and future mapping.
    pub fn add_reader(&mut self, ordinal: u32) -> DeviceResult<()> {
        if self.readers.contains(&ordinal) {
            return Ok(());
        }
        if self.mode == Mode::Plain {
            let message = "peer access to plain allocations is a setting of the peer's context";
            return Err(DeviceError::new(DeviceErrorKind::Unsupported, message));
        }
        self.mappings().try_for_each(|mapping| self.grant_to(ordinal, mapping))?;
        self.readers.push(ordinal);
        Ok(())
    }

    pub(super) fn grant(&self, mappings: Span) -> DeviceResult<()> {
        self.readers.iter().try_for_each(|&reader| self.grant_to(reader, mappings))
    }

    fn grant_to(&self, reader: u32, mappings: Span) -> DeviceResult<()> {
        // SAFETY: the span is a run of whole mappings of this device.
        unsafe { self.device.grant_access(DevicePtr(mappings.start), mappings.len(), reader) }
    }

    /// Maps runs of whole pages side by side into `view`, whose addresses this takes.
    ///
    /// After a failure the view may be mapped in part, and must be unmapped.
    pub fn map_view(&mut self, view: &mut View) -> Result<()> {
        let len = view.runs.iter().map(|run| run.len()).sum();
        view.span = self.addresses.take(&*self.device, self.growth, Zone::Views, len, len)?;
        let (mut alias, mut aliases) = (Span::new(view.span.start, 0), Vec::new());
        for run in &view.runs {
            for (start, page) in self.pages.range_mut(run.start..run.end) {
                let handle = page.handle.expect("only mapped pages are stitched");
                alias = Span::new(alias.end, page.end - start);
                // SAFETY: the page is held, and the addresses are reserved and vacant.
                unsafe { self.device.map(DevicePtr(alias.start), alias.len(), handle) }?;
                page.aliases.push(alias.start);
                aliases.extend((!self.visitors.is_empty()).then_some(alias));
            }
        }
        self.grant(view.span)?;
        aliases.into_iter().try_for_each(|alias| self.visitors.mapped(region(&*self.device, alias)))
    }
}
