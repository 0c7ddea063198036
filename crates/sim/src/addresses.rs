use std::collections::BTreeMap;

use vramkit_core::{Alignment, DeviceError, DeviceErrorKind, DevicePtr, DeviceResult};

/// Above all of the host's addresses, which pinned memory keeps.
const FIRST: u64 = 1 << 48;
const END: u64 = 1 << 60;

/// A range of device addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub at: DevicePtr,
    pub bytes: u64,
}

impl Span {
    /// It saturates, so a span that would wrap ends where nothing is ever mapped.
    pub fn end(self) -> u64 {
        self.at.0.saturating_add(self.bytes)
    }

    pub fn is_on_host(self) -> bool {
        self.at.0 < FIRST
    }
}

/// What a range of addresses was taken for, and by which device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Reservation(usize),
    Plain(usize),
}

/// The address space of a machine.
///
/// Ranges have gaps between them and are reused as late as possible, so stray pointers hit nothing.
pub(crate) struct Addresses {
    alignment: Alignment,
    largest_reservation: u64,
    unreserved: u64,
    next: u64,
    taken: BTreeMap<u64, (Span, Purpose)>,
}

impl Addresses {
    pub fn new(granularity: Alignment, largest_reservation: u64, total: u64) -> Self {
        let alignment = granularity.max(Alignment::of_bytes::<256>());
        let taken = BTreeMap::new();
        Self { alignment, largest_reservation, unreserved: total, next: FIRST, taken }
    }

    pub fn take(&mut self, bytes: u64, purpose: Purpose) -> DeviceResult<Span> {
        let reserved = if let Purpose::Reservation(_) = purpose { bytes } else { 0 };
        let span = (reserved <= self.largest_reservation.min(self.unreserved))
            .then(|| self.room_from(self.next, bytes).or_else(|| self.room_from(FIRST, bytes)))
            .flatten()
            .ok_or_else(|| {
                let message = format!("there is no address space for {bytes} more bytes");
                DeviceError::new(DeviceErrorKind::OutOfAddresses, message)
            })?;
        self.unreserved -= reserved;
        self.next = span.end();
        self.taken.insert(span.at.0, (span, purpose));
        Ok(span)
    }

    pub fn give_back(&mut self, at: DevicePtr) {
        if let Some((span, Purpose::Reservation(_))) = self.taken.remove(&at.0) {
            self.unreserved += span.bytes;
        }
    }

    /// The taken range that holds all of `span`.
    pub fn around(&self, span: Span) -> Option<(Span, Purpose)> {
        let (_, &(taken, purpose)) = self.taken.range(..=span.at.0).next_back()?;
        (span.end() <= taken.end()).then_some((taken, purpose))
    }

    /// Whether one reservation holds all of `span`. Any device may map its pages there.
    pub fn is_reserved(&self, span: Span) -> bool {
        matches!(self.around(span), Some((_, Purpose::Reservation(_))))
    }

    fn room_from(&self, mut after: u64, bytes: u64) -> Option<Span> {
        loop {
            let span = Span { at: DevicePtr(self.alignment.round_up(after + 1)?), bytes };
            match self.taken.range(..=span.end()).next_back() {
                Some((_, (taken, _))) if taken.end() >= span.at.0 => after = taken.end(),
                _ => return (span.end() <= END).then_some(span),
            }
        }
    }
}
