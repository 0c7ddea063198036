//! A simulated GPU that reports misuse of its memory.
