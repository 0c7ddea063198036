//! A libcuda over the simulated device, for tests.
