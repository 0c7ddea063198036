//! The shared library, called through function pointers as a C program calls it.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use anyhow::{Context, Result, anyhow};
use libloading::{Library, library_filename};
use vramkit::cuda::CudaDevice;
use vramkit::{Device, RawStream};
use vramkit_benches::Interface;

type Handle = *mut c_void;

/// `vramkit_usage` of `vramkit.h`.
#[derive(Default)]
#[repr(C)]
struct Usage {
    struct_size: u64,
    limit: u64,
    held: u64,
    peak_held: u64,
    rest: [u64; 6],
}

pub struct Functions {
    pool_create: unsafe extern "C" fn(i32, u64, *mut Handle) -> i32,
    pool_usage: unsafe extern "C" fn(Handle, *mut Usage) -> i32,
    pool_destroy: unsafe extern "C" fn(Handle) -> i32,
    stream_open: unsafe extern "C" fn(Handle, Handle, *mut Handle) -> i32,
    stream_close: unsafe extern "C" fn(Handle) -> i32,
    alloc: unsafe extern "C" fn(Handle, u64, *mut Handle) -> i32,
    record_use: unsafe extern "C" fn(Handle, Handle) -> i32,
    free: unsafe extern "C" fn(Handle, Handle) -> i32,
    last_error: extern "C" fn() -> *const c_char,
}

/// Takes the library beside this program, or else on the loader's path.
pub fn open_library() -> Result<Library> {
    let name = library_filename("vramkit_capi");
    let beside = env::current_exe()?.with_file_name(&name);
    // SAFETY: the library is this project's.
    unsafe { Library::new(if beside.exists() { beside.into() } else { name }) }
        .context("cannot load the C library; `cargo build --release -p vramkit-capi` builds it")
}

impl Functions {
    pub fn load() -> Result<Self> {
        let library = Box::leak(Box::new(open_library()?));
        // SAFETY: each type is as in the library's header, and the pointers stay valid because it
        // is never unloaded.
        unsafe {
            Ok(Self {
                pool_create: *library.get("vramkit_pool_create")?,
                pool_usage: *library.get("vramkit_pool_usage")?,
                pool_destroy: *library.get("vramkit_pool_destroy")?,
                stream_open: *library.get("vramkit_stream_open")?,
                stream_close: *library.get("vramkit_stream_close")?,
                alloc: *library.get("vramkit_alloc")?,
                record_use: *library.get("vramkit_record_use")?,
                free: *library.get("vramkit_free")?,
                last_error: *library.get("vramkit_last_error")?,
            })
        }
    }

    #[inline]
    fn check(&self, status: i32) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.error()) }
    }

    #[cold]
    fn error(&self) -> anyhow::Error {
        // SAFETY: the message is a C string, valid until this thread's next failure.
        anyhow!("{}", unsafe { CStr::from_ptr((self.last_error)()) }.to_string_lossy())
    }
}

/// A pool of the library, with the legacy stream and then new ones.
pub struct CPool<'a> {
    functions: &'a Functions,
    device: &'a CudaDevice,
    pool: Handle,
    streams: Vec<Handle>,
    created: Vec<RawStream>,
}

impl<'a> CPool<'a> {
    pub fn new(functions: &'a Functions, device: &'a CudaDevice, streams: usize) -> Result<Self> {
        let (ordinal, mut pool) = (device.info().ordinal.try_into()?, null_mut());
        // SAFETY: `pool` is writable.
        functions.check(unsafe { (functions.pool_create)(ordinal, 0, &mut pool) })?;
        let mut this = Self { functions, device, pool, streams: Vec::new(), created: Vec::new() };
        for _ in 1..streams {
            this.created.push(device.create_stream()?);
        }
        for raw in [RawStream::LEGACY].iter().chain(&this.created) {
            let (raw, mut stream) = (without_provenance_mut(raw.0), null_mut());
            // SAFETY: the pool is alive, and the drop destroys `raw` only after closing it.
            functions.check(unsafe { (functions.stream_open)(pool, raw, &mut stream) })?;
            this.streams.push(stream);
        }
        Ok(this)
    }
}

impl Interface for CPool<'_> {
    type Block = Handle;

    #[inline]
    fn allocate(&mut self, stream: usize, bytes: u64) -> Result<Handle> {
        let mut block = null_mut();
        // SAFETY: the stream is open, and `block` is writable.
        let status = unsafe { (self.functions.alloc)(self.streams[stream], bytes, &mut block) };
        self.functions.check(status).map(|()| block)
    }

    unsafe fn record_use(&mut self, stream: usize, block: &Handle) -> Result<()> {
        // SAFETY: the stream is open.
        self.functions.check(unsafe { (self.functions.record_use)(self.streams[stream], *block) })
    }

    #[inline]
    unsafe fn free(&mut self, stream: usize, block: Handle) -> Result<()> {
        // SAFETY: the stream is open, and the caller promises the rest.
        self.functions.check(unsafe { (self.functions.free)(self.streams[stream], block) })
    }

    fn peak_held(&self) -> Option<u64> {
        let mut usage = Usage { struct_size: size_of::<Usage>() as u64, ..Usage::default() };
        // SAFETY: the pool is alive, and `usage` has its size set.
        let status = unsafe { (self.functions.pool_usage)(self.pool, &mut usage) };
        self.functions.check(status).ok().map(|()| usage.peak_held)
    }
}

impl Drop for CPool<'_> {
    fn drop(&mut self) {
        // SAFETY: each handle is this value's own and ends once, after all that depend on it.
        unsafe {
            for &stream in &self.streams {
                (self.functions.stream_close)(stream);
            }
            (self.functions.pool_destroy)(self.pool);
            for &raw in &self.created {
                let _ = self.device.destroy_stream(raw);
            }
        }
    }
}
