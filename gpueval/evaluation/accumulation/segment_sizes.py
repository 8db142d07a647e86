"""`SegmentSizes`, which gives each of an accumulator's segments its place and its number of rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

import numpy as np

from gpueval.compute.segments import MOST_SEGMENTS
from gpueval.exceptions import InputError
from gpueval.type_names import Label

# The key of a segment: its value in each column of `by`.
Group = tuple[Label, ...]
_Addend = tuple[np.ndarray, np.ndarray]  # the places of some segments, and the rows that each gains

PLACES_PER_ADDEND = 1000  # copying this many places takes about as long as adding one small addend


class SegmentSizes:
    """The segments in the order in which they first came. What it says never changes once it is made.

    Copying a million keys for each batch would take far longer than the batch. So `joined` appends to the
    dict of places and shares it with its result, and each of the two reads only the keys that it knows.
    Only the accumulator that owns it may call `joined`, under its lock.
    """

    def __init__(
        self, places: dict[Group, int], sizes: np.ndarray, addends: tuple[_Addend, ...] = ()
    ) -> None:
        self._places, self._count = places, len(places)
        self._sizes, self._addends = sizes, addends  # the sizes are not copied for each small addend either

    @classmethod
    def of(cls, sizes: Mapping[Group, int]) -> "SegmentSizes":
        return cls(_numbered(sizes), np.fromiter(sizes.values(), np.int64, len(sizes)))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Group]:
        return iter(list(self._places)[: len(self)])  # a copy, since another thread may be appending

    def count_new(self, groups: Iterable[Group]) -> int:
        """Return how many of `groups` are not among these segments."""
        places = np.fromiter(map(self._places.get, groups, repeat(0)), np.int64)
        return int(np.count_nonzero((places == 0) | (places > len(self))))

    def _all_sizes(self) -> np.ndarray:
        sizes = np.concatenate([self._sizes, np.zeros(len(self) - len(self._sizes), np.int64)])
        for places, rows in self._addends:
            sizes[places - 1] += rows
        return sizes

    def items(self) -> Iterator[tuple[Group, int]]:
        """Yield each segment with its number of rows."""
        return zip(self, self._all_sizes().tolist())

    def places_of(self, groups: Iterable[Group]) -> np.ndarray:
        """Return 0, the place of all rows, and then the place of each of `groups`."""
        return np.array([0, *map(self._places.__getitem__, groups)])

    def joined(self, other: "SegmentSizes") -> "SegmentSizes":
        """Return the segments of both, with the other's new ones last."""
        if not other:
            return self
        # An empty one may serve many accumulators, and a refused batch may have left keys behind.
        places = self._places if 0 < len(self) == len(self._places) else _numbered(self)
        new = [group for group in other if group not in places]
        if len(self) + len(new) > MOST_SEGMENTS:
            raise InputError(f"by makes more than the limit of {MOST_SEGMENTS:,} segments", column="by")
        places.update(_numbered(new, len(self) + 1))
        addend = np.fromiter(map(places.__getitem__, other), np.int64), other._all_sizes()
        both = SegmentSizes(places, self._sizes, (*self._addends, addend))
        has_many = len(both._addends) * max(len(other), PLACES_PER_ADDEND) >= len(both)
        return SegmentSizes(places, both._all_sizes()) if has_many else both


def _numbered(groups: Iterable[Group], first: int = 1) -> dict[Group, int]:
    return {group: place for place, group in enumerate(groups, first)}


NO_SEGMENTS = SegmentSizes.of({})
