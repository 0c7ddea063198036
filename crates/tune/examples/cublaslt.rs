//! Tunes cuBLASLt's matrix products: `cargo run --release -p vramkit-tune --example cublaslt`.
//!
//! It needs a GPU and cuBLASLt 12 or later to run, and neither to build.

mod harness;

use anyhow::{Result, ensure};
use clap::Parser;
use cudarc::cublaslt::result::{self as lt, CublasError};
use cudarc::cublaslt::sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
use cudarc::cublaslt::sys::cublasLtMatmulAlgoConfigAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
use cudarc::cublaslt::sys::cublasStatus_t::{CUBLAS_STATUS_NOT_SUPPORTED, CUBLAS_STATUS_SUCCESS};
use cudarc::cublaslt::sys::cudaDataType_t::{CUDA_R_16F, CUDA_R_32F};
use cudarc::cublaslt::sys::{self, cublasLtHandle_t, cublasLtMatmulAlgo_t};
use vramkit_timing::{Candidate, Failure};

use crate::harness::{Harness, Options, Owned, pointer};

/// As m, n and k: a square, two layers of a transformer, and one that splitting k speeds up.
const PRODUCTS: [[u64; 3]; 4] =
    [[4096, 4096, 4096], [11008, 512, 4096], [4096, 16, 11008], [256, 256, 65536]];
const MOST_CANDIDATES: usize = 16;
/// Not the budget, so that every budget sees the same candidates.
const MOST_WORKSPACE: u64 = 256 << 20;

fn main() -> Result<()> {
    let options = Options::parse();
    // SAFETY: cuBLASLt's initialisers are safe to run.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        "cuBLASLt was not found; install cuBLAS, or put its folder on the library path"
    );
    // SAFETY: it takes no argument and needs no handle.
    let version = unsafe { sys::cublasLtGetVersion() };
    ensure!(version >= 120_000, "this needs cuBLASLt 12 or later, but found version {version}");

    let mut harness = Harness::open(options, "cuBLASLt", version)?;
    // SAFETY: the handle is new.
    let handle = unsafe { Owned::new(lt::create_handle(), lt::destroy_handle) }?;
    for product in PRODUCTS {
        tune(&mut harness, handle.raw, product)?;
    }
    harness.finish()
}

/// C = A B, in f16 by columns, summed in f32.
fn tune(harness: &mut Harness, handle: cublasLtHandle_t, [m, n, k]: [u64; 3]) -> Result<()> {
    let matrix = |rows: u64, columns: u64| {
        let layout = lt::create_matrix_layout(CUDA_R_16F, rows, columns, rows as i64);
        // SAFETY: the layout is new.
        let layout = unsafe { Owned::new(layout, lt::destroy_matrix_layout) }?;
        anyhow::Ok((harness.tensor((2 * rows * columns) as usize)?, layout))
    };
    let ((a, a_layout), (b, b_layout), (c, c_layout)) =
        (matrix(m, k)?, matrix(k, n)?, matrix(m, n)?);
    let product = lt::create_matmul_desc(CUBLAS_COMPUTE_32F, CUDA_R_32F);
    // SAFETY: the descriptor is new.
    let product = unsafe { Owned::new(product, lt::destroy_matmul_desc) }?;

    let mut offers = Vec::<sys::cublasLtMatmulHeuristicResult_t>::with_capacity(MOST_CANDIDATES);
    // SAFETY: the handle and the descriptors are alive, and the attribute is a `u64`. The vector
    // has room for as many results as are asked for, and the library says how many it wrote.
    unsafe {
        let wish = Owned::new(lt::create_matmul_pref(), lt::destroy_matmul_pref)?;
        let (most, mut count) = (MOST_WORKSPACE, 0);
        let attribute = CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        lt::set_matmul_pref_attribute(
            wish.raw,
            attribute,
            (&raw const most).cast(),
            size_of::<u64>(),
        )?;
        sys::cublasLtMatmulAlgoGetHeuristic(
            handle,
            product.raw,
            a_layout.raw,
            b_layout.raw,
            c_layout.raw,
            c_layout.raw,
            wish.raw,
            MOST_CANDIDATES as i32,
            offers.as_mut_ptr(),
            &mut count,
        )
        .result()?;
        offers.set_len(count as usize);
    }
    let (mut algorithms, mut candidates) = (Vec::new(), Vec::<Candidate>::new());
    for offer in offers.iter().filter(|offer| offer.state == CUBLAS_STATUS_SUCCESS) {
        let candidate = Candidate::new(name_of(&offer.algo)?, offer.workspaceSize as u64);
        if candidates.iter().all(|earlier| earlier.id != candidate.id) {
            candidates.push(candidate);
            algorithms.push(offer.algo);
        }
    }

    let stream = harness.stream.raw().0 as sys::cudaStream_t;
    let (one, zero) = (1f32, 0f32);
    harness.tune(&format!("f16 NN m{m} n{n} k{k}"), &candidates, |index, workspace| {
        // SAFETY: the matrices have their layouts' sizes, and the workspace the size that the offer
        // named. All are of this stream, aligned to 256 as the offers assume, and freed after it.
        let launched = unsafe {
            lt::matmul(
                handle,
                product.raw,
                (&raw const one).cast(),
                (&raw const zero).cast(),
                pointer(a.ptr()),
                a_layout.raw,
                pointer(b.ptr()),
                b_layout.raw,
                pointer(c.ptr()),
                c_layout.raw,
                pointer(c.ptr()),
                c_layout.raw,
                &algorithms[index],
                workspace,
                candidates[index].workspace as usize,
                stream,
            )
        };
        launched.map_err(|error| match error.0 {
            CUBLAS_STATUS_NOT_SUPPORTED => Failure::Lasting(error.to_string()),
            _ => Failure::Passing(error.to_string()),
        })
    })
}

/// An algorithm's settings. Its place among the offers might differ in another process.
fn name_of(algorithm: &cublasLtMatmulAlgo_t) -> Result<String, CublasError> {
    let settings = [
        (CUBLASLT_ALGO_CONFIG_ID, 4),
        (CUBLASLT_ALGO_CONFIG_TILE_ID, 4),
        (CUBLASLT_ALGO_CONFIG_STAGES_ID, 4),
        (CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4),
        (CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4),
        (CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4),
        (CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4),
        (CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2),
        (CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2),
    ];
    let values = settings.into_iter().map(|(setting, bytes)| {
        let (mut value, mut written) = (0u32, 0);
        let to = (&raw mut value).cast();
        // SAFETY: `value` has room for `bytes`. Every host of CUDA puts the low bytes first.
        unsafe {
            sys::cublasLtMatmulAlgoConfigGetAttribute(algorithm, setting, to, bytes, &mut written)
        }
        .result()
        .map(|()| value.to_string())
    });
    Ok(values.collect::<Result<Vec<_>, _>>()?.join("/"))
}
