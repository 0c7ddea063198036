//! The C ABI of vramkit.
