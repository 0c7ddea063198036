// These are the standard library's even under loom, whose atomics cannot be static.
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// One more in a child than in its parent.
static GENERATION: AtomicU32 = AtomicU32::new(1);
const NOT_STARTED: u32 = 0;

/// Tells the child of a `fork` that a value is its parent's, for locks that have no device to ask.
///
/// A lock that another thread held at the fork never opens in the child. The default watch starts
/// at its first question, so a child may use what its parent only made.
#[derive(Debug, Default)]
pub struct ForkWatch(AtomicU32);

impl ForkWatch {
    /// A watch that starts now.
    #[inline]
    pub fn started() -> Self {
        count_forks();
        Self(GENERATION.load(Relaxed).into())
    }

    /// Whether the watch started in another process than this one.
    #[inline]
    pub fn has_forked(&self) -> bool {
        self.0.load(Relaxed) != GENERATION.load(Relaxed) && !self.start()
    }

    /// Fails if the watch has started in another process.
    #[cold]
    fn start(&self) -> bool {
        count_forks();
        let now = GENERATION.load(Relaxed);
        self.0.compare_exchange(NOT_STARTED, now, SeqCst, SeqCst).err().is_none_or(|own| own == now)
    }
}

/// Threads that race here count each fork twice, which does no harm. A `Once` would be a lock.
#[cfg(unix)]
#[inline]
fn count_forks() {
    use std::sync::atomic::AtomicBool;

    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    if !IS_COUNTING.load(SeqCst) {
        // SAFETY: the handler only adds to an atomic, which is allowed in a child.
        let code = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_COUNTING.fetch_or(code == 0, SeqCst);
    }
}

#[cfg(not(unix))]
fn count_forks() {}
