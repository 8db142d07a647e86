"""Adds up terms over all rows, by column, by segment or in resamples, or writes a term for each row."""

from functools import cache

import numpy as np

from gpueval.backends.cuda.card import MOST_ROWS_PER_THREAD, QUAD, Card
from gpueval.backends.cuda.device import Buffer
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.paired_terms import paired_class
from gpueval.backends.cuda.pieces import pieces_for, reduce_pieces
from gpueval.backends.cuda.sources import KERNELS, Kernel
from gpueval.backends.cuda.term_classes import term_class
from gpueval.backends.draws import Draws
from gpueval.backends.protocol import BadRows, Grouping
from gpueval.backends.term_code import (
    COUNT_TERMS,
    EVERY_OPERATION,
    MANY_COLUMNS,
    KernelSpec,
    Pivots,
    TermCode,
    code_for,
)
from gpueval.columns.column import Column, Rows
from gpueval.formulas.sums import WEIGHT, Sums, Term
from gpueval.progress import tracked
from gpueval.tallies.errors import USUAL_TERMS

_COMPILED_TYPES = {"float32": "Float32", "float64": "Float64"}
_MOST_STRIPES = 2048  # more would spend longer on their sums than they save


@cache
def kernel_for(spec: KernelSpec, name: str, *options: str) -> Kernel:
    """Return the kernel of terms.cu with this name, for these statements and further template arguments."""
    return Kernel("terms.cu", f"{name}<{', '.join(['Generated', *options])}>", 256, term_class(spec))


@cache
def summing_kernel(spec: KernelSpec, values: str, is_weighted: bool) -> Kernel:
    """Return the kernel that sums one column of this type: in pairs of float32 if it can, or in float64."""
    kernel = kernel_for(spec, "sum_terms", values, str(is_weighted).lower())
    if values != "Float32" or is_weighted or (paired := paired_class(spec)) is None:
        return kernel
    name = "sum_terms_in_pairs<Generated, Paired>"
    return Kernel("paired_terms.cu", name, kernel.threads, kernel.generated + paired)


# Every set of terms has its own kernel. These are the kernels that the probes launch.
KERNELS += [
    *(
        summing_kernel(code_for(USUAL_TERMS).spec, values, is_weighted)
        for values in (*_COMPILED_TYPES.values(), "AnyType")
        for is_weighted in (False, True)
    ),
    *(kernel_for(code_for(USUAL_TERMS).spec, name) for name in ("sum_term_columns", "sum_term_pieces")),
    kernel_for(code_for(COUNT_TERMS).spec, "sum_term_columns"),
    kernel_for(code_for((WEIGHT, *EVERY_OPERATION)).spec, "resample_terms"),
    kernel_for(code_for(EVERY_OPERATION[:1]).spec, "write_term"),
]


def reduce(
    card: Card,
    rows: Rows,
    terms: tuple[Term, ...],
    grouping: Grouping | None,
    pivots: Pivots | None,
    draws: Draws | None,
) -> Sums:
    sums, groups = Sums(), code_for(terms).groups
    rows = rows.mapped(card.to_device)  # one upload serves all groups
    for code in groups:
        first = len(sums.moments)
        own_pivots = None if pivots is None else pivots[first : first + len(code.centred)]
        sums |= _reduce_group(card, rows, code, grouping, own_pivots, draws)
    return sums


