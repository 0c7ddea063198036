use std::collections::BTreeMap;
use std::sync::Arc;

use vramkit_core::{Device, DeviceError, DeviceErrorKind, DevicePtr, DeviceResult, RawPage};
use vramkit_heap::Span;

use super::addresses::{Addresses, Zone};
use super::{COLOUR_SHIFT, View, address};
use crate::lane::Class;
use crate::policy::{ALIGNMENT, Growth};

struct Page {
    end: u64,
    /// `None` for a plain allocation.
    handle: Option<RawPage>,
    /// Where views map it.
    aliases: Vec<u64>,
}

/// A page that is of no further use, and that a failing driver has not yet taken back.
struct Leftover {
    handle: RawPage,
    len: u64,
    mapped_at: Option<u64>,
}

/// All the memory that the pool holds, by home position.
pub struct Pages {
    device: Arc<dyn Device>,
    pages: BTreeMap<u64, Page>,
    leftovers: Vec<Leftover>,
    /// `None` where the memory comes as plain allocations.
    addresses: Option<Addresses>,
    /// The ordinals of the devices that get access to every mapping.
    readers: Vec<u32>,
    pub growth: Growth,
    pub held: u64,
    pub peak_held: u64,
}

impl Pages {
    /// Reserves addresses `batch` at a time. Without a batch, or any addresses, allocations are plain.
    pub fn new(device: Arc<dyn Device>, growth: Growth, batch: Option<u64>) -> DeviceResult<Self> {
        let mut addresses = batch.map(Addresses::new);
        if let Some(Err(error)) =
            addresses.as_mut().map(|new| new.reserve(&*device, growth, Zone::Home(Class::Large), 1))
        {
            if !matches!(
                error.kind(),
                DeviceErrorKind::OutOfAddresses | DeviceErrorKind::Unsupported
            ) {
                return Err(error);
            }
            addresses = None;
        }
        let readers = vec![device.info().ordinal];
        Ok(Self {
            device,
            pages: BTreeMap::new(),
            leftovers: Vec::new(),
            addresses,
            readers,
            growth,
            held: 0,
            peak_held: 0,
        })
    }

    pub fn can_stitch(&self) -> bool {
        self.addresses.is_some()
    }

    /// Where growth for a block of `request` bytes would begin, if that is known.
    pub fn frontier(&self, request: u64) -> Option<u64> {
        self.addresses.as_ref()?.peek(Zone::Home(Class::Large), self.growth.round_up(request))
    }

    /// The page that has the held byte at `position`.
    fn page_at(&self, position: u64) -> Span {
        let (&start, page) =
            self.pages.range(..=position).next_back().expect("heaps have only held bytes");
        Span { start, end: page.end }
    }

    /// The pages that held `span` touches.
    pub fn around(&self, span: Span) -> Span {
        Span { start: self.page_at(span.start).start, end: self.page_at(span.end - 1).end }
    }

    /// From the first page boundary of held `span` to its last, if it has one.
    pub fn within(&self, span: Span) -> Option<Span> {
        let first = self.page_at(span.start);
        let last = if span.end <= first.end { first } else { self.page_at(span.end - 1) };
        let start = if first.start == span.start { first.start } else { first.end };
        let end = if last.end == span.end { last.end } else { last.start };
        (start <= end).then_some(Span { start, end })
    }

    pub fn pages_in(&self, span: Span) -> impl DoubleEndedIterator<Item = Span> {
        self.pages.range(span.start..span.end).map(|(&start, page)| Span { start, end: page.end })
    }

