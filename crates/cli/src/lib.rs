//! The vramkit program.
