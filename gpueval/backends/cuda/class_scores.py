"""Scores a matrix of probabilities or logits that has a column for each class."""

from functools import cache

import numpy as np

from gpueval.backends.cuda.card import REDUCTION_BYTES, WARP, Card
from gpueval.backends.cuda.device import Buffer
from gpueval.backends.cuda.sources import KERNELS, Kernel
from gpueval.backends.cuda.term_classes import term_class
from gpueval.backends.cuda.terms import uploaded
from gpueval.backends.protocol import BadRows, ClassScores
from gpueval.backends.term_code import KernelSpec, code_for, every_matrix_term
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.formulas.sums import Term

_COMPILED_TYPES = {"float32": "Float32", "bfloat16": "BFloat16", "float16": "Float16"}
_OUTSIDE, _BAD_ROW = 1, 2  # the values of the kernel's flag
_CLASSES_PER_LANE = 8  # fewer would spend more on shuffles than coalescing saves
_POWER_STEPS = 1024  # as in float_pairs.cuh


@cache
def _kernel_for(summed: KernelSpec, written: KernelSpec, scores: str, logits: bool) -> Kernel:
    reads = (name in summed.findings + written.findings for name in ("other_total", "other_squares"))
    needs = ", ".join(str(flag).lower() for flag in (logits, *reads))
    # The findings already differ from the CPU's in their last bits.
    classes = term_class(summed, "Summed", same_bits=False) + term_class(written, "Written", same_bits=False)
    return Kernel(
        "class_scores.cu", f"score_classes<Summed, Written, {scores}, Needs<{needs}>>", 128, classes
    )


KERNELS += [
    _kernel_for(*(code_for(terms).spec for terms in every_matrix_term(logits)), scores, logits)
    for logits, types in ((False, ["Float32"]), (True, _COMPILED_TYPES.values()))
    for scores in (*types, "AnyType")
]


def lanes_for(matrix: Column) -> int:
    """Return how many lanes share a row of a matrix on the card. It is 1 if its rows are the neighbours."""
    strides = matrix.values.strides
    if abs(strides[0]) < abs(strides[-1]):
        return 1
    return min(1 << ((matrix.width - 1) // _CLASSES_PER_LANE).bit_length(), WARP)


def _power_table() -> np.ndarray:
    powers = np.exp2(np.arange(_POWER_STEPS) / _POWER_STEPS)
    high = powers.astype(np.float32)
    return np.column_stack([high, (powers - high).astype(np.float32)]).view(np.uint64)


class ClassScorer:
    """Launches the kernel for some terms and one type of scores. Running totals keep it between batches."""

    def __init__(
        self,
        card: Card,
        scores: NumberType,
        logits: bool,
        terms: tuple[Term, ...],
        written: tuple[Term, ...] = (),
    ) -> None:
        self._card, self._fields = card, len(terms)
        summing, writing = code_for(terms), code_for(written)
        self._kernel = _kernel_for(
            summing.spec, writing.spec, _COMPILED_TYPES.get(scores.name, "AnyType"), logits
        )
        needs_table = (
            logits and scores.name in _COMPILED_TYPES and bool(summing.spec.findings + writing.spec.findings)
        )
        powers = card.upload(_power_table()) if needs_table else None
        self._tables = powers, uploaded(card, summing.constants), uploaded(card, writing.constants)
        self._shared_bytes = REDUCTION_BYTES + 8 * _POWER_STEPS * needs_table

    def launch(
        self,
        rows: Rows,
        outputs: tuple[Buffer, Buffer | None, Buffer | None],
        status: Buffer | None = None,
        batch: int = 0,
        probabilities_only: bool = False,
    ) -> Buffer:
        """Write the winners, `are_right` and the written terms. Return partials[field][block]."""
        card = self._card
        scores, planes = card.in_planes(rows.prediction)
        scores = card.to_device(scores)
        lanes = lanes_for(scores)
        blocks = card.blocks_for(self._kernel, len(rows) * lanes, self._shared_bytes, per_thread=1)
        partials = card.device.empty((self._fields + 1) * blocks, np.uint64)
        inputs = (
            card.rows_argument(rows.with_columns(rows.truth, scores)),
            planes,
            np.int32(lanes),
            *self._tables,
        )
        running = status, np.int32(batch), np.bool_(probabilities_only)
        card.launch(
            self._kernel, blocks, *inputs, *outputs, *running, partials, shared_bytes=self._shared_bytes
        )
        return partials


def score_classes(
    card: Card, rows: Rows, logits: bool, terms: tuple[Term, ...], written: tuple[Term, ...]
) -> ClassScores:
    device, size = card.device, len(rows)
    buffers = {"winners": device.empty(size, np.int32)}
    values = None
    if written:
        buffers["are_right"] = device.empty(size, np.uint8)
        values = device.empty(len(written) * size, np.float64)
        buffers |= {
            term.name: device.view(values, at * size, (at + 1) * size) for at, term in enumerate(written)
        }
    scorer = ClassScorer(card, rows.prediction.type, logits, terms, written)
    launched = scorer.launch(rows, (buffers["winners"], buffers.get("are_right"), values))
    partials = device.download(launched).reshape(len(terms) + 1, -1)
    if (flag := partials[-1].max()) == _BAD_ROW:
        raise BadRows
    columns = {name: card.column_of(rows.prediction.name, buffer) for name, buffer in buffers.items()}
    return ClassScores(
        code_for(terms).sums(partials[:-1].view(np.float64), ()), bool(flag == _OUTSIDE), **columns
    )