    /// Takes `len` more bytes in one stretch, for a block of `request` bytes, or else nothing.
    pub fn grow(&mut self, class: Class, len: u64, request: u64) -> DeviceResult<Span> {
        let Some(addresses) = &mut self.addresses else { return self.grow_plain(len) };
        let room = self.growth.round_up(request).max(len);
        let span = addresses.take(&*self.device, self.growth, Zone::Home(class), len, room)?;
        let page =
            if class == Class::Small { len } else { self.growth.page(self.held + len, request) };
        let mut made = Span::new(span.start, 0);
        let mut add_pages = || {
            for left in (1..=len.div_ceil(page)).rev() {
                let next = Span::new(made.end, self.growth.round_up((span.end - made.end) / left));
                self.add_page(next)?;
                made.end = next.end;
            }
            self.grant(span)
        };
        if let Err(error) = add_pages() {
            self.vacate(Span { start: made.end, end: span.end });
            for page in self.pages_in(made).collect::<Vec<_>>() {
                self.discard(page.start, true);
            }
            return Err(error);
        }
        Ok(span)
    }

    fn add_page(&mut self, span: Span) -> DeviceResult<()> {
        let handle = self.device.create_page(span.len())?;
        self.hold(span.len());
        // SAFETY: the page is new, and the addresses are reserved and vacant.
        if let Err(error) = unsafe { self.device.map(DevicePtr(span.start), span.len(), handle) } {
            self.give_up(Leftover { handle, len: span.len(), mapped_at: None });
            return Err(error);
        }
        self.pages
            .insert(span.start, Page { end: span.end, handle: Some(handle), aliases: Vec::new() });
        Ok(())
    }

    fn grow_plain(&mut self, len: u64) -> DeviceResult<Span> {
        let at = self.device.allocate_plain(len)?;
        if !ALIGNMENT.divides(at.0) {
            // SAFETY: the allocation is new, and nothing has used it.
            unsafe { self.device.free_plain(at) }?;
            let message = format!(
                "the driver's allocation of {len} bytes at {at:?} is not aligned to {}",
                ALIGNMENT.get()
            );
            return Err(DeviceError::new(DeviceErrorKind::Unsupported, message));
        }
        let touches = |span: &Span| {
            self.pages
                .range(..=span.end)
                .next_back()
                .is_some_and(|(_, page)| page.end >= span.start)
        };
        let mut colours = (0..3).map(|colour| Span::new(colour << COLOUR_SHIFT | at.0, len));
        let span =
            colours.find(|span| !touches(span)).expect("two neighbours have at most two colours");
        self.pages.insert(span.start, Page { end: span.end, handle: None, aliases: Vec::new() });
        self.hold(len);
        Ok(span)
    }

    fn hold(&mut self, len: u64) {
        self.held += len;
        self.peak_held = self.peak_held.max(self.held);
    }

    fn grant(&self, mapped: Span) -> DeviceResult<()> {
        // SAFETY: the span is a run of whole mappings of this device.
        let grant = |&reader| unsafe {
            self.device.grant_access(DevicePtr(mapped.start), mapped.len(), reader)
        };
        self.readers.iter().try_for_each(grant)
    }

    /// Gives another device access to every present and future mapping.
    pub fn add_reader(&mut self, ordinal: u32) -> DeviceResult<()> {
        if self.readers.contains(&ordinal) {
            return Ok(());
        }
        if !self.can_stitch() {
            let message = "peer access to plain allocations is a setting of the peer's context, not of the pool";
            return Err(DeviceError::new(DeviceErrorKind::Unsupported, message));
        }
        for (&start, page) in &self.pages {
            for &at in page.aliases.iter().chain([&start]) {
                // SAFETY: each is one whole mapping of this device.
                unsafe { self.device.grant_access(DevicePtr(at), page.end - start, ordinal) }?;
            }
        }
        self.readers.push(ordinal);
        Ok(())
    }

    fn vacate(&mut self, span: Span) {
        if let Some(addresses) = &mut self.addresses {
            addresses.give_back(span);
        }
    }

