"""Launches every kernel instantiation on a small input, for compute-sanitizer to watch."""

import sys
from itertools import product

import numpy as np

from gpueval.backends import cards
from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.cuda.sources import KERNELS
from gpueval.backends.probes import PROBES
from gpueval.inputs.column import Column, Rows


def launch_all(card: CudaBackend) -> set[str]:
    """Returns the names of the kernels that were not reached."""
    both = cards.both_backends(card)
    for dtype, weighted, probe in product(["f4", "f8", "i4", "i8", "i2"], [False, True], PROBES.values()):
        like = Column.of("probe", np.zeros(0, dtype))
        probe(both, Rows(like, like, like if weighted else None))
    return {kernel.name for kernel in KERNELS if kernel not in card._functions}


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide an overrun inside a larger block
    missed = launch_all(cards.open_card().unchecked)
    print(f"launched {len(KERNELS) - len(missed)} of {len(KERNELS)} kernels", *missed)
    sys.exit(bool(missed))
