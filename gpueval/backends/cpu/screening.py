"""Finds the rows that hold unusable values, and makes the mask that leaves rows out."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import interpretable, kernel
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.protocol import NO_ROW, FirstBadRows, RowMask
from gpueval.columns.column import Column


def find_bad_rows(column: Column, keep: Column | None, low: float, high: float) -> FirstBadRows:
    column, keep = column.on_host(), tiles.optional_on_host(keep)
    is_float = column.type.kind == "f"

    def search_tile(rows: slice) -> list[int]:
        values = tiles.reals(column, keep, rows).reshape(-1)
        first = np.full(len(FirstBadRows._fields), NO_ROW)
        _find_first(values, low, high, is_float, first[:-1])
        if column.width > 1 and FirstBadRows(*first).infinite != NO_ROW:
            first[-1] = _first_all_masked(values, column.width)
        found = first != NO_ROW
        first[found] //= column.width
        if keep is not None and found.any():
            first[found] = np.flatnonzero(keep.values[rows])[first[found]]
        first[found] += rows.start
        return first.tolist()

    per_tile = map_rows(search_tile, len(column), max(tiles.TILE_ROWS // column.width, 1))
    return FirstBadRows(*map(min, zip(*per_tile)))


def drop_rows(column: Column, keep: Column | None, unwanted: float) -> RowMask:
    column, keep = column.on_host(), tiles.optional_on_host(keep)
    mask = np.ones(len(column), bool) if keep is None else keep.values.copy()

    def mask_tile(rows: slice) -> int:
        values = tiles.reals(column, None, rows).reshape(-1, column.width)
        return _clear_flags(values, unwanted, mask[rows])

    kept = sum(map_rows(mask_tile, len(column), max(tiles.TILE_ROWS // column.width, 1)))
    return RowMask(Column.of("keep", mask), kept)


@kernel
def _kinds(value: float, low: float, high: float, is_float: bool) -> int:
    """Return a bit for each field of `FirstBadRows` but the last, set if the value is of that kind."""
    finite = abs(value) < np.inf
    outside = finite & ((value < low) | (value > high))
    fractional = finite & is_float & ((np.floor(value) != value) | (abs(value) >= 2.0**63))
    unusable = (value != value) | (abs(value) == np.inf) << 1 | (value == np.inf) << 5
    return unusable | outside << 2 | fractional << 3 | (value == 0) << 4


@interpretable(15, up_to=1 << 14)
def _find_first(values: np.ndarray, low: float, high: float, is_float: bool, first: np.ndarray) -> None:
    present = 0
    for i in range(len(values)):  # vectorised; the search below then stops early
        present |= _kinds(values[i], low, high, is_float)
    for kind in range(len(first)):
        if present >> kind & 1:
            i = 0
            while not _kinds(values[i], low, high, is_float) >> kind & 1:
                i += 1
            first[kind] = i


@interpretable(1, up_to=1 << 14)
def _first_all_masked(values: np.ndarray, width: int) -> int:
    """Return the position of the first value of the first row that holds only minus infinity."""
    for start in range(0, len(values), width):
        masked = 0
        while masked < width and values[start + masked] == -np.inf:
            masked += 1
        if masked == width:
            return start
    return NO_ROW


@interpretable(2, size=lambda values, *_: values.size, up_to=1 << 14)
def _clear_flags(values: np.ndarray, unwanted: float, keep: np.ndarray) -> int:
    kept = 0
    for i in range(len(keep)):
        for j in range(values.shape[1]):
            keep[i] &= values[i, j] != unwanted if unwanted == unwanted else values[i, j] == values[i, j]
        kept += keep[i]
    return kept


@interpretable(3)
def all_within(values: np.ndarray, low: float, high: float, whole: bool, ends_only: bool) -> bool:
    """Return whether every value is in [low, high], and is one of those ends or whole if that is asked."""
    outside_count = 0
    for i in range(len(values)):
        value = np.float64(values[i])
        is_allowed = (
            (value == low) | (value == high) if ends_only else (not whole) | (np.floor(value) == value)
        )
        outside_count += not ((value >= low) & (value <= high) & is_allowed)
    return outside_count == 0
