"""The passes that work out what each row costs, given the costs of the four outcomes."""

from gpueval.backends.protocol import Backend, Priced
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import ProbeData


def _probe_price(both: Backend, data: ProbeData) -> None:
    costs = Counts(-2.0, data.segments(), data.segments(), 0.5)
    for key in (None, data.key_of_one):
        price(both, data.scored(), costs, 1, key)


@declare(_probe_price)
def price(rows: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    """Total the costs, each of which is a number or a column.

    With no key, no row is flagged, and the result also has the change that flagging each row would make.
    """


def _probe_charge(both: Backend, data: ProbeData) -> None:
    charge(both, data.classes(), Counts(-2.0, data.segments(), data.scores(data.prediction), 0.5), 1)


@declare(_probe_charge, in_parts=InParts.REAL_PER_ROW)
def charge(rows: Rows, costs: Counts, positive: int) -> Column:
    """Return each row's cost, from its true and predicted class. It is NaN unless all four are finite."""
