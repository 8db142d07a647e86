"""Runs the real CUDA sources on the host, checking every memory access. Test equipment, not a back end."""
