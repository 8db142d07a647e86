"""The two back ends, `cpu` (numba) and `cuda` (CuPy), each of which implements every pass.

A pass has one file name throughout. For example, `cpu/ranking.py` holds the numba kernels that rank scores,
`kernels/ranking.cu` holds the CUDA kernels, and `cuda/ranking.py` launches those. The modules in this folder
hold what both back ends share. `gpueval.passes` declares each pass and describes its arguments.
"""
