"""`Term`, a formula on one row, and `Sums`, the totals of terms by their names.

A total is a number for all rows, or an array with a value per segment, column or resample.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from gpueval.archive import State
from gpueval.formulas.elementwise import choose, quotient
from gpueval.formulas.expressions import Expression, Operand
from gpueval.type_names import Values

# Subtracting the squared mean may shrink a sum of squares by at most this factor, which costs 6 of 53 bits.
_LARGEST_CANCELLATION = 64
# Each pass brings a pivot about 15 digits nearer the mean, and float64 spans 616.
_MOST_PASSES = 48

TRUTH, PREDICTION = Expression.input("y"), Expression.input("p")

# How the values of a term are combined over the rows:
#   sum: their weighted sum.
#   count: the number of rows where the value is not 0.
#   largest: the largest absolute value, as a `Largest`.
#   moments: the `Moments` of one value, or the `JointMoments` of a pair.
Combine = Literal["sum", "count", "largest", "moments"]


class Term:
    """What each row adds to a total, given its truth y and its prediction p."""

    def __init__(
        self,
        name: str,
        formula: Callable[[Expression, Expression], Operand | tuple[Operand, Operand]],
        combine: Combine = "sum",
    ) -> None:
        traced = formula(TRUTH, PREDICTION)
        self.name, self.combine = name, combine
        self.expressions = tuple(map(Expression.of, traced if isinstance(traced, tuple) else [traced]))
        self._key = name, combine, *(expression.digest for expression in self.expressions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


WEIGHT = Term("weight", lambda y, p: 1)
DIFFERENCE = Term("difference", lambda y, p: p - y)


def with_weight(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Return each term once, in an order that makes the same set compile to the same kernel."""
    return WEIGHT, *sorted(set(terms) - {WEIGHT}, key=lambda term: term.name)


class Largest(NamedTuple):
    """The largest absolute value of a term."""

    largest: Values

    def joined(self, other: "Largest", *_weights: Values) -> "Largest":
        return Largest(choose(other.largest > self.largest, other.largest, self.largest))


class Median(NamedTuple):
    """The median of a term. It is selected and not summed, so it is lost when rows are added."""

    median: float


class Moments(NamedTuple):
    """Weighted sums of `x - pivot` and of its square. A pivot near the mean avoids cancellation."""

    pivot: Values
    first: Values
    second: Values

    def mean(self, weight: Values) -> Values:
        return self.pivot + quotient(self.first, weight)

    def spread(self, weight: Values) -> Values:
        """Return the sum of squares about the mean."""
        spread = self.second - self.first * quotient(self.first, weight)
        return choose(spread < 0, 0.0, spread)

    def is_off_centre(self, weight: Values) -> bool | np.ndarray:
        """Return whether the pivot is so far from the mean that `spread` would lose too many digits."""
        can_move = (-math.inf < self.first) & (self.first < math.inf) & (self.mean(weight) != self.pivot)
        return choose(self.second <= _LARGEST_CANCELLATION * self.spread(weight), False, can_move)

    def about(self, pivot: Values, weight: Values) -> "Moments":
        """Return the same moments about another pivot."""
        shift = self.pivot - pivot
        first = self.first + shift * weight
        return Moments(pivot, first, self.second + shift * (self.first + first))

    def joined(self, other: "Moments", our_weight: Values, their_weight: Values) -> "Moments":
        """Return the moments of the rows of both, about their common mean."""
        # A side without rows takes the other's pivot, so that nothing moves.
        ours = self._replace(pivot=choose(our_weight == 0, other.pivot, self.pivot))
        theirs = other._replace(pivot=choose(their_weight == 0, ours.pivot, other.pivot))
        mean = ours.mean(our_weight)
        pivot = mean + (theirs.mean(their_weight) - mean) * quotient(their_weight, our_weight + their_weight)
        ours, theirs = ours.about(pivot, our_weight), theirs.about(pivot, their_weight)
        return Moments(pivot, ours.first + theirs.first, ours.second + theirs.second)


