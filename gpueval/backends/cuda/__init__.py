"""The CUDA back end. Each pass's module launches the kernels of the file of that name in `kernels/`."""
