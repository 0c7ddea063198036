use std::sync::Arc;

use vramkit_core::Block;
use vramkit_core::guard::{Guarded, Pattern};

use crate::BlockInfo;
use crate::order::{Event, User};

/// What freed blocks hold. As a float of any width it is a NaN, which spreads to every result.
pub const POISON_BYTE: u8 = 0xFF;

/// All that is known of one block.
#[derive(Clone)]
pub struct Record {
    pub info: BlockInfo,
    pub memory: Memory,
    /// Its own stream, and those that were declared.
    pub users: Vec<User>,
}

#[derive(Clone)]
pub enum Memory {
    /// With the event after the filling of the bands.
    Guarded(Guarded, Arc<Event>),
    /// Taken while its stream ran no work, in the capture with this id if there was one.
    Bare(Block, Option<u64>),
}

impl Record {
    /// What the program holds. The id tells a stale block from a new one at the same address.
    pub fn block(&self) -> Block {
        Block { ptr: self.info.ptr, bytes: self.info.bytes, token: self.info.id }
    }

    /// What the inner allocator granted.
    pub fn outer(&self) -> Block {
        match self.memory {
            Memory::Guarded(guarded, _) => guarded.outer(),
            Memory::Bare(block, _) => block,
        }
    }

    pub fn poison(&self) -> Pattern {
        Pattern { at: self.info.ptr, bytes: self.info.bytes, value: POISON_BYTE }
    }

    pub fn add_user(&mut self, user: User) {
        if !self.users.contains(&user) {
            self.users.retain(|user| !user.is_gone());
            self.users.push(user);
        }
    }
}
