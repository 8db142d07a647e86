"""Fills the caches of both compilers on all cores, so that no later stage spends its time compiling."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from ci.every_kernel import SAMPLES
from gpueval.backends import cards
from gpueval.backends.cpu.backend import CPU
from gpueval.passes.declaration import PASSES, declared_kernels
from gpueval.settings import usable_cores


def compile_for_the_cpu(name: str) -> None:
    for sample in SAMPLES:
        PASSES[name].probe(CPU, sample)


def main() -> None:
    card, cores = cards.open_card().backend, usable_cores()
    # numba holds the GIL and so needs processes. NVRTC does not, and threads share one context.
    with (
        ProcessPoolExecutor(min(cores, len(PASSES)), multiprocessing.get_context("spawn")) as processes,
        ThreadPoolExecutor(max(cores // 2, 1)) as threads,
    ):
        on_cpu = processes.map(compile_for_the_cpu, PASSES)
        on_card = threads.map(card.function, declared_kernels())
        print(f"compiled {len(list(on_card))} CUDA kernels and {len(list(on_cpu))} CPU passes")


if __name__ == "__main__":
    main()
