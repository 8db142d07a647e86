"""Running totals on a card. kernels/running.cu describes the three launches of a batch."""

import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpueval.backends.cuda.card import WARP, Card, DeviceArray
from gpueval.backends.cuda.class_scores import ClassScorer, lanes_for
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.histogram import shared_copies
from gpueval.backends.cuda.sources import declare, declare_variants
from gpueval.backends.cuda.terms import kernel_for, stripes_for, uploaded
from gpueval.backends.running import BatchKind, BatchPlan, Cause, Collected, Fault, Status
from gpueval.backends.term_code import TermCode, code_for
from gpueval.columns.column import Column, Rows
from gpueval.columns.planes import Planes
from gpueval.formulas.sums import Sums

_STAGE = declare("running.cu", "stage_batch")
_ADD = declare_variants("running.cu", "add_batch", [(False,), (True,)])
_RULES = struct.Struct("qqd10i")
# These are the words of status.cuh, and the roles of running.cu.
_FAULT, _PIVOT_KEY, _, _, _BATCH_KEPT, _BATCH_POSITIVES, _ALL_ROWS, _ALL_DROPPED = _WORDS = range(8)
_ROW_BITS = 37
_SUMMED, _LARGEST, _PIVOT = range(3)


def running_totals(card: Card, rows: Rows, plan: BatchPlan) -> "CardTotals":
    return CardTotals(card, rows, plan)


class _Checked(NamedTuple):
    """A batch between `check` and `add`."""

    staged: Rows  # as the launch after `stage_batch` reads it, or with its winners as the prediction
    partials: Buffer | None
    kept: Rows | None