    /// Maps runs of whole pages side by side into `view`, whose addresses this takes.
    ///
    /// After a failure the view may be mapped in part, and must be unmapped.
    pub fn map_view(&mut self, view: &mut View) -> DeviceResult<()> {
        let len = view.runs.iter().map(|run| run.len()).sum();
        let addresses = self.addresses.as_mut().expect("only mapped pages are stitched");
        view.span = addresses.take(&*self.device, self.growth, Zone::Views, len, len)?;
        let mut at = view.span.start;
        for run in &view.runs {
            for (start, page) in self.pages.range_mut(run.start..run.end) {
                let handle = page.handle.expect("only mapped pages are stitched");
                // SAFETY: the page is held, and the addresses are reserved and vacant.
                unsafe { self.device.map(DevicePtr(at), page.end - start, handle) }?;
                page.aliases.push(at);
                at += page.end - start;
            }
        }
        self.grant(view.span)
    }

    /// Unmaps what is left of a view. It may be called again after a failure.
    ///
    /// # Safety
    ///
    /// No block is in the view, and all work that used it has ended.
    pub unsafe fn unmap_view(&mut self, view: &View) -> DeviceResult<()> {
        for run in &view.runs {
            for (start, page) in self.pages.range_mut(run.start..run.end) {
                if let Some(index) =
                    page.aliases.iter().position(|&at| view.span.covers(Span::new(at, 1)))
                {
                    // SAFETY: the caller's promise; an alias is one whole mapping.
                    unsafe { self.device.unmap(DevicePtr(page.aliases[index]), page.end - start) }?;
                    page.aliases.swap_remove(index);
                }
            }
        }
        self.vacate(view.span);
        Ok(())
    }

    /// Gives a page back. After a failure it is still usable at its home, though not in its views.
    ///
    /// # Safety
    ///
    /// No block is in the page, and all work that used it has ended.
    pub unsafe fn release(&mut self, span: Span) -> DeviceResult<()> {
        let page = self.pages.get_mut(&span.start).expect("only held pages are released");
        // SAFETY: the caller's promise covers every address of the page.
        unsafe {
            while let Some(&alias) = page.aliases.last() {
                self.device.unmap(DevicePtr(alias), span.len())?;
                page.aliases.pop();
            }
            match page.handle {
                Some(_) => self.device.unmap(address(span.start), span.len())?,
                None => self.device.free_plain(address(span.start))?,
            }
        }
        self.discard(span.start, false);
        Ok(())
    }

    /// Forgets a page that no work uses and no view maps.
    fn discard(&mut self, start: u64, mapped: bool) {
        let Some(Page { end, handle, .. }) = self.pages.remove(&start) else { return };
        if !mapped {
            self.vacate(Span { start, end });
        }
        match handle {
            Some(handle) => self.give_up(Leftover {
                handle,
                len: end - start,
                mapped_at: mapped.then_some(start),
            }),
            None => self.held -= end - start,
        }
    }

    fn give_up(&mut self, mut page: Leftover) {
        let unmap = |&mut at: &mut u64| {
            // SAFETY: no work uses a leftover's mapping.
            unsafe { self.device.unmap(DevicePtr(at), page.len) }.is_ok()
        };
        if let Some(at) = page.mapped_at.take_if(unmap) {
            self.vacate(Span::new(at, page.len));
        }
        // SAFETY: the handle is forgotten once this succeeds.
        if page.mapped_at.is_none() && unsafe { self.device.release_page(page.handle) }.is_ok() {
            self.held -= page.len;
        } else {
            self.leftovers.push(page);
        }
    }

    /// Tries again to give back what the driver failed to take.
    pub fn retry_leftovers(&mut self) {
        for page in std::mem::take(&mut self.leftovers) {
            self.give_up(page);
        }
    }

    /// Gives back every page and address, as far as the driver lets it.
    ///
    /// # Safety
    ///
    /// All work that used the memory has ended, and none will follow.
    pub unsafe fn release_all(&mut self) {
        for page in self.pages_in(Span::new(0, u64::MAX)).collect::<Vec<_>>() {
            // SAFETY: the caller's promise. Nobody would try a second time, so this does.
            let _ = unsafe { self.release(page).or_else(|_| self.release(page)) };
        }
        self.retry_leftovers();
        if let Some(mut addresses) = self.addresses.take() {
            // SAFETY: the addresses are this device's, and are dropped here.
            unsafe { addresses.release(&*self.device) };
        }
    }
}
