"""Launches every variant of every kernel on a small input, for compute-sanitizer to watch."""

import sys
from itertools import product

from gpueval.backends import cards
from gpueval.backends.cuda.card import Card
from gpueval.columns.number_types import BY_NAME
from gpueval.execution.first_use_check import backend_for_probes
from gpueval.passes.declaration import PASSES, declared_kernels
from gpueval.passes.probe_data import ProbeData

# Each of the first four types has a fast loop of its own, and int16 stands for those that are converted.
SAMPLES = ProbeData.of_types("float32", "float64", "int32", "int64", "int16")
# Weights of up to four bytes go through a sort in one word with their scores.
SAMPLES += [ProbeData(*[BY_NAME[name]] * 3) for name in ("float32", "int16")]


def launch_all(card: Card) -> set[str]:
    """Compare every pass with the CPU, and return the names of the kernels that were not reached."""
    both = backend_for_probes(card)
    for sample, step in product(SAMPLES, PASSES.values()):
        step.probe(both, sample)
    return {kernel.name for kernel in declared_kernels() if kernel not in card._functions}


if __name__ == "__main__":
    from gpueval.backends.cuda import cupy_device

    cupy_device.POOL_BYTES = cupy_device.ALWAYS_POOLED_BYTES = 0  # a pool hides an overrun in a larger block
    missed = launch_all(cards.open_card().backend)
    print(f"launched {len(declared_kernels()) - len(missed)} of {len(declared_kernels())} kernels", *missed)
    sys.exit(bool(missed))