class JointMoments(NamedTuple):
    """The moments of two values, and the weighted sum of the product of their offsets."""

    left: Moments
    right: Moments
    product: Values

    def product_about(self, left_pivot: Values, right_pivot: Values, weight: Values) -> Values:
        left_shift = choose(weight == 0, 0.0, self.left.pivot - left_pivot)
        right_shift = choose(weight == 0, 0.0, self.right.pivot - right_pivot)
        return (
            self.product
            + left_shift * (self.right.first + right_shift * weight)
            + right_shift * self.left.first
        )

    def joined(self, other: "JointMoments", *weights: Values) -> "JointMoments":
        left, right = self.left.joined(other.left, *weights), self.right.joined(other.right, *weights)
        products = (
            side.product_about(left.pivot, right.pivot, weight)
            for side, weight in zip((self, other), weights)
        )
        return JointMoments(left, right, sum(products))


class MissingSum(KeyError):
    """The sums were made for other metrics than the one that is read."""


class Sums(dict[str, Any]):
    """Totals by the names of their terms: plain ones, `Largest`, `Median`, `Moments` and `JointMoments`."""

    def __missing__(self, name: str) -> NoReturn:
        raise MissingSum(name)

    @property
    def weight(self) -> Any:
        """The total weight of the rows: a number, or an array like the other totals."""
        return self[WEIGHT.name]

    @property
    def moments(self) -> list[Moments]:
        """All the moments in the order of their terms, which is how the `reduce` pass takes pivots."""
        found: list[Moments] = []
        for total in self.values():
            if type(total) is Moments:
                found.append(total)
            elif type(total) is JointMoments:
                found += total[:2]
        return found

    def joined(self, other: "Sums") -> "Sums":
        """Return the sums of the rows of both, for the terms that both have."""
        weights = self.get(WEIGHT.name), other.get(WEIGHT.name)
        joined = Sums()
        with np.errstate(over="ignore", invalid="ignore"):
            for name, ours in self.items():
                if name in other and not isinstance(ours, Median):
                    theirs = other[name]
                    joined[name] = ours.joined(theirs, *weights) if hasattr(ours, "joined") else ours + theirs
        return joined

    def mapped(self, change: Callable[..., Values | None], *others: "Sums") -> "Sums":
        """Return the result of `change` on each number or array, and on its counterparts in the others."""

        def changed(first: Any, *rest: Any) -> Any:
            return (
                first._make(map(changed, first, *rest)) if hasattr(first, "_make") else change(first, *rest)
            )

        return Sums(
            {name: changed(total, *(other[name] for other in others)) for name, total in self.items()}
        )

    def state(self) -> State:
        def plain(total: Any) -> State | Values:
            return dict(zip(total._fields, map(plain, total))) if hasattr(total, "_fields") else total

        return {name: plain(total) for name, total in self.items()}

    @classmethod
    def of_state(cls, state: State) -> "Sums":
        kinds: dict[tuple[str, ...], type[Largest | Median | Moments | JointMoments]] = {
            kind._fields: kind for kind in (Largest, Median, Moments, JointMoments)
        }

        def total(saved: State | Values) -> Values | Largest | Median | Moments | JointMoments:
            if isinstance(saved, dict):
                return kinds[tuple(saved)]._make(map(total, saved.values()))
            return saved.astype(float, casting="same_kind") if isinstance(saved, np.ndarray) else saved + 0.0

        return cls({name: total(saved) for name, saved in state.items()})


def centred(sum_about: Callable[[list[Values] | None], Sums]) -> Sums:
    """Return `sum_about(pivots)`, repeated about the means for as long as a pivot is an outlier."""
    sums = sum_about(None)
    if not sums.moments:
        return sums
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(_MOST_PASSES):
            off_centre = [moments.is_off_centre(sums.weight) for moments in sums.moments]
            if not any(flags is not False and np.any(flags) for flags in off_centre):
                break
            sums = sum_about([moments.mean(sums.weight) for moments in sums.moments])
    return sums
