//! Free ranges of an address space: fit, split and join in constant time.
