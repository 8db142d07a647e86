"""Scores a matrix of probabilities or logits that has a column for each class."""

import struct
from collections.abc import Sequence

import numpy as np

from gpueval.backends.cuda.card import REDUCTION_BYTES, WARP, Card, summed
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.protocol import MOST_TOP_KS, PER_ROW_TYPES, BadRows, ClassScores, ScoreRequest
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType

_COMPILED_TYPES = {"float32": "Float32", "bfloat16": "BFloat16", "float16": "Float16"}
_SCORE = declare_variants(
    "class_scores.cu",
    "score_classes",
    [(name,) for name in (*_COMPILED_TYPES.values(), "AnyType")],
    threads=128,
)
_REQUEST = struct.Struct(f"dd9d{MOST_TOP_KS}i8i")
_CLASSES_PER_LANE = 8  # fewer would spend more on shuffles than coalescing saves
_POWER_STEPS = 1024  # as in float_pairs.cuh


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
    """Launches the kernel for one request and one type of scores. Running totals keep it between batches."""

    def __init__(self, card: Card, request: ScoreRequest, scores: NumberType) -> None:
        self._card, self._request = card, request
        self._kernel = _SCORE[_COMPILED_TYPES.get(scores.name, "AnyType"),]
        needs_table = request.logits and request.losses and scores.name in _COMPILED_TYPES
        self._powers = card.upload(_power_table()) if needs_table else None
        words = request.fields * self._kernel.threads + (_POWER_STEPS if needs_table else 0)
        self._shared_bytes = REDUCTION_BYTES + 8 * words

    def launch(
        self,
        rows: Rows,
        outputs: Sequence[Buffer],
        status: Buffer | None = None,
        batch: int = 0,
        probabilities_only: bool = False,
    ) -> Buffer:
        """Fill `outputs`, the buffers of the columns of `ClassScores`, and return partials[field][block]."""
        card, request = self._card, self._request
        scores, planes = card.in_planes(rows.prediction)
        scores = card.to_device(scores)
        lanes = lanes_for(scores)
        packed = _REQUEST.pack(
            request.clip,
            request.tolerance,
            *(request.edges or [0] * 9),
            *request.top_ks,
            *[0] * (MOST_TOP_KS - len(request.top_ks)),
            len(request.top_ks),
            bool(request.edges),
            request.logits,
            request.losses,
            request.brier,
            probabilities_only,
            lanes,
            batch,
        )
        blocks = card.blocks_for(self._kernel, len(rows) * lanes, self._shared_bytes, per_thread=1)
        partials = card.device.empty((request.fields + 1) * blocks, np.uint64)
        inputs = (
            card.rows_argument(rows.with_columns(rows.truth, scores)),
            planes,
            Struct(packed, []),
            self._powers,
        )
        unwanted = [None] * (len(PER_ROW_TYPES) - len(outputs))
        card.launch(
            self._kernel,
            blocks,
            *inputs,
            *outputs,
            *unwanted,
            status,
            partials,
            shared_bytes=self._shared_bytes,
        )
        return partials


def score_classes(card: Card, rows: Rows, request: ScoreRequest) -> ClassScores:
    outputs = [
        card.device.empty(len(rows), dtype) for dtype in PER_ROW_TYPES[: None if request.per_row else 1]
    ]
    launched = ClassScorer(card, request, rows.prediction.type).launch(rows, outputs)
    partials = card.device.download(launched).reshape(request.fields + 1, -1)
    if partials[-1].any():
        raise BadRows
    columns = (card.column_of(rows.prediction.name, buffer) for buffer in outputs)
    return ClassScores.of(summed(partials[:-1]), request, *columns)
