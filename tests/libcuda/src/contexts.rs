//! Each thread's stack of contexts. A context's handle is its index plus one.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};

use cudarc::driver::sys::CUresult::CUDA_ERROR_INVALID_CONTEXT;
use vramkit_core::Device;
use vramkit_sim::SimDevice;

use crate::process::{self, DEVICES};
use crate::status::{Result, require};
use crate::{Out, devices};

const CREATED: usize = DEVICES + 1;
const HANDLE_BITS: u32 = 2;

pub static PRIMARY_REFERENCES: AtomicI64 = AtomicI64::new(0);
/// Whether a call on a stream or an event needs a current context, as NVIDIA's guide allows.
pub static ALWAYS_NEEDED: AtomicBool = AtomicBool::new(false);
/// A bit for each device.
static EVER_RETAINED: AtomicI64 = AtomicI64::new(0);

// The handles are packed into one word, the current one lowest. A `Vec` would have a destructor,
// and the driver must work in those of other thread-locals.
thread_local!(static STACK: Cell<usize> = const { Cell::new(0) });

fn top() -> usize {
    STACK.get() % (1 << HANDLE_BITS)
}

fn push(handle: usize) -> Result {
    let has_room = STACK.get().leading_zeros() >= HANDLE_BITS;
    require(has_room && (1..=CREATED).contains(&handle), CUDA_ERROR_INVALID_CONTEXT)?;
    STACK.set(STACK.get() << HANDLE_BITS | handle);
    Ok(())
}

fn pop() -> usize {
    let handle = top();
    STACK.set(STACK.get() >> HANDLE_BITS);
    handle
}

pub fn current() -> Result<&'static SimDevice> {
    require(top() != 0, CUDA_ERROR_INVALID_CONTEXT)?;
    Ok(process::context(top() - 1))
}

pub fn check_if_needed() -> Result {
    require(top() != 0 || !ALWAYS_NEEDED.load(SeqCst), CUDA_ERROR_INVALID_CONTEXT)
}

driver_calls! {
    fn cuDevicePrimaryCtxRetain(context: Out<usize>, ordinal: c_int) {
        context.write(devices::find(ordinal)?.info().ordinal as usize + 1);
        PRIMARY_REFERENCES.fetch_add(1, SeqCst);
        EVER_RETAINED.fetch_or(1 << ordinal, SeqCst);
    }

    fn cuDevicePrimaryCtxGetState(ordinal: c_int, flags: Out<u32>, active: Out<c_int>) {
        devices::find(ordinal)?;
        flags.write(0);
        active.write((EVER_RETAINED.load(SeqCst) >> ordinal & 1) as c_int);
    }

    fn cuDevicePrimaryCtxRelease_v2(ordinal: c_int) {
        devices::find(ordinal)?;
        PRIMARY_REFERENCES.fetch_sub(1, SeqCst);
    }

    fn cuCtxCreate_v2(context: Out<usize>, _flags: u32, ordinal: c_int) {
        devices::find(ordinal)?;
        push(*context.write(CREATED))?;
    }

    fn cuCtxGetCurrent(context: Out<usize>) {
        context.write(top());
    }

    fn cuCtxSetCurrent(context: usize) {
        pop();
        if context != 0 {
            push(context)?;
        }
    }

    fn cuCtxPushCurrent_v2(context: usize) {
        push(context)?;
    }

    fn cuCtxPopCurrent_v2(context: Option<Out<usize>>) {
        current()?;
        let popped = pop();
        if let Some(context) = context {
            context.write(popped);
        }
    }

    fn cuCtxSynchronize() {
        current()?.synchronize()?;
    }
}
