//! The CUDA device of vramkit.
