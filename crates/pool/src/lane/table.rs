//! From a block's address to its token.
//!
//! This is on the path of every call by pointer. Knowing that keys are distinct and never zero,
//! and staying sparse, it needs one probe where a general map needs several steps.

use super::Token;

const VACANT: (u64, Token) = (0, Token(0));

/// Up to this many slots the table fits a cache, and is kept emptier so that probes rarely collide.
const CACHED_SLOTS: usize = 1 << 14;

pub struct Table {
    slots: Box<[(u64, Token)]>,
    shift: u32,
    /// How many more entries fit before it grows.
    room: usize,
}

impl Table {
    pub fn new() -> Self {
        Self::with_slots(64)
    }

    fn with_slots(slots: usize) -> Self {
        let room = if slots <= CACHED_SLOTS { slots / 8 } else { slots / 3 };
        Self { slots: vec![VACANT; slots].into(), shift: 64 - slots.ilog2(), room }
    }

    #[inline]
    fn home(&self, address: u64) -> usize {
        // Blocks lie at regular strides, which one multiplication alone would bunch up.
        let mixed = address.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> self.shift) as usize
    }

    #[inline]
    fn after(&self, slot: usize) -> usize {
        (slot + 1) & (self.slots.len() - 1)
    }

    /// The slot that has `address`, or the vacant one where it would go.
    #[inline]
    fn probe(&self, address: u64) -> usize {
        let mut slot = self.home(address);
        while self.slots[slot].0 != address && self.slots[slot].0 != 0 {
            slot = self.after(slot);
        }
        slot
    }

    /// `address` must be neither zero nor present.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, token: Token) {
        if self.room == 0 {
            self.grow();
        }
        self.room -= 1;
        let mut slot = self.home(address);
        while self.slots[slot].0 != 0 {
            slot = self.after(slot);
        }
        self.slots[slot] = (address, token);
    }

    pub fn get(&self, address: u64) -> Option<Token> {
        let (found, token) = self.slots[self.probe(address)];
        (found != 0).then_some(token)
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<Token> {
        let slot = self.probe(address);
        let (found, token) = self.slots[slot];
        if found == 0 {
            return None;
        }
        self.room += 1;
        self.slots[slot].0 = 0;
        if self.slots[self.after(slot)].0 != 0 {
            self.close_hole(slot);
        }
        Some(token)
    }

    /// Moves up the entries that had to step over `hole`.
    #[inline(never)]
    fn close_hole(&mut self, mut hole: usize) {
        let mask = self.slots.len() - 1;
        let mut slot = self.after(hole);
        while self.slots[slot].0 != 0 {
            let displaced = slot.wrapping_sub(self.home(self.slots[slot].0)) & mask;
            if displaced >= slot.wrapping_sub(hole) & mask {
                self.slots.swap(hole, slot);
                hole = slot;
            }
            slot = self.after(slot);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let old = std::mem::replace(self, Self::with_slots(self.slots.len() * 2));
        old.slots
            .iter()
            .filter(|entry| entry.0 != 0)
            .for_each(|&(address, token)| self.insert(address, token));
    }
}
