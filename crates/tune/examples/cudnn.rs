//! Tunes cuDNN's forward convolutions: `cargo run --release -p vramkit-tune --example cudnn`.
//!
//! It needs a GPU and cuDNN 9 to run, and neither to build.

mod harness;

use anyhow::{Result, ensure};
use clap::Parser;
use cudarc::cudnn::result::{self as cudnn, CudnnError};
use cudarc::cudnn::sys::cudnnConvolutionFwdAlgo_t::{self as Algorithm, *};
use cudarc::cudnn::sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
use cudarc::cudnn::sys::cudnnDataType_t::CUDNN_DATA_FLOAT;
use cudarc::cudnn::sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW;
use cudarc::cudnn::sys::{self, cudnnHandle_t};
use vramkit_timing::{Candidate, Failure};

use crate::harness::{Harness, Options, Owned, pointer};

const BATCH: i32 = 32;
const ALGORITHMS: [Algorithm; 7] = [
    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
    CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
    CUDNN_CONVOLUTION_FWD_ALGO_FFT,
    CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING,
    CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
    CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
];

/// A convolution of square images with a square filter, padded by half the filter.
struct Layer {
    inputs: i32,
    outputs: i32,
    side: i32,
    filter: i32,
    stride: i32,
}

/// Some of ResNet-50's.
const LAYERS: [Layer; 4] = [
    Layer { inputs: 3, outputs: 64, side: 224, filter: 7, stride: 2 },
    Layer { inputs: 64, outputs: 64, side: 56, filter: 3, stride: 1 },
    Layer { inputs: 256, outputs: 256, side: 14, filter: 3, stride: 1 },
    Layer { inputs: 512, outputs: 2048, side: 7, filter: 1, stride: 1 },
];

fn main() -> Result<()> {
    let options = Options::parse();
    // SAFETY: cuDNN's initialisers are safe to run.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        "cuDNN was not found; install cuDNN 9, or put its folder on the library path"
    );
    // Other major versions number their statuses differently.
    let version = cudnn::get_version();
    ensure!(version / 10_000 == 9, "this needs cuDNN 9, but found version {version}");

    let mut harness = Harness::open(options, "cuDNN", version)?;
    // SAFETY: the handle is new, and is dropped before the stream.
    let handle = unsafe {
        let handle = Owned::new(cudnn::create_handle(), cudnn::destroy_handle)?;
        cudnn::set_stream(handle.raw, harness.stream.raw().0 as sys::cudaStream_t)?;
        handle
    };
    for layer in &LAYERS {
        tune(&mut harness, handle.raw, layer)?;
    }
    harness.finish()
}

fn tune(harness: &mut Harness, handle: cudnnHandle_t, layer: &Layer) -> Result<()> {
    let &Layer { inputs, outputs, side, filter, stride } = layer;
    let pad = filter / 2;
    let out_side = (side + 2 * pad - filter) / stride + 1;
    let shapes = [
        [BATCH, inputs, side, side],
        [outputs, inputs, filter, filter],
        [BATCH, outputs, out_side, out_side],
    ];
    let [x, w, y] = shapes.map(|shape| harness.tensor(4 * shape.iter().product::<i32>() as usize));
    let (x, w, y) = (x?, w?, y?);

    let (layout, float) = (CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT);
    // SAFETY: each descriptor is new, and is paired with its own destructor.
    let (x_shape, w_shape, y_shape, conv) = unsafe {
        let tensor = |shape| {
            let made =
                Owned::new(cudnn::create_tensor_descriptor(), cudnn::destroy_tensor_descriptor)?;
            cudnn::set_tensor4d_descriptor(made.raw, layout, float, shape).map(|()| made)
        };
        let w_shape =
            Owned::new(cudnn::create_filter_descriptor(), cudnn::destroy_filter_descriptor)?;
        cudnn::set_filter4d_descriptor(w_shape.raw, float, layout, shapes[1])?;
        let conv = Owned::new(
            cudnn::create_convolution_descriptor(),
            cudnn::destroy_convolution_descriptor,
        )?;
        let mode = CUDNN_CROSS_CORRELATION;
        cudnn::set_convolution2d_descriptor(conv.raw, pad, pad, stride, stride, 1, 1, mode, float)?;
        (tensor(shapes[0])?, w_shape, tensor(shapes[2])?, conv)
    };

    let (mut algorithms, mut candidates) = (Vec::new(), Vec::new());
    for algorithm in ALGORITHMS {
        // SAFETY: the handle and the descriptors are alive.
        let workspace = unsafe {
            cudnn::get_convolution_forward_workspace_size(
                handle,
                x_shape.raw,
                w_shape.raw,
                conv.raw,
                y_shape.raw,
                algorithm,
            )
        };
        if !workspace.is_err_and(is_unsupported) {
            candidates.push(Candidate::new(algorithm as u64, workspace? as u64));
            algorithms.push(algorithm);
        }
    }

    let key =
        format!("forward f32 NCHW x{:?} w{:?} stride {stride} pad {pad}", shapes[0], shapes[1]);
    let (one, zero) = (1f32, 0f32);
    harness.tune(&key, &candidates, |index, workspace| {
        // SAFETY: the tensors have their descriptors' sizes, and the workspace the size that cuDNN
        // asked for. All are of the handle's stream, and are freed after its work.
        let launched = unsafe {
            cudnn::convolution_forward(
                handle,
                (&raw const one).cast(),
                x_shape.raw,
                pointer(x.ptr()),
                w_shape.raw,
                pointer(w.ptr()),
                conv.raw,
                algorithms[index],
                workspace,
                candidates[index].workspace as usize,
                (&raw const zero).cast(),
                y_shape.raw,
                pointer(y.ptr()),
            )
        };
        launched.map_err(|error| match is_unsupported(error) {
            true => Failure::Lasting(error.to_string()),
            false => Failure::Passing(error.to_string()),
        })
    })
}

/// cuDNN numbers the kinds of "not supported" from 3000.
fn is_unsupported(error: CudnnError) -> bool {
    error.0 as u32 / 1000 == 3
}
