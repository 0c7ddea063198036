//! Trading some memory for time where misses never stop.
//!
//! A job whose steps recur soon finds every view that it needs. One whose large blocks never recur
//! would map pages for most of them, for good. And streams that take turns in short bursts would
//! pass the same bytes round at every turn. Some slack ends both.

use vramkit_core::Result;

use super::Miss;
use crate::lane::Class;
use crate::policy::{
    self, BLOCKS_PER_MAPPING, BLOCKS_PER_TRADE_IF_CROWDED, BLOCKS_PER_TRADE_IF_RELIEVED,
    FREE_MAPPINGS, LIGHT_BELOW, MAPPINGS_TO_FULL_SLACK, TRADES_PER_ROUND,
};

/// What misses have cost since the last trim, beside the blocks that were granted.
#[derive(Default)]
pub struct Strain {
    /// How far the mappings of new views are ahead of what the blocks justify, in blocks.
    ahead: u64,
    /// The trades of the current round, and the blocks granted during it.
    trades: u64,
    blocks: u64,
    crowded_rounds: u64,
    /// The length of the last large block that missed.
    pub last_len: u64,
}

impl Strain {
    pub fn add_blocks(&mut self, blocks: u64) {
        self.ahead = self.ahead.saturating_sub(blocks);
        self.blocks += blocks;
    }

    pub fn add_mappings(&mut self, mappings: usize) {
        let most = (FREE_MAPPINGS + MAPPINGS_TO_FULL_SLACK) * BLOCKS_PER_MAPPING;
        self.ahead = most.min(self.ahead + mappings as u64 * BLOCKS_PER_MAPPING);
    }

    /// Notes that other streams were asked for a block of `len`.
    pub fn add_trade(&mut self, len: u64) {
        self.trades += u64::from(len < LIGHT_BELOW);
        if self.trades == TRADES_PER_ROUND {
            let due = match self.crowded_rounds {
                0 => BLOCKS_PER_TRADE_IF_CROWDED,
                _ => BLOCKS_PER_TRADE_IF_RELIEVED,
            };
            self.crowded_rounds += u64::from(self.blocks < due * self.trades);
            (self.trades, self.blocks) = (0, 0);
        }
    }

    fn share_for_views(&self, full: u64) -> u64 {
        let mappings = (self.ahead / BLOCKS_PER_MAPPING).saturating_sub(FREE_MAPPINGS);
        full / MAPPINGS_TO_FULL_SLACK * mappings
    }
}

impl Miss<'_> {
    /// In a crowded job, leaves other lanes their bytes for as long as the slack lasts. Says whether
    /// the commons have room for the block.
    pub(super) fn spare_trade(&mut self) -> Result<bool> {
        const LARGE: usize = Class::Large as usize;
        let slack = self.slack_for_trade();
        if slack == 0 {
            return Ok(false);
        }
        if self.central.commons[LARGE].fit(self.len).is_some() {
            return Ok(true);
        }
        if !(self.stays_within(slack, self.len) && self.can_afford_slack()) {
            return Ok(false);
        }
        let step = self.central.pages.growth.round_up(self.len);
        let grown = self.grow(Class::Large, self.len, step)?;
        Ok(grown.and_then(|span| self.central.commons[LARGE].insert(span)).is_some())
    }

    /// How much more than usual the pool may hold to spare a trade.
    fn slack_for_trade(&self) -> u64 {
        policy::slack_for_trades(self.central.strain.crowded_rounds, self.central.pages.growth)
            .min(self.most_slack)
    }

    /// The same to spare a new view, where the longest free range has `longest` bytes.
    pub(super) fn slack_for_view(&self, longest: u64) -> u64 {
        let full = policy::slack_for_views(self.peak(), self.central.pages.growth);
        let others = [longest, self.central.strain.last_len];
        policy::slack_for_outgrowing(self.len, others, self.peak())
            .max(self.central.strain.share_for_views(full))
            .max(self.slack_for_trade())
            .min(self.most_slack)
    }

    /// Whether the pool has room for `growth`, and would stay within `slack` of its usual bound.
    pub(super) fn stays_within(&self, slack: u64, growth: u64) -> bool {
        growth <= self.room
            && self.central.pages.held + growth <= policy::stitch_above(self.peak()) + slack
    }

    /// Whether the device is far from full. Asking takes as long as several misses, so after a no
    /// the strain has to build up again.
    pub(super) fn can_afford_slack(&mut self) -> bool {
        let device = &self.central.driver.device;
        let kept_free = self.len + 4 * policy::headroom(device.info().total_bytes);
        let affords = device.available_bytes().is_ok_and(|available| available >= kept_free);
        if !affords {
            (self.most_slack, self.central.strain) = (0, Strain::default());
        }
        affords
    }
}
