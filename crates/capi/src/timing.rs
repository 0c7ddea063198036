use std::ffi::{c_char, c_void};
use std::time::Duration;

use vramkit_timing::{
    Cache, CacheFile, Candidate, Failure as RunFailure, FileError, Platform, Timings, TuneError,
    Tuner,
};

use crate::arguments::{destroy, give, handle, non_null, path, slice, text};
use crate::candidates::with_candidates;
use crate::status::{Failure, status, status_with_code};
use crate::{
    Bytes, TimingCandidate, VRAMKIT_FILE_FAILED, VRAMKIT_INVALID_ARGUMENT, VRAMKIT_NOT_FOUND,
    VRAMKIT_REFUSED,
};

/// A result of `vramkit_run_fn`: the candidate has run.
pub const VRAMKIT_RUN_TIMED: i32 = 0;
/// A result of `vramkit_run_fn`: it would fail again, as an unsupported shape does. This is stored.
pub const VRAMKIT_RUN_UNSUPPORTED: i32 = 1;
/// A result of `vramkit_run_fn`: it might work another time, as after a lack of memory.
pub const VRAMKIT_RUN_NOT_NOW: i32 = 2;
/// A result of `vramkit_run_fn`, as is any other number: the tuning ends, and stores nothing.
pub const VRAMKIT_RUN_STOP: i32 = 3;

/// The autotuning results of one device model and one version of a library. It needs no GPU.
pub struct TimingCacheHandle {
    tuner: Tuner,
    pub(crate) file: Option<CacheFile>,
}

impl TimingCacheHandle {
    pub(crate) fn cache(&self) -> &Cache {
        self.tuner.cache()
    }
}

/// Runs the candidate at `index` once, writes its time, and returns one of `VRAMKIT_RUN_`.
pub type Run =
    Option<unsafe extern "C" fn(user_data: *mut c_void, index: u64, nanoseconds: *mut u64) -> i32>;

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        let is_the_callers = matches!(error, FileError::BadName(_));
        let code = if is_the_callers { VRAMKIT_INVALID_ARGUMENT } else { VRAMKIT_FILE_FAILED };
        Self(code, error.to_string())
    }
}

impl From<TuneError> for Failure {
    fn from(error: TuneError) -> Self {
        let code = match error {
            TuneError::NoCandidate { .. } => VRAMKIT_NOT_FOUND,
            TuneError::Stopped { .. } => VRAMKIT_REFUSED,
            _ => VRAMKIT_INVALID_ARGUMENT,
        };
        Self(code, error.to_string())
    }
}

/// # Safety
///
/// As for [`vramkit_timing_cache_open`].
unsafe fn open(
    device: *const c_char,
    library: *const c_char,
    file: Option<CacheFile>,
    out: *mut *mut TimingCacheHandle,
) -> Result<(), Failure> {
    // SAFETY: the caller's promises.
    unsafe {
        let platform = Platform::new(text(device, "device")?, text(library, "library")?);
        let out = non_null(out, "out")?;
        let timings = file.as_ref().map(CacheFile::load_or_empty).unwrap_or_default();
        give(out, TimingCacheHandle { tuner: Tuner::new(Cache::holding(platform, timings)), file });
    }
    Ok(())
}

/// Opens the results for a device model, such as `NVIDIA H100`, and a library with its version.
/// They begin with what `file` holds, which need not exist. With a null `file` they are never
/// saved.
///
/// A file that cannot be read gives a warning on standard error, and no results.
///
/// # Safety
///
/// `device`, `library` and `file` are null or strings, and `out` is null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_open(
    device: *const c_char,
    library: *const c_char,
    file: *const c_char,
    out: *mut *mut TimingCacheHandle,
) -> i32 {
    // SAFETY: the caller's promises.
    status_with_code(|| unsafe {
        let file = (!file.is_null()).then(|| path(file, "file")).transpose()?;
        open(device, library, file.map(CacheFile::at), out)
    })
}

/// Like `vramkit_timing_cache_open`, on `NAME.timings` in the folder that `VRAMKIT_CACHE_DIR`
/// names, or else in the user's cache folder.
///
/// # Safety
///
/// `device`, `library` and `name` are null or strings, and `out` is null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_open_named(
    device: *const c_char,
    library: *const c_char,
    name: *const c_char,
    out: *mut *mut TimingCacheHandle,
) -> i32 {
    // SAFETY: the caller's promises.
    status_with_code(|| unsafe {
        open(device, library, Some(CacheFile::named(text(name, "name")?)?), out)
    })
}

