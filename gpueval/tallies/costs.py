"""The metric `cost`, whose formula depends on the options `fp_cost`, `fn_cost`, `tp_cost` and `tn_cost`."""

from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.elementwise import Measurement, undefined_where
from gpueval.formulas.registry import COST, NO_ROWS, UNBOUNDED, UNLISTED, Metric, NamedMetric, find_metric
from gpueval.formulas.sums import Term
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.own_metrics import count_metric

CHARGE = Term("charge", lambda y, p: p)  # p is what the row costs, as the pass `charge` writes it


def _total(tally: Errors) -> Measurement:
    return undefined_where(tally._sums.weight == 0, NO_ROWS, Measurement(tally._sums[CHARGE.name]))


def _cost_by_row() -> NamedMetric:
    metric = Metric(_total, "lower", UNBOUNDED, of_positive=True, needs=[CHARGE])
    # A model has it if it has a `Confusion`, but the value is read from a sum of each row's charge.
    metric.name, metric.tally = COST, Confusion
    return NamedMetric(COST, metric, ())


# This is what the name finds. A call in which no cost differs by row replaces it by `cost_of_counts`.
COST_BY_ROW = UNLISTED[COST] = _cost_by_row()


def cost_of_counts(prices: Counts[float]) -> NamedMetric:
    """Return the cost when each kind of row has one price. It is a metric of counts like a user's own."""

    def total(*counts: float) -> float:
        return sum(count * price for count, price in zip(counts, prices) if price)

    return find_metric(count_metric(total, best="lower", name=COST))
