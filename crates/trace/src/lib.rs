//! Allocation traces: reading and replay.
