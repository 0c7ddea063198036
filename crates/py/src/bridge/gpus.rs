//! Each GPU's figures and limits.

use std::mem::MaybeUninit;

use vramkit_adapter::Statistics;

use super::{Status, give, status};
use crate::ADAPTER;

pub const NO_LIMIT: u64 = 0xFFFF_FFFF_FFFF_FFFF;

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_statistics(
    device: u32,
    out: &mut MaybeUninit<Statistics>,
) -> Status {
    give(out, || ADAPTER.statistics(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_reset_peaks(device: u32) -> Status {
    status(|| ADAPTER.reset_peaks(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_reset_totals(device: u32) -> Status {
    status(|| ADAPTER.reset_totals(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_trim(device: u32) -> Status {
    status(|| ADAPTER.trim(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_limit(device: u32, out: &mut MaybeUninit<u64>) -> Status {
    give(out, || Ok(ADAPTER.gpu(device)?.limit().unwrap_or(NO_LIMIT)))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_set_framework_limit(device: u32, limit: u64) -> Status {
    status(|| ADAPTER.gpu(device)?.set_framework_limit((limit != NO_LIMIT).then_some(limit)))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_set_outside(device: u32, bytes: u64) -> Status {
    status(|| ADAPTER.gpu(device)?.set_outside(bytes))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_room_outside(device: u32, out: &mut MaybeUninit<u64>) -> Status {
    give(out, || Ok(ADAPTER.gpu(device)?.room_outside().unwrap_or(NO_LIMIT)))
}

#[unsafe(no_mangle)]
pub extern "C" fn vramkit_torch_largest_request(device: u32, out: &mut MaybeUninit<u64>) -> Status {
    give(out, || ADAPTER.gpu(device)?.largest_request())
}
