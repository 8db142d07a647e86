"""The two implementations of every pass: numba's for the CPU, and CUDA's."""
