"""`SegmentSizes`, which gives each of an accumulator's segments its place and its number of rows."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from gpueval.compute.segments import MOST_SEGMENTS
from gpueval.exceptions import InputError
from gpueval.type_names import Label

# The key of a segment: its value in each column of `by`.
Group = tuple[Label, ...]


class SegmentSizes:
    """The segments in the order in which they first came. What it says never changes once it is made.

    Copying a million keys for each batch would take far longer than the batch. So `joined` appends to the
    dict of places and shares it with its result, and each of the two reads only as many keys as it has sizes.
    Only the accumulator that owns it may call `joined`, under its lock.
    """

    def __init__(self, places: dict[Group, int], sizes: np.ndarray) -> None:
        self._places, self._sizes = places, sizes

    @classmethod
    def of(cls, sizes: Mapping[Group, int]) -> "SegmentSizes":
        return cls(_numbered(sizes), np.fromiter(sizes.values(), np.int64, len(sizes)))

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[Group]:
        return iter(list(self._places)[: len(self)])  # a copy, since another thread may be appending

    def __contains__(self, group: Group) -> bool:
        return 0 < self._places.get(group, 0) <= len(self)

    def items(self) -> Iterator[tuple[Group, int]]:
        """Yield each segment with its number of rows."""
        return zip(self, self._sizes.tolist())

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
        both = SegmentSizes(places, np.concatenate([self._sizes, np.zeros(len(new), np.int64)]))
        both._sizes[both.places_of(other)[1:] - 1] += other._sizes
        return both


def _numbered(groups: Iterable[Group], first: int = 1) -> dict[Group, int]:
    return {group: place for place, group in enumerate(groups, first)}


NO_SEGMENTS = SegmentSizes.of({})
