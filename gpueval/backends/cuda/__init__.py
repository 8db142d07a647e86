"""The CUDA back end: launch code for the sources in `kernels/`."""
