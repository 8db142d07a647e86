"""The `ClassRanks` tally: how near to the top a matrix of scores puts each row's true class."""

from functools import lru_cache

from gpueval.archive import State
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement
from gpueval.formulas.registry import UNIT, mean_of_term, metric
from gpueval.formulas.sums import Sums, Term
from gpueval.tallies.tally import Origin, Tally

_LARGEST_K = 2**31 - 1
RANK = Term("ranks", lambda y, p: p)  # `score_classes` writes it if segments or intervals need the rows


@lru_cache(256)
def top_k_term(k: float) -> Term:
    """Return the term of a hit, where p is the number of classes that come before the true one."""
    if not (1 <= k <= _LARGEST_K and k == int(k)):
        raise InputError(f"top_k_accuracy needs a whole number k of at least 1, not {k:g}", option="k")
    return Term(f"top {int(k)}", lambda y, p: p < k)


class ClassRanks(Tally):
    """The weight of the rows whose true class is among the top k. It is made only for reports."""

    def __init__(self, sums: Sums, origin: Origin) -> None:
        self._sums, self._origin = sums, origin

    def _joined(self, other: "ClassRanks", origin: Origin) -> "ClassRanks":
        return ClassRanks(self._sums.joined(other._sums), origin)

    def _state(self) -> State:
        return {"sums": self._sums.state()}

    @metric("higher", UNIT, parameter="k", needs=lambda k: [top_k_term(k)], is_mean=True)
    def top_k_accuracy(self, k: float) -> Measurement:
        """The share of rows whose true class is among the k classes with the highest scores.

        Of classes with equal scores, the later column comes first, as in scikit-learn.
        """
        return mean_of_term(self, top_k_term(k), None)
