"""Finds the best threshold by running a `Program` at every step of a ranking."""

import struct
from itertools import product

import numpy as np

from gpueval.backends.cuda.card import MOST_SHARED_BYTES, WARP, Card
from gpueval.backends.cuda.device import Argument, Buffer, Struct
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK
from gpueval.backends.cuda.sources import declare_variants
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
    codes, constants = card.upload(program.codes), card.upload(program.constants)
    layout = struct.pack("QQq", codes.address, constants.address, len(program.codes))
    instructions = Struct(layout, [codes, constants])
    arguments = *spans, card.upload(chosen), np.int64(len(chosen)), instructions, *counts
    winners = card.device.empty(len(Candidate._fields) * len(chosen), np.uint64)
    # Each thread has its slots in shared memory, so a long formula leaves room for fewer warps.
    warps = min(MOST_SHARED_BYTES // (8 * program.slots * WARP), WARPS_PER_BLOCK)
    kernel = _SEARCH_STEPS[variant]._replace(threads=warps * WARP)
    blocks = -(-len(chosen) // warps)
    card.launch(kernel, blocks, *arguments, winners, shared_bytes=8 * program.slots * kernel.threads)
    return card.device.download(winners).view(np.float64).reshape(-1, len(chosen))
