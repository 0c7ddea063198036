//! Who has which physical bytes, and whether new work on them is in order.

use std::collections::BTreeMap;

use vramkit_core::{DevicePtr, DeviceResult, RawStream};

use crate::addresses::Span;
use crate::machine::State;
use crate::memory::Piece;
use crate::timeline::{Launch, Uses};
use crate::work::{Access, Action, Work};
use crate::{Fault, Handle};

#[derive(Clone, Copy)]
pub(crate) struct Block {
    at: DevicePtr,
    /// Later claims have higher ids.
    pub id: u64,
    /// The capture that it was claimed in.
    capture: Option<u64>,
}

/// The present or last holder of some physical bytes.
#[derive(Clone)]
pub(crate) struct Tenant {
    /// `None` for bytes that were used without a claim.
    pub block: Option<Block>,
    pub uses: Uses,
}

/// The id and the span of each live block, by address.
#[derive(Default)]
pub(crate) struct Blocks(BTreeMap<DevicePtr, (u64, Span)>);

impl Blocks {
    pub fn overlapping(&self, span: Span) -> Option<DevicePtr> {
        let (&at, (_, last)) = self.0.range(..DevicePtr(span.end())).next_back()?;
        (last.end() > span.at.0).then_some(at)
    }

    fn is_live(&self, block: &Block) -> bool {
        self.0.get(&block.at).is_some_and(|&(id, _)| id == block.id)
    }
}

/// Where and when the work that a graph replays was captured.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub capture: u64,
    /// Blocks with higher ids were claimed afterwards.
    pub id: u64,
}

enum Verdict {
    /// The bytes belong to the program's own block, where order is its own business.
    Own,
    /// The bytes may be written after their tenant's work.
    Vacant,
    /// The bytes of a graph have gone to someone else.
    Taken,
}

impl Tenant {
    fn verdict(&self, blocks: &Blocks, replayed: Option<Origin>) -> Verdict {
        let Some(block) = self.block else { return Verdict::Vacant };
        let live = blocks.is_live(&block);
        match replayed {
            // Graphs that never run together may share the bytes that they have released.
            Some(_) if !live && block.capture.is_some() => Verdict::Vacant,
            Some(origin) if block.id > origin.id && block.capture != Some(origin.capture) => {
                Verdict::Taken
            }
            None if !live => Verdict::Vacant,
            _ => Verdict::Own,
        }
    }
}

impl State {
    pub fn claim(&mut self, device: usize, stream: RawStream, span: Span) {
        let id = self.new_id();
        let work = Work { device, span, action: Action::Touch };
        if let Ok(index) = self.usable_stream(device, stream)
            && let Ok(accesses) = self.accesses_of(work)
        {
            let block = Block { at: span.at, id, capture: self.capture_of(index) };
            let former = self.replace_tenants(block, &accesses[0].pieces);
            self.blocks.0.insert(span.at, (id, span));
            if !self.follows_tenants(index, span.at, &former) {
                self.faults.report(Fault::ReusedTooEarly { at: span.at });
            }
            self.queue(index, work, accesses);
        } else {
            // Even a faulty block is live, so that its release is not a second fault.
            self.blocks.0.insert(span.at, (id, span));
        }
    }

    fn follows_tenants(&mut self, index: usize, at: DevicePtr, former: &[Tenant]) -> bool {
        if self.capture_of(index).is_some() {
            return self.inherit_in_capture(index, at, former);
        }
        self.follow_implicitly(index);
        former.iter().all(|tenant| tenant.uses.precede(&self.streams[index].clock, &self.timeline))
    }

    pub fn touch(&mut self, device: usize, stream: RawStream, at: DevicePtr) -> DeviceResult<()> {
        let Some(&(_, span)) = self.blocks.0.get(&at) else {
            return Err(self.faults.unknown(Handle::Block(at)));
        };
        self.submit(stream, Work { device, span, action: Action::Touch })
    }

    pub fn release(&mut self, at: DevicePtr) {
        if self.blocks.0.remove(&at).is_none() {
            self.faults.report(Fault::UnknownHandle(Handle::Block(at)));
        }
    }

    /// Makes `block` the tenant of `pieces`, and gives the former tenants that are not live.
    fn replace_tenants(&mut self, block: Block, pieces: &[Piece]) -> Vec<Tenant> {
        let (mut former, mut clash) = (Vec::new(), None);
        for piece in pieces {
            let tenants = &mut self.memory.page(piece).tenants;
            let mut uses = Uses::default();
            for (_, tenant) in tenants.overlapping(piece.in_page.clone()) {
                // A block can meet itself, through two mappings of one page.
                match tenant.block.filter(|old| old.id == block.id || self.blocks.is_live(old)) {
                    Some(live) => clash = Some(live.at),
                    None => former.push(tenant.clone()),
                }
                // A capture runs nothing, so the old work stays the last on these bytes.
                if block.capture.is_some() {
                    uses.merge(&tenant.uses);
                }
            }
            tenants.replace(piece.in_page.clone(), Tenant { block: Some(block), uses });
        }
        if let Some(other) = clash {
            self.faults.report(Fault::SharedBytes { at: block.at, other });
        }
        former
    }

    /// Checks one access of a launch against the tenants of its bytes, and adds it to their uses.
    pub fn note_access(
        &mut self,
        index: usize,
        launch: &Launch,
        access: &Access,
        replayed: Option<Origin>,
    ) {
        let clock = &self.streams[index].clock;
        let timeline = &self.timeline;
        let (at, mut fault) = (access.span.at, None);
        for piece in &access.pieces {
            self.memory.mapping(piece).uses.add(launch, clock, timeline);
            let tenants = &mut self.memory.page(piece).tenants;
            tenants.retain(piece.in_page.clone(), |tenant| {
                match tenant.verdict(&self.blocks, replayed) {
                    Verdict::Taken => fault = Some(Fault::GraphMemoryLost { at }),
                    Verdict::Vacant if access.writes && !tenant.uses.precede(clock, timeline) => {
                        fault.get_or_insert(Fault::ReusedTooEarly { at });
                    }
                    Verdict::Vacant | Verdict::Own => {}
                }
                tenant.uses.add(launch, clock, timeline);
                // A write leaves one record in place of all the unclaimed ones under it.
                tenant.block.is_some() || !access.writes
            });
            let unclaimed = || Tenant { block: None, uses: Uses::only(launch) };
            tenants.fill_gaps(piece.in_page.clone(), unclaimed);
        }
        if let Some(fault) = fault {
            self.faults.report(fault);
        }
    }
}
