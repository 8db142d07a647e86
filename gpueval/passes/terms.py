"""The passes that work out a formula on each row."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Backend, Grouping
from gpueval.backends.term_code import EVERY_OPERATION, MANY_COLUMNS
from gpueval.columns.column import Column, Rows
from gpueval.exceptions import BackendMismatch
from gpueval.formulas.expressions import Expression
from gpueval.formulas.sums import WEIGHT, JointMoments, Moments, Sums, Term, centred
from gpueval.passes.agreement import Results, compare
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.passes.segments import probe_grouping
from gpueval.tallies.errors import USUAL_TERMS
from gpueval.type_names import Values

Pivots = Sequence[Values] | np.ndarray | None


def _probe_rows(data: ProbeData, whole_weights: bool = False) -> Iterator[Rows]:
    """Yield rows of several kinds, since a formula may be defined only above zero or only from 0 to 1."""
    yield from (data.amounts(whole_weights), data.positive_amounts(whole_weights))
    yield data.probabilities(None, whole_weights)


def _probe_reduce(
    both: Backend, data: ProbeData, terms: tuple[Term, ...] | None = None, shape: str = "whole"
) -> None:
    """Probe one variant, as `_variant` describes it. Without `terms`, take our own through every kernel."""
    if terms is None:
        _probe_reduce(both, data, (WEIGHT, *EVERY_OPERATION), "resamples")
        for shape in ("columns", "many columns", "segments", "whole"):
            _probe_reduce(both, data, USUAL_TERMS, shape)
        return
    count = sum(len(term.expressions) for term in terms if term.combine == "moments")
    if shape == "resamples":
        grouping = probe_grouping(both, data := data.shrunk(10))
        for rows, draws in product(_probe_rows(data, whole_weights=True), data.draws()):
            reduce(both, rows, terms, grouping, data.centres(count), draws)
        of_clusters = data.draws()[0]._replace(clusters=data.segments())
        reduce(both, data.positive_amounts(), terms, grouping, data.centres(count), of_clusters)
        return
    segments = probe_grouping(both, data) if shape == "segments" else None
    width = {"columns": 3, "many columns": MANY_COLUMNS + 1}.get(shape)
    pivots = data.centres(count) if segments else np.full((count, width) if width else count, 0.25)
    data = data.shrunk(10) if shape == "many columns" else data
    all_rows = [data.indicators(width)] if width else list(_probe_rows(data))
    for rows, given in product(all_rows, [None, pivots] if count else [None]):
        reduce(both, rows, terms, segments, given, None)

    def reduce_plainly(rows: Rows) -> Sums:
        return reduce(both, rows, terms, None, None, None)

    if segments is None:
        with_bad_rows(data.spoilt(all_rows[-1]), reduce_plainly)
    for edge in (-1, -0.5, 0) if shape == "whole" else ():  # where the domain of a logarithm or a ratio ends
        few = data.shrunk(50)
        with_bad_rows(few.spoilt(few.positive_amounts(), edge, edge), reduce_plainly)


def _variant(
    rows: Rows, terms: tuple[Term, ...], grouping: Grouping | None, _pivots: Pivots, draws: Draws | None
) -> tuple[tuple[Term, ...], str]:
    if rows.truth.is_matrix:
        return terms, "many columns" if rows.truth.width >= MANY_COLUMNS else "columns"
    return terms, "resamples" if draws else "segments" if grouping else "whole"


def _compare_sums(results: Results[Sums]) -> Sums:
    rows, terms, grouping, _, draws = results.arguments

    def sizes(value: Expression) -> Values:
        return reduce(
            results.cpu_backend, rows, (Term("size", lambda y, p: abs(value)),), grouping, None, draws
        )["size"]

    def compare_total(field: str, cpu: Values, cuda: Values, magnitude: Callable[[], Values]) -> None:
        """Terms that cancel may differ by a share of their sizes. Finding those costs another pass."""
        try:
            compare(field, cpu, cuda)
        except BackendMismatch:
            with np.errstate(over="ignore", invalid="ignore"):
                compare(field, cpu, cuda, magnitude=magnitude())

    def offset_sizes(value: Expression, moments: Moments) -> Values:
        """Σ w |x - pivot| is not kept, and both of these bound it."""
        by_squares = np.sqrt(results.cpu.weight) * np.sqrt(moments.second)
        return np.fmin(
            np.where(by_squares, by_squares, math.inf), sizes(value) + results.cpu.weight * abs(moments.pivot)
        )

    for term in terms:
        field, cpu, cuda = f"reduce.{term.name}", results.cpu[term.name], results.cuda[term.name]
        if term.combine == "sum":
            compare_total(field, cpu, cuda, partial(sizes, *term.expressions))
        elif term.combine != "moments":
            compare(field, cpu, cuda, 0)
        else:
            is_joint = isinstance(cpu, JointMoments)
            for value, ours, theirs in zip(
                term.expressions, cpu if is_joint else [cpu], cuda if is_joint else [cuda]
            ):
                compare_total(f"{field}.first", ours.first, theirs.first, partial(offset_sizes, value, ours))
                compare(field, ours, theirs._replace(first=ours.first))
            if is_joint:
                bound = np.sqrt(cpu.left.second) * np.sqrt(cpu.right.second)  # it is 0 if a square underflows
                compare(field, cpu.product, cuda.product, magnitude=np.fmax(bound, abs(cpu.product)))
    return Sums(results.cpu)


def summed(backend: Backend, rows: Rows, terms: tuple[Term, ...], grouping: Grouping | None = None) -> Sums:
    """Return the sums of `reduce`, with any moments about pivots that lie near their means."""
    return centred(lambda pivots: reduce(backend, rows, terms, grouping, pivots, None))


def _sum_part(
    backend: Backend,
    rows: Rows,
    terms: tuple[Term, ...],
    grouping: Grouping | None,
    _pivots: Pivots,
    _draws: None,
) -> Sums:
    """Each part finds its own pivots, and joining the parts moves them to the mean."""
    return summed(backend, rows, terms, grouping)


@declare(_probe_reduce, variant=_variant, compare=_compare_sums, on_part=_sum_part)
def reduce(
    rows: Rows, terms: tuple[Term, ...], grouping: Grouping | None, pivots: Pivots, draws: Draws | None
) -> Sums:
    """Add up the terms: over all rows, for each column of two matrices, or for each segment of a grouping.

    `pivots` has an entry for each value that moments are taken of. Without it, the first row gives them.
    With `draws`, each total is [segment][resample]; that takes a grouping, pivots, and no count or largest.
    With a grouping, nothing is checked.
    """


def _probe_write(both: Backend, data: ProbeData, term: Term = EVERY_OPERATION[0]) -> None:
    for rows in _probe_rows(data):
        write_term(both, rows, term)


@declare(_probe_write, variant=lambda rows, term: (term,), in_parts=InParts.REAL_PER_ROW)
def write_term(rows: Rows, term: Term) -> Column:
    """Return each row's term as float64, unweighted and unchecked; 0 for a row that is not kept."""
