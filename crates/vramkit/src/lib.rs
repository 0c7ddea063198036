//! GPU memory management: a fast stream-ordered pool, typed buffers and a simulated device.
