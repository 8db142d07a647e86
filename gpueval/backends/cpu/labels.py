"""Finds the distinct labels of a column, replaces labels with codes, and marks the positive label."""

from collections.abc import Iterable

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, interpretable, kernel
from gpueval.backends.cpu.threads import cut, map_rows, rows_per_part
from gpueval.backends.protocol import NO_OTHERS, NO_ROW, BadRows, Encoded, OtherLabels
from gpueval.columns.column import Column, Rows

_FIRST_SLOT_BITS = 10
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # spreads consecutive labels evenly over the slots
_HIGHEST, _LOWEST = NO_OTHERS


class _TooMany(Exception):
    pass


def distinct(column: Column, keep: Column | None, limit: int) -> np.ndarray | None:
    column, keep = column.on_host(), tiles.optional_on_host(keep)

    def search_part(part: slice) -> np.ndarray:
        found = _LabelSet(limit)
        for rows in cut(part.start, part.stop, tiles.TILE_ROWS):
            found.add(tiles.labels(column, keep, rows))
        return found.members()

    try:
        parts = map_rows(search_part, len(column), rows_per_part(len(column), tiles.TILE_ROWS))
    except (_TooMany, BadRows):
        return None
    labels = np.sort(np.concatenate(parts))
    if len(parts) > 1:  # several times faster than np.unique, which hashes
        labels = np.delete(labels, np.flatnonzero(labels[1:] == labels[:-1]))
    return labels if len(labels) <= limit else None


class _LabelSet:
    """An open-addressing hash set. Its first member fills the empty slots, so no value is reserved."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bits, self._size = limit, _FIRST_SLOT_BITS, 0
        self._slots, self._first = np.zeros(0, np.int64), 0

    def add(self, labels: np.ndarray) -> None:
        if 0 < self._size <= 2 and _all_among(labels, *self.members()[[0, -1]]):  # this test vectorises
            return
        if len(labels) and not self._size:
            self._first, self._size = int(labels[0]), 1
            self._slots = np.full(1 << self._bits, self._first)
        while len(labels):
            room = min(len(self._slots) // 4, self._limit + 1) - self._size
            read, added = _insert(labels, self._slots, self._bits, self._first, room)
            labels, self._size = labels[read:], self._size + added
            if self._size > self._limit:
                raise _TooMany
            if added == room:
                members = tiles.read_only(self.members())
                self._bits += 3
                self._slots = np.full(1 << self._bits, self._first)
                _insert(members, self._slots, self._bits, self._first, len(members))

    def members(self) -> np.ndarray:
        return np.append(self._slots[self._slots != self._first], self._first) if self._size else self._slots


@kernel
def _all_among(labels: np.ndarray, first: int, second: int) -> bool:
    others = 0
    for i in range(len(labels)):
        others += (labels[i] != first) & (labels[i] != second)
    return others == 0


@interpretable(2)
def _insert(labels: np.ndarray, slots: np.ndarray, bits: int, empty: int, room: int) -> tuple[int, int]:
    """Insert labels until `room` new ones are in. Return how many were read, and how many were new."""
    added, shift, mask = 0, Index(64 - bits), Index(len(slots) - 1)
    for i in range(len(labels)):
        label = np.int64(labels[i])
        slot = (Index(label) * _GOLDEN_RATIO) >> shift
        while slots[slot] != label:
            if slots[slot] == empty:
                slots[slot] = label
                added += 1
                if added == room:
                    return i + 1, added
            else:
                slot = (slot + Index(1)) & mask
    return len(labels), added


def encode(column: Column, keep: Column | None, labels: np.ndarray, codes: np.ndarray) -> Encoded:
    column, keep = column.on_host(), tiles.optional_on_host(keep)
    encoded = np.zeros(len(column), codes.dtype)

    def encode_tile(rows: slice) -> int:
        values = tiles.labels(column, keep, rows)
        target = encoded[rows] if keep is None else np.empty(len(values), codes.dtype)
        unknown = _look_up(values, labels, codes, target)
        if keep is not None:
            kept = np.flatnonzero(keep.values[rows])
            encoded[rows][kept] = target
            unknown = unknown if unknown == NO_ROW else int(kept[unknown])
        return min(rows.start + unknown, NO_ROW)

    return Encoded(Column.of(column.name, encoded), min(map_rows(encode_tile, len(column), tiles.TILE_ROWS)))


@interpretable(4)
def _look_up(values: np.ndarray, labels: np.ndarray, codes: np.ndarray, encoded: np.ndarray) -> int:
    """Write each value's code. Return the position of the first value that has none, or `NO_ROW`."""
    first_unknown, count = NO_ROW, Index(len(labels))
    for i in range(len(values)):
        value = np.int64(values[i])
        at = Index(value - labels[0]) if count else count  # no search is needed for consecutive labels
        if at >= count or labels[at] != value:
            at, remaining = Index(0), count
            while remaining > 1:
                half = remaining >> Index(1)
                at += half if labels[at + half] <= value else Index(0)
                remaining -= half
        if at < count and labels[at] == value:
            encoded[i] = codes[at]
        else:
            encoded[i] = 0
            first_unknown = min(first_unknown, i)
    return first_unknown


def positives(source: Rows, rows: slice, positive: int) -> tuple[np.ndarray, OtherLabels]:
    """Return a tile of flags, 1 for the positive label and 0 for any other, and the other labels' range."""
    values = tiles.labels(source.truth, source.keep, rows)
    flags = np.empty(len(values), np.uint8)
    return flags, OtherLabels(*_mark(values, positive, flags))


def all_others(per_tile: Iterable[OtherLabels]) -> OtherLabels:
    lows, highs = zip(NO_OTHERS, *per_tile)
    return OtherLabels(min(lows), max(highs))


@interpretable(1)
def _mark(values: np.ndarray, positive: int, flags: np.ndarray) -> tuple[int, int]:
    low, high = _HIGHEST, _LOWEST
    for i in range(len(values)):
        value = np.int64(values[i])
        flags[i] = value == positive
        low = min(low, _HIGHEST if value == positive else value)
        high = max(high, _LOWEST if value == positive else value)
    return low, high
