"""`Term`, a formula on one row, and `Sums`, the totals of terms by their names.

A total is a number for all rows, or an array with a value per segment, column or resample.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from gpueval.archive import State
from gpueval.formulas.elementwise import choose, quotient
from gpueval.formulas.expressions import Expression

# The most that subtracting the squared mean may shrink the squares: it then costs 6 of 53 bits.
_LARGEST_CANCELLATION = 64
# Each pass brings a pivot about 15 digits nearer the mean, and float64 spans 616.
_MOST_PASSES = 48

TRUTH, PREDICTION = Expression.input("y"), Expression.input("p")

# sum: weighted. count: of the rows where it is not 0. largest: of its size. moments: of one value, or of two.
Combine = Literal["sum", "count", "largest", "moments"]


class Term:
    """What each row adds to a total, given its truth y and its prediction p."""

    def __init__(self, name: str, formula: Callable[[Any, Any], Any], combine: Combine = "sum") -> None:
        traced = formula(TRUTH, PREDICTION)
        self.name, self.combine = name, combine
        self.expressions = tuple(map(Expression.of, traced if isinstance(traced, tuple) else [traced]))
        self._key = name, combine, *(expression.digest for expression in self.expressions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


WEIGHT = Term("weight", lambda y, p: 1)


def with_weight(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Return each term once, in an order that makes the same set compile to the same kernel."""
    return WEIGHT, *sorted(set(terms) - {WEIGHT}, key=lambda term: term.name)


class Largest(NamedTuple):
    largest: Any

    def joined(self, other: "Largest", *_weights: Any) -> "Largest":
        return Largest(choose(other.largest > self.largest, other.largest, self.largest))


class Median(NamedTuple):
    """It is selected and not summed, so it is lost when rows are added."""

    median: float


class Moments(NamedTuple):
    """Weighted sums of `x - pivot` and of its square. A pivot near the mean avoids cancellation."""

    pivot: Any
    first: Any
    second: Any

    def mean(self, weight: Any) -> Any:
        return self.pivot + quotient(self.first, weight)

    def spread(self, weight: Any) -> Any:
        """The sum of squares about the mean."""
        spread = self.second - self.first * quotient(self.first, weight)
        return choose(spread < 0, 0.0, spread)

    def is_off_centre(self, weight: Any) -> Any:
        can_move = (abs(self.first) < math.inf) & (self.mean(weight) != self.pivot)
        return choose(self.second <= _LARGEST_CANCELLATION * self.spread(weight), False, can_move)

    def about(self, pivot: Any, weight: Any) -> "Moments":
        shift = self.pivot - pivot
        first = self.first + shift * weight
        return Moments(pivot, first, self.second + shift * (self.first + first))

    def joined(self, other: "Moments", own_weight: Any, other_weight: Any) -> "Moments":
        # A side without rows takes the other's pivot, so that nothing moves.
        ours = self._replace(pivot=choose(own_weight == 0, other.pivot, self.pivot))
        theirs = other._replace(pivot=choose(other_weight == 0, ours.pivot, other.pivot))
        mean = ours.mean(own_weight)
        pivot = mean + (theirs.mean(other_weight) - mean) * quotient(other_weight, own_weight + other_weight)
        ours, theirs = ours.about(pivot, own_weight), theirs.about(pivot, other_weight)
        return Moments(pivot, ours.first + theirs.first, ours.second + theirs.second)


class JointMoments(NamedTuple):
    """The moments of two values, and the weighted sum of the product of their offsets."""

    left: Moments
    right: Moments
    product: Any

    def product_about(self, left_pivot: Any, right_pivot: Any, weight: Any) -> Any:
        left_shift, right_shift = (
            choose(weight == 0, 0.0, own.pivot - pivot)
            for own, pivot in ((self.left, left_pivot), (self.right, right_pivot))
        )
        return (
            self.product
            + left_shift * (self.right.first + right_shift * weight)
            + right_shift * self.left.first
        )

    def joined(self, other: "JointMoments", *weights: Any) -> "JointMoments":
        left, right = self.left.joined(other.left, *weights), self.right.joined(other.right, *weights)
        products = (
            side.product_about(left.pivot, right.pivot, own) for side, own in zip((self, other), weights)
        )
        return JointMoments(left, right, sum(products))


class MissingSum(KeyError):
    """The sums were made for other metrics than the one that is read."""


class Sums(dict[str, Any]):
    """Each value is a plain total, or one of the four tuples above."""

    def __missing__(self, name: str) -> Any:
        raise MissingSum(name)

    @property
    def weight(self) -> Any:
        return self[WEIGHT.name]

    @property
    def moments(self) -> list[Moments]:
        """In the order of their terms, which is that in which `reduce` takes pivots."""
        found: list[Moments] = []
        for total in self.values():
            if type(total) is Moments:
                found.append(total)
            elif type(total) is JointMoments:
                found += total[:2]
        return found

    def joined(self, other: "Sums") -> "Sums":
        """Return the sums of the rows of both, for the terms that both have."""
        weights, joined = (self.get(WEIGHT.name), other.get(WEIGHT.name)), Sums()
        with np.errstate(over="ignore", invalid="ignore"):
            for name, ours in self.items():
                if name in other and not isinstance(ours, Median):
                    theirs = other[name]
                    joined[name] = ours.joined(theirs, *weights) if hasattr(ours, "joined") else ours + theirs
        return joined

    def mapped(self, change: Callable[..., Any], *others: "Sums") -> "Sums":
        """Return the sums with `change` applied to each number or array, and to its like in the others."""

        def changed(first: Any, *rest: Any) -> Any:
            return (
                first._make(map(changed, first, *rest)) if hasattr(first, "_make") else change(first, *rest)
            )

        return Sums({name: changed(total, *(own[name] for own in others)) for name, total in self.items()})

    def state(self) -> State:
        def plain(total: Any) -> Any:
            return dict(zip(total._fields, map(plain, total))) if hasattr(total, "_fields") else total

        return {name: plain(total) for name, total in self.items()}

    @classmethod
    def of_state(cls, state: State) -> "Sums":
        kinds: dict[Any, Any] = {kind._fields: kind for kind in (Largest, Median, Moments, JointMoments)}

        def total(saved: Any) -> Any:
            if isinstance(saved, dict):
                return kinds[tuple(saved)]._make(map(total, saved.values()))
            return saved.astype(float, casting="same_kind") if isinstance(saved, np.ndarray) else saved + 0.0

        return cls({name: total(saved) for name, saved in state.items()})


def centred(sum_about: Callable[[list[Any] | None], Sums]) -> Sums:
    """Take the sums again about the means, for as long as a pivot turns out to be an outlier."""
    sums = sum_about(None)
    if not sums.moments:
        return sums
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(_MOST_PASSES):
            off_centre = [own.is_off_centre(sums.weight) for own in sums.moments]
            if not any(own is not False and np.any(own) for own in off_centre):
                break
            sums = sum_about([own.mean(sums.weight) for own in sums.moments])
    return sums
