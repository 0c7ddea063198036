//! GPU memory management: a fast stream-ordered pool that holds little more than what is live.
//!
//! This crate only gathers the others, each of which is useful alone.
//!
//! ```
//! # #[cfg(feature = "sim")] {
//! // On a GPU: `vramkit::cuda_pool(0)?`.
//! let pool = vramkit::Pool::new(vramkit::sim::SimDevice::default())?;
//! let stream = pool.stream()?;
//!
//! let weights = stream.upload(&[0.5f32; 1024])?;
//! let activations = stream.zeroed::<f32>(1 << 20)?;
//! drop(activations); // Reused in stream order: the host does not wait.
//!
//! assert_eq!(weights.to_vec()?, [0.5; 1024]);
//! assert_eq!(pool.usage().live, 4096);
//! # }
//! # Ok::<(), vramkit::Error>(())
//! ```
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `check` | The module `check`, which finds stray writes, double frees and leaks. | no |
//! | `cuda` | The module `cuda`, `cuda_pool` and `cuda_pinned_pool`. It needs no toolkit. | yes |
//! | `sim` | The module `sim`, a simulated GPU to test against. | yes |
//! | `trace` | The module `trace`, which reads and replays allocation traces. | no |

pub use vramkit_align as align;
#[cfg(feature = "check")]
pub use vramkit_check as check;
pub use vramkit_core::*;
#[cfg(feature = "cuda")]
pub use vramkit_cuda as cuda;
pub use vramkit_heap as heap;
pub use vramkit_pool::*;
#[cfg(feature = "sim")]
pub use vramkit_sim as sim;
#[cfg(feature = "trace")]
pub use vramkit_trace as trace;

/// A pool with default settings on the CUDA device with this ordinal.
#[cfg(feature = "cuda")]
pub fn cuda_pool(ordinal: u32) -> Result<Pool<cuda::CudaDevice>> {
    Pool::new(cuda::CudaDevice::new(ordinal)?)
}

/// A pool of pinned host memory for the CUDA device with this ordinal.
///
/// ```no_run
/// use vramkit::PinnedBuffer;
///
/// let stream = vramkit::cuda_pool(0)?.stream()?;
/// let host = stream.pinned(vramkit::cuda_pinned_pool(0)?)?;
///
/// let mut batch = stream.unspecified::<f32>(1024)?;
/// PinnedBuffer::from_slice(&host, &[0.5; 1024])?.upload_to(&mut batch)?;
/// # Ok::<(), vramkit::Error>(())
/// ```
#[cfg(feature = "cuda")]
pub fn cuda_pinned_pool(ordinal: u32) -> Result<Pool<Pinned<cuda::CudaDevice>>> {
    Pool::new(Pinned::new(cuda::CudaDevice::new(ordinal)?))
}
