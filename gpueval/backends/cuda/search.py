"""Finds the best threshold by running a `Program` at every step of a ranking."""

import struct
from itertools import product

import numpy as np

from gpueval.backends.cuda.card import MOST_SHARED_BYTES, WARP, Card
from gpueval.backends.cuda.device import Argument, Buffer, Struct
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK
from gpueval.backends.cuda.sources import Kernel, declare_variants
from gpueval.formulas.programs import Candidate, Program

_SEARCH_STEPS = declare_variants("search.cu", "search_steps", product(["u32", "u64"], ["u32", "double"]))


def search_steps(
    card: Card,
    variant: tuple[str, str],
    program: Program,
    spans: tuple[Struct, Buffer, np.int64],
    chosen: np.ndarray,
    counts: tuple[Argument, ...],
) -> np.ndarray:
    """Return the best step of each chosen span, as rows of shortfalls, merits, keys' bits, tp and fp.

    `spans` holds the sorted rows, the counts that each span starts from, and the number of spans.
    `counts` holds the positives, the negatives, and the two addends of the change in cost or two Nones.
    """
    arguments = *spans, card.upload(chosen), np.int64(len(chosen)), uploaded(card, program), *counts
    return run_search(card, _SEARCH_STEPS[variant], program, len(chosen), len(chosen), *arguments)


def uploaded(card: Card, program: Program) -> Struct:
    """Return the `Program` of programs.cuh."""
    codes, constants = card.upload(program.codes), card.upload(program.constants)
    return Struct(
        struct.pack("QQq", codes.address, constants.address, len(program.codes)), [codes, constants]
    )


def run_search(
    card: Card, kernel: Kernel, program: Program, warps: int, searches: int, *arguments: Argument
) -> np.ndarray:
    """Launch a kernel whose last argument gets what `Leader::store` writes. Return it as [field][search]."""
    winners = card.device.empty(len(Candidate._fields) * searches, np.uint64)
    # Each thread has its slots in shared memory, so a long formula leaves room for fewer warps.
    warps_per_block = min(MOST_SHARED_BYTES // (8 * program.slots * WARP), WARPS_PER_BLOCK)
    kernel, blocks = kernel._replace(threads=warps_per_block * WARP), -(-warps // warps_per_block)
    card.launch(kernel, blocks, *arguments, winners, shared_bytes=8 * program.slots * kernel.threads)
    return card.device.download(winners).view(np.float64).reshape(-1, searches)
