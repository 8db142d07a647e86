"""Works out what each row costs, and what predicting it as positive would add."""

from collections.abc import Callable

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, inlined, interpretable
from gpueval.backends.cpu.labels import positives
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.threads import map_rows, sum_rows
from gpueval.backends.protocol import BadRows, Priced
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_TILE_ROWS = 1 << 14  # the four costs of a tile stay in L2

_Prices = tuple[np.ndarray, ...]  # each row's cost as a tp, an fp, an fn and a tn


def price(source: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    source = tiles.on_host(source)
    keep, prices_of = source.keep, _price_reader(source, costs)
    changes = np.zeros(len(source)) if last_flagged_key is None else None

    def price_tile(rows: slice) -> tuple[float, ...]:
        flags, _ = positives(source, rows, positive)
        prices, tile_changes = prices_of(rows), np.empty(len(flags))
        if last_flagged_key is None:
            flagged = np.zeros(len(flags), bool)
        else:
            flagged = keys_of(source, rows) <= last_flagged_key
        usable, *sums = _price_rows(flags, flagged, tiles.weights(source, rows), prices, tile_changes)
        if not usable:
            raise BadRows
        if changes is not None:
            changes[rows][slice(None) if keep is None else keep.values[rows]] = tile_changes
        return tuple(sums)

    sums = sum_rows(price_tile, len(source), _TILE_ROWS)
    return Priced(None if changes is None else Column.of("changes", changes), *sums.tolist())


def charge(source: Rows, costs: Counts, positive: int) -> Column:
    source = tiles.on_host(source)
    keep, prices_of, charges = source.keep, _price_reader(source, costs), np.zeros(len(source))

    def charge_tile(rows: slice) -> None:
        truth, predicted = (tiles.labels(column, keep, rows) for column in (source.truth, source.prediction))
        paid = np.empty(len(truth))
        _charge_rows(truth == positive, predicted == positive, prices_of(rows), paid)
        charges[rows][slice(None) if keep is None else keep.values[rows]] = paid

    map_rows(charge_tile, len(source), _TILE_ROWS)
    return Column.of("charges", charges)


def _price_reader(source: Rows, costs: Counts) -> Callable[[slice], _Prices]:
    """Return a function that gives the four costs of some rows.

    A constant cost is written to an array once, which every call returns. It may be longer than the rows.
    """
    size = min(len(source), _TILE_ROWS)
    held = [
        cost.on_host() if isinstance(cost, Column) else tiles.read_only(np.full(size, cost, float))
        for cost in costs
    ]
    return lambda rows: tuple(
        tiles.float64s(cost, source.keep, rows) if isinstance(cost, Column) else cost for cost in held
    )


@inlined
def _outcomes(tp: float, fp: float, fn: float, tn: float, is_positive: bool) -> tuple[float, float, bool]:
    """Return a row's cost if it is flagged, its cost if it is not, and whether all four costs are finite."""
    return tp if is_positive else fp, fn if is_positive else tn, tp * 0 + fp * 0 + fn * 0 + tn * 0 == 0


@interpretable(4)
def _price_rows(
    flags: np.ndarray,
    is_flagged: np.ndarray,
    weights: np.ndarray | None,
    prices: _Prices,
    changes: np.ndarray,
) -> tuple[bool, float, float, float]:
    charges = gains = magnitude = 0.0
    unusable, (tp, fp, fn, tn) = 0, prices
    for i in range(len(flags)):
        flagged, passed, finite = _outcomes(tp[i], fp[i], fn[i], tn[i], flags[i])
        w, unusable = 1.0 if weights is None else weights[i], unusable + (not finite)
        paid = w * (flagged if is_flagged[i] else passed)
        changes[i] = w * (flagged - passed)
        charges = add_unordered(charges, 0.0 if paid < 0 else paid)
        gains = add_unordered(gains, -paid if paid < 0 else 0.0)
        magnitude = add_unordered(magnitude, abs(changes[i]))
    return unusable == 0, charges, gains, magnitude


@interpretable(2)
def _charge_rows(flags: np.ndarray, is_flagged: np.ndarray, prices: _Prices, paid: np.ndarray) -> None:
    tp, fp, fn, tn = prices
    for i in range(len(paid)):
        flagged, passed, finite = _outcomes(tp[i], fp[i], fn[i], tn[i], flags[i])
        paid[i] = (flagged if is_flagged[i] else passed) if finite else np.nan
