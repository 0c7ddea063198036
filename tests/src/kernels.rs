//! Kernels that write and check patterns. The test driver stands in for them.

use std::ffi::{CStr, c_void};
use std::ptr::{from_ref, null_mut};

use cudarc::driver::sys::{self, CUresult};
use vramkit_core::{DevicePtr, RawStream};

use crate::cuda::{Context, succeed};

const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");
/// Long enough for the host to free a block, allocate the next and queue its work.
const DELAY_NANOSECONDS: u64 = 20_000_000;

/// The kernels, loaded for good into one device's primary context.
///
/// They can be launched from any thread, and leave its context as it was. The streams that they
/// are given must be alive.
#[derive(Debug)]
pub struct Kernels {
    context: Context,
    write: Function,
    check: Function,
    delay: Function,
    counter: sys::CUdeviceptr,
}

#[derive(Clone, Copy, Debug)]
struct Function {
    handle: usize,
    blocks: u32,
    threads: u32,
}

impl Kernels {
    /// Loads them on the device with this ordinal.
    pub fn load(ordinal: i32) -> Self {
        let context = Context::primary_of(ordinal);
        context.enter(|| {
            let (mut module, mut counter, mut bytes) = (null_mut(), 0, 0);
            succeed!(sys::cuModuleLoadData(&mut module, PTX.as_ptr().cast()));
            let name = c"wrong_words".as_ptr();
            succeed!(sys::cuModuleGetGlobal_v2(&mut counter, &mut bytes, module, name));
            let function = |name: &CStr, blocks, threads| {
                let mut handle = null_mut();
                succeed!(sys::cuModuleGetFunction(&mut handle, module, name.as_ptr()));
                Function { handle: handle as usize, blocks, threads }
            };
            Self {
                context,
                write: function(c"write_pattern", 256, 256),
                check: function(c"check_pattern", 256, 256),
                // One thread, so that other streams can overtake it.
                delay: function(c"delay", 1, 1),
                counter,
            }
        })
    }

    /// Queues a write of `value` to each byte of a range, whose length is a multiple of four.
    pub fn write(&self, stream: RawStream, at: DevicePtr, bytes: u64, value: u8) {
        self.launch(self.write, stream, &[argument(&at), argument(&bytes), argument(&word(value))]);
    }

    /// Queues a check of such a write, which counts towards [`wrong_words`](Self::wrong_words).
    pub fn check(&self, stream: RawStream, at: DevicePtr, bytes: u64, value: u8) {
        self.launch(self.check, stream, &[argument(&at), argument(&bytes), argument(&word(value))]);
    }

    /// Queues a kernel that holds up the stream's later work for some milliseconds.
    pub fn delay(&self, stream: RawStream) {
        self.launch(self.delay, stream, &[argument(&DELAY_NANOSECONDS)]);
    }

    /// Waits for the whole device, which ruins any capture, and says what all checks have found.
    pub fn wrong_words(&self) -> u64 {
        let mut count = 0u64;
        self.context.enter(|| {
            succeed!(sys::cuCtxSynchronize());
            succeed!(sys::cuMemcpyDtoH_v2((&raw mut count).cast(), self.counter, 8));
        });
        count
    }

    fn launch(&self, function: Function, stream: RawStream, arguments: &[*mut c_void]) {
        let Function { handle, blocks, threads } = function;
        self.context.enter(|| {
            succeed!(sys::cuLaunchKernel(
                handle as sys::CUfunction,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream.0 as sys::CUstream,
                arguments.as_ptr().cast_mut(),
                null_mut(),
            ));
        });
    }
}

fn argument<T>(value: &T) -> *mut c_void {
    from_ref(value).cast_mut().cast()
}

fn word(value: u8) -> u32 {
    u32::from_ne_bytes([value; 4])
}