class CardTotals:
    """The `RunningTotals` of a card. Its work goes to the stream of each batch, after its earlier work."""

    def __init__(self, card: Card, rows: Rows, plan: BatchPlan) -> None:
        self._card, self._plan, self._is_weighted = card, plan, rows.weights is not None
        self._batches = 0
        self._kept: list[Rows] = []
        self._checked: _Checked | None = None
        self._scratch: dict[str, Buffer] = {}  # kept between batches, since freeing a large buffer would wait
        self._stream, self._last_work = card.device.stream_of(_arrays_of(rows)), None
        self._width = rows.truth.width
        self._code: TermCode | None = None
        self._scorer: ClassScorer | None = None
        self._roles: Buffer | None = None
        self._moments: Buffer | None = None
        self._constants: Buffer | None = None
        self._size = 0  # the number of totals
        with self._in_order():
            self._status = card.device.zeros(len(_WORDS), np.uint64)
            self._label_table = [card.upload(table) if plan.labels else None for table in plan.label_table()]
            if plan.keeps != "rows" and plan.kind != BatchKind.LABELS:
                self._prepare_terms(code_for(plan.terms), rows.prediction)
            self._totals = card.device.zeros(max(2 * self._size, 1), np.float64)
            count_type = np.float64 if self._is_weighted else np.uint64
            self._cells = card.device.zeros(3 * plan.classes + 1, count_type) if plan.counts_classes else None

    def _prepare_terms(self, code: TermCode, prediction: Column) -> None:
        card, plan, fields = self._card, self._plan, code.spec.fields
        self._code, self._size = code, (len(fields) + len(code.centred)) * self._width
        if plan.kind == BatchKind.MATRIX:
            self._scorer = ClassScorer(card, prediction.type, plan.logits, plan.terms)
            return
        self._constants = uploaded(card, code.constants)
        roles = [_LARGEST if field.kind == "largest" else _SUMMED for field in fields] + [_PIVOT] * len(
            code.centred
        )
        self._roles = card.upload(np.repeat(np.array(roles, np.int32), self._width))
        if moments := [(pivot, *rest) for pivot, rest in enumerate(code.moment_fields(), len(fields))]:
            self._moments = card.upload(np.array(moments, np.int32))

    @contextmanager
    def _in_order(self) -> Iterator[None]:
        with self._card.device.on_stream(self._stream, self._last_work) as mark:
            try:
                yield
            finally:
                self._last_work = mark()

    def _buffer(self, name: str, size: int, dtype: DTypeLike) -> Buffer:
        device = self._card.device
        if self._plan.keeps == "classes":  # each batch then leaves its buffers behind
            return device.empty(size, dtype)
        if name not in self._scratch or self._scratch[name].size < size:
            self._scratch[name] = device.empty(size, dtype)
        return device.view(self._scratch[name], 0, size)

    def check(self, rows: Rows) -> None:
        self._stream = self._card.device.stream_of(_arrays_of(rows))
        with self._in_order():
            rows = rows.mapped(self._card.to_device)
            staged, (truth_copy, prediction_copy, weight_copy) = self._stage(rows)
            partials = None
            if self._scorer:
                winners = self._buffer("winners", len(rows), np.int32)
                status = self._status, self._batches, self._plan.probabilities_only
                partials = self._scorer.launch(staged, (winners, None, None), *status)
                staged = staged.with_columns(
                    staged.truth, self._card.column_of(rows.prediction.name, winners)
                )
            elif self._code:
                partials = self._sum_terms(self._code, staged)
        kept = None
        if truth_copy and prediction_copy:
            kept = Rows(truth_copy, prediction_copy, weight_copy)
        elif self._plan.keeps == "classes":
            kept = Rows(staged.truth, staged.prediction, weight_copy, staged.keep)
        self._checked = _Checked(staged, partials, kept)

    def _stage(self, rows: Rows) -> tuple[Rows, list[Column | None]]:
        """Launch the check. Return the rows as the next launch reads them, and any copies of them."""
        card, plan, size = self._card, self._plan, len(rows)
        cells, planes = card.in_planes(rows.prediction)
        has_two_columns = plan.kind == BatchKind.SCORES and cells.is_matrix
        lanes = lanes_for(cells) if plan.scans_prediction else 1
        rules = _RULES.pack(
            plan.classes,
            plan.ignored or 0,
            min(plan.largest, sys.float_info.max),
            plan.kind,
            plan.ignored is not None,
            plan.drops,
            plan.probabilities_only,
            plan.logits,
            plan.positive_column,
            plan.scans_prediction,
            lanes,
            self._batches,
            0,
        )
        keep, codes = self._buffer("keep", size, np.bool_), self._buffer("codes", size, np.int32)
        predicted = self._buffer("predicted", size, np.int32) if plan.kind == BatchKind.LABELS else None
        scores = self._buffer("scores", size, np.float64) if has_two_columns else None
        copied = {"rows": rows.columns()[:3], "classes": (None, None, rows.weights), "sums": (None,) * 3}[
            plan.keeps
        ]
        copies = [None if column is None else self._empty_like(column) for column in copied]
        inputs = (
            card.rows_argument(rows.with_columns(rows.truth, cells)),
            planes,
            Struct(rules, []),
            *self._label_table,
        )
        outputs = (
            keep,
            codes,
            predicted,
            scores,
            *(None if column is None else column.values.buffer for column in copies),
        )
        card.launch(
            _STAGE, card.blocks_for(_STAGE, size * lanes, per_thread=1), *inputs, *outputs, self._status
        )
        truth = card.column_of(rows.truth.name, codes) if plan.classes else rows.truth
        written = predicted or scores
        prediction = card.column_of(cells.name, written) if written else rows.prediction
        return Rows(truth, prediction, rows.weights, card.column_of("keep", keep)), copies

    def _empty_like(self, column: Column) -> Column:
        """Return room for a copy. Its buffer holds bytes, so that one kernel can fill it for any type."""
        device, size, shape = self._card.device, column.type.storage.itemsize, tuple(column.values.shape)
        buffer = device.empty(len(column) * column.width * size, np.uint8)
        strides = (column.width * size, size)[: len(shape)]
        return column.with_values(DeviceArray(device, buffer, shape, strides), device.index)

    def _sum_terms(self, code: TermCode, staged: Rows) -> Buffer:
        card, kernel, fields = self._card, kernel_for(code.spec, "sum_term_columns"), len(code.spec.fields)
        stripes, blocks = stripes_for(card, kernel, len(staged), self._width)
        partials = card.device.empty((self._size + self._width) * stripes, np.uint64)
        pivots = card.device.view(self._totals, fields, self._size) if code.centred else None
        pivot_key = card.device.view(self._status, _PIVOT_KEY, _PIVOT_KEY + 1)
        shape = np.int64(self._width), np.int64(stripes)
        card.launch(
            kernel,
            blocks,
            card.rows_argument(staged),
            *shape,
            self._constants,
            pivots,
            self._totals,
            pivot_key,
            partials,
        )
        return partials

    def status(self) -> Status:
        with self._in_order():
            words = self._card.device.download(self._status).tolist()
        return Status(
            _fault_of(words), not self._batches and 0 < words[_BATCH_POSITIVES] < words[_BATCH_KEPT]
        )

    def add(self) -> None:
        assert self._checked is not None
        card, (staged, partials, kept), self._checked = self._card, self._checked, None
        self._batches += 1
        if kept is not None:
            self._kept.append(kept)
        if self._plan.keeps == "rows":
            return
        kernel = _ADD[self._is_weighted,]
        copies, shared_bytes = shared_copies(3 * self._plan.classes if self._cells else 0, self._is_weighted)
        blocks = 1 if self._moments else -(-self._size * WARP // kernel.threads)
        if self._cells:
            blocks = max(blocks, card.blocks_for(kernel, len(staged), shared_bytes))
        parts = partials.size // (self._size + self._width) if partials else 0  # a flag follows the totals
        moments = self._moments, np.int32(self._moments.size // 4 if self._moments else 0)
        sums = (
            partials,
            np.int64(self._size),
            np.int64(parts),
            self._roles,
            *moments,
            self._totals,
            self._status,
        )
        with self._in_order():
            counts = card.rows_argument(staged), np.uint32(self._plan.classes), np.uint32(copies), self._cells
            card.launch(kernel, blocks, *sums, *counts, shared_bytes=shared_bytes)

    def collect(self) -> Collected:
        download = self._card.device.download
        with self._in_order():
            words, totals = download(self._status).tolist(), download(self._totals)[: self._size]
            counts = download(self._cells)[:-1].astype(float) if self._cells else np.zeros(0)
            kept = [rows.mapped(_downloaded) for rows in self._kept]
        sums = Sums()
        if code := self._code:
            fields, pivots = np.split(totals, [len(code.spec.fields) * self._width])
            shape = (-1, 1) if self._width == 1 else (-1, self._width, 1)
            sums = code.sums(fields.reshape(shape), pivots.tolist())
        return Collected(
            _fault_of(words), words[_ALL_ROWS], words[_ALL_DROPPED], sums, counts.reshape(3, -1), kept
        )


def _arrays_of(rows: Rows) -> list[object]:
    return [
        column.values.array if type(column.values) is Planes else column.values
        for column in rows.columns()
        if column
    ]


def _downloaded(column: Column) -> Column:
    array = column.values
    return column.with_values(
        array.device.download(array.buffer).view(column.type.storage).reshape(array.shape), None
    )


def _fault_of(words: list[int]) -> Fault | None:
    if not words[_FAULT]:
        return None
    batch, in_batch = divmod(2**64 - 1 - words[_FAULT], 1 << (_ROW_BITS + 3))
    return Fault(batch, in_batch >> 3, Cause(in_batch & 7))
