"""Fills the caches of both compilers on all cores, so that no later stage spends its time compiling."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from ci.every_kernel import SAMPLES
from gpueval.backends import cards
from gpueval.backends.cuda.sources import KERNELS
from gpueval.backends.probes import PROBES
from gpueval.settings import usable_cores


def compile_for_the_cpu(name: str) -> None:
    for sample in SAMPLES:
        PROBES[name](cards.cpu_backend(), sample)


def main() -> None:
    card, cores = cards.open_card().unchecked, usable_cores()
    # numba holds the GIL and so needs processes. NVRTC does not, and threads share one context.
    with (
        ProcessPoolExecutor(min(cores, len(PROBES)), multiprocessing.get_context("spawn")) as processes,
        ThreadPoolExecutor(max(cores // 2, 1)) as threads,
    ):
        on_cpu = processes.map(compile_for_the_cpu, PROBES)
        on_card = threads.map(card.function, KERNELS)
        print(f"compiled {len(list(on_card))} CUDA kernels and {len(list(on_cpu))} CPU passes")


if __name__ == "__main__":
    main()
