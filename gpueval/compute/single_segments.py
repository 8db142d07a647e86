"""Takes out one segment at a time, for the searches that cannot serve all segments in one pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpueval import passes
from gpueval.columns.column import Column
from gpueval.compute.labels import encode
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.execution.parts.backend import PartwiseBackend


def each_alone(
    segments: Segments, chosen: Sequence[int]
) -> Iterator[tuple[Scope, Callable[[Column], Column]]]:
    """Yield each chosen segment's scope, with a function that fits any other column of the call to it.

    Rows in memory are copied out, so that all segments together cost one pass. Rows past memory cannot be,
    so there the other segments are masked.
    """
    scope, backend = segments.scope, segments.scope.backend
    if not chosen:
        return
    if isinstance(backend, PartwiseBackend):
        for segment in chosen:
            is_in_segment = encode(scope, segments.codes, [segment], others_first=True)
            keep, kept = passes.drop_rows(backend, is_in_segment, scope.keep, 0.0)
            yield replace(scope, keep=keep, present=keep, weightless=not kept), backend.to_device
        return

    on_host: dict[int, Column] = {}

    def taken(rows: np.ndarray, column: Column) -> Column:
        if id(column) not in on_host:
            on_host[id(column)] = backend.to_device(column).on_host()
        whole = on_host[id(column)]
        return backend.to_device(Column(whole.name, whole.values[rows], whole.type, texts=whole.texts))

    order, sizes = segments.grouping.order.on_host().values, segments.grouping.sizes.ravel()
    stops = sizes.cumsum()
    for segment in chosen:
        take = partial(taken, order[stops[segment] - sizes[segment] : stops[segment]])
        yield Scope(backend, take(scope.truth), None if scope.weights is None else take(scope.weights)), take