def _reduce_group(
    card: Card,
    rows: Rows,
    code: TermCode,
    grouping: Grouping | None,
    pivots: Pivots | None,
    draws: Draws | None,
) -> Sums:
    if grouping is None and rows.truth.width >= MANY_COLUMNS:
        return _sum_many_columns(card, rows, code, pivots)
    if grouping is None:
        return _sum_columns(card, rows, code, pivots)
    fields, order = len(code.spec.fields), card.to_device(grouping.order).values.buffer
    arguments = (card.rows_argument(rows), order, uploaded(card, code.constants))
    given = None if pivots is None else uploaded(card, np.asarray(pivots).T)
    if draws is None:
        pieces, kernel = pieces_for(card, grouping.sizes), kernel_for(code.spec, "sum_term_pieces")
        partials = reduce_pieces(card, kernel, pieces, fields + len(code.centred), *arguments, given)
        return code.sums(partials[:fields], list(partials[fields:, pieces.firsts]), pieces.totals)
    drawn, kernel = DrawnPieces(card, grouping.sizes, draws), kernel_for(code.spec, "resample_terms")
    totals = [
        drawn.pieces.totals(
            drawn.reduce(kernel, min(fields - first, QUAD), *arguments, given, np.int32(first))
        )
        for first in tracked(range(0, fields, QUAD))
    ]
    centres = np.asarray([] if pivots is None else pivots).reshape(len(code.centred), len(grouping.sizes), 1)
    return code.sums(np.concatenate(totals).swapaxes(1, 2)[..., None], list(centres))


def _sum_columns(card: Card, rows: Rows, code: TermCode, pivots: Pivots | None) -> Sums:
    same_type = rows.truth.type is rows.prediction.type
    values = _COMPILED_TYPES.get(rows.truth.type.name, "AnyType") if same_type else "AnyType"
    kernel = summing_kernel(code.spec, values, rows.weights is not None)
    fields, blocks = len(code.spec.fields), card.blocks_for(kernel, len(rows))
    constants = uploaded(card, code.constants)
    by_column = []
    for index, column_rows in enumerate(card.split_columns(rows) if rows.truth.is_matrix else [rows]):
        given = None
        if pivots is not None:
            given = uploaded(card, np.asarray(pivots).reshape(len(pivots), -1)[:, index])
        results = fields + len(code.centred) + 1  # the fields, the pivots and a flag for a bad row
        partials = card.reduce(kernel, blocks, results, card.rows_argument(column_rows), constants, given)
        if partials[-1].any():
            raise BadRows
        by_column.append(partials[:-1].view(np.float64))
    if not rows.truth.is_matrix:
        return code.sums(by_column[0][:fields], by_column[0][fields:, 0].tolist())
    stacked = np.stack(by_column, axis=1)
    return code.sums(stacked[:fields], list(stacked[fields:, :, 0]))


def stripes_for(card: Card, kernel: Kernel, rows: int, width: int) -> tuple[int, int]:
    """Return the numbers of stripes and of blocks for `sum_term_columns`."""
    blocks = card.blocks_for(kernel, rows * width)
    if width == 1:
        return blocks, blocks
    stripes = max(min(blocks * kernel.threads // width, _MOST_STRIPES), -(-rows // MOST_ROWS_PER_THREAD), 1)
    return stripes, -(-stripes * width // kernel.threads)


def _sum_many_columns(card: Card, rows: Rows, code: TermCode, pivots: Pivots | None) -> Sums:
    kernel, width, fields = kernel_for(code.spec, "sum_term_columns"), rows.truth.width, len(code.spec.fields)
    stripes, blocks = stripes_for(card, kernel, len(rows), width)
    given = None if pivots is None else uploaded(card, np.asarray(pivots).T)
    results = card.device.empty((fields + len(code.centred) + 1) * width * stripes, np.uint64)
    arguments = card.rows_argument(rows), np.int64(width), np.int64(stripes), uploaded(card, code.constants)
    card.launch(kernel, blocks, *arguments, given, None, None, results)
    partials = card.device.download(results).view(np.float64).reshape(-1, width, stripes)
    if partials[-1].view(np.uint64).any():
        raise BadRows
    return code.sums(partials[:fields], list(partials[fields:-1, :, 0]))


def write_term(card: Card, rows: Rows, term: Term) -> Column:
    code, values = code_for((term,)), card.device.empty(len(rows), np.float64)
    kernel = kernel_for(code.spec, "write_term")
    arguments = card.rows_argument(rows), uploaded(card, code.constants)
    card.launch(kernel, card.blocks_for(kernel, len(rows)), *arguments, values)
    return card.column_of(rows.prediction.name, values)


def uploaded(card: Card, numbers: np.ndarray) -> Buffer | None:
    return card.upload(numbers.astype(float)) if numbers.size else None