/// Gives the index of the fastest of `count` candidates that needs at most `budget` bytes of
/// workspace. `key` names all that changes a result. Fails as `VRAMKIT_NOT_FOUND` if none works.
///
/// `run` is called on this thread, only for candidates that fit and have no result, and must not
/// tune the same key. If it is null, the call fails as `VRAMKIT_NOT_FOUND` instead of timing.
///
/// # Safety
///
/// `cache` is null or open, and `key` is null or a string. `candidates` is null or that long, and
/// `out` is null or writable. `run` takes `user_data`, and does not throw.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_tune(
    cache: *mut TimingCacheHandle,
    key: *const c_char,
    budget: u64,
    candidates: *const TimingCandidate,
    count: u64,
    run: Run,
    user_data: *mut c_void,
    out: *mut u64,
) -> i32 {
    // SAFETY: the caller's promises.
    status_with_code(|| unsafe {
        let (tuner, key) = (&handle(cache, "cache")?.tuner, text(key, "key")?);
        let (given, out) = (slice(candidates, count, "candidates")?, non_null(out, "out")?);
        let choose = |candidates: &[Candidate]| match run {
            Some(run) => Ok(tuner.tune(key, budget, candidates, |index| {
                let mut nanoseconds = 0;
                outcome(run(user_data, index as u64, &mut nanoseconds), nanoseconds)
            })?),
            None => tuner.known(key, budget, candidates).ok_or_else(|| {
                let why = format!("{key:?} has no known winner within {budget} bytes of workspace");
                Failure(VRAMKIT_NOT_FOUND, why)
            }),
        };
        let index = with_candidates(given, choose)??;
        out.write(index as u64);
        Ok(())
    })
}

fn outcome(code: i32, nanoseconds: u64) -> Result<Duration, RunFailure> {
    match code {
        // A merge keeps the lower time, so this one would win for good.
        VRAMKIT_RUN_TIMED if nanoseconds == 0 => Err(RunFailure::Fatal("it gave no time".into())),
        VRAMKIT_RUN_TIMED => Ok(Duration::from_nanos(nanoseconds)),
        VRAMKIT_RUN_UNSUPPORTED => Err(RunFailure::Lasting("not supported".into())),
        VRAMKIT_RUN_NOT_NOW => Err(RunFailure::Passing("it cannot run now".into())),
        _ => Err(RunFailure::Fatal(format!("`run` returned {code}"))),
    }
}

/// Merges the results into their file, atomically, and takes in what others have saved there. It
/// does nothing without a file.
///
/// # Safety
///
/// `cache` is null or open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_save(cache: *mut TimingCacheHandle) -> i32 {
    status_with_code(|| {
        // SAFETY: the caller's promise.
        let own = unsafe { handle(cache, "cache") }?;
        Ok(own.file.as_ref().map_or(Ok(()), |file| own.cache().save(file))?)
    })
}

/// Gives the results as the bytes of a file, to send to another rank.
///
/// # Safety
///
/// `cache` is null or open, and `out` is null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_to_bytes(
    cache: *mut TimingCacheHandle,
    out: *mut *mut Bytes,
) -> i32 {
    // SAFETY: the caller's promises.
    status(|| unsafe {
        let (own, out) = (handle(cache, "cache")?, non_null(out, "out")?);
        out.write(Bytes::for_c(own.cache().snapshot().to_bytes()));
        Ok(())
    })
}

/// Merges in what `vramkit_timing_cache_to_bytes` gave. The order of merges makes no difference.
///
/// # Safety
///
/// `cache` is null or open, and `data` is null or readable for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_merge(
    cache: *mut TimingCacheHandle,
    data: *const c_void,
    size: u64,
) -> i32 {
    // SAFETY: the caller's promises.
    status_with_code(|| unsafe {
        let (own, data) = (handle(cache, "cache")?, slice(data.cast(), size, "data")?);
        let timings = Timings::from_bytes(data);
        own.cache()
            .merge(&timings.map_err(|why| Failure(VRAMKIT_INVALID_ARGUMENT, why.to_string()))?);
        Ok(())
    })
}

/// Closes a cache, without saving it.
///
/// # Safety
///
/// `cache` is null or open, and no other call is using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vramkit_timing_cache_close(cache: *mut TimingCacheHandle) -> i32 {
    // SAFETY: the pointer came from `Box::into_raw`, and the caller gives it up.
    status(|| unsafe { destroy(cache, "cache") })
}
