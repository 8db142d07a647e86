"""The CPU back end: numba kernels, and the code that feeds them rows on several threads."""
