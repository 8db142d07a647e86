"""Works out what each row costs, and what predicting it as positive would add."""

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


def price(source: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    source, costs = tiles.on_host(source), _on_host(costs)
    keep = source.keep
    changes = np.zeros(len(source)) if last_flagged_key is None else None

    def price_tile(rows: slice) -> tuple[float, ...]:
        flags, _ = positives(source, rows, positive)
        prices, tile_changes = _tile_of(costs, keep, rows, len(flags)), np.empty(len(flags))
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
    source, costs = tiles.on_host(source), _on_host(costs)
    keep, charges = source.keep, np.zeros(len(source))

    def charge_tile(rows: slice) -> None:
        truth, predicted = (tiles.labels(column, keep, rows) for column in (source.truth, source.prediction))
        paid = np.empty(len(truth))
        _charge_rows(truth == positive, predicted == positive, _tile_of(costs, keep, rows, len(truth)), paid)
        charges[rows][slice(None) if keep is None else keep.values[rows]] = paid

    map_rows(charge_tile, len(source), _TILE_ROWS)
    return Column.of("charges", charges)


def _on_host(costs: Counts) -> Counts:
    return Counts(*(cost.on_host() if isinstance(cost, Column) else cost for cost in costs))


def _tile_of(costs: Counts, keep: Column | None, rows: slice, kept_rows: int) -> np.ndarray:
    prices = np.empty((4, kept_rows))
    for row, cost in zip(prices, costs):
        row[:] = tiles.reals(cost, keep, rows) if isinstance(cost, Column) else cost
    return prices


@inlined
def _outcomes(tp: float, fp: float, fn: float, tn: float, is_positive: bool) -> tuple[float, float, bool]:
    """Return a row's cost if it is flagged, its cost if it is not, and whether all four costs are finite."""
    return tp if is_positive else fp, fn if is_positive else tn, tp * 0 + fp * 0 + fn * 0 + tn * 0 == 0


@interpretable(4)
def _price_rows(
    flags: np.ndarray,
    is_flagged: np.ndarray,
    weights: np.ndarray | None,
    prices: np.ndarray,
    changes: np.ndarray,
) -> tuple[bool, float, float, float]:
    charges = gains = magnitude = 0.0
    unusable = 0
    for i in range(len(flags)):
        flagged, passed, finite = _outcomes(prices[0, i], prices[1, i], prices[2, i], prices[3, i], flags[i])
        w, unusable = 1.0 if weights is None else weights[i], unusable + (not finite)
        paid = w * (flagged if is_flagged[i] else passed)
        changes[i] = w * (flagged - passed)
        charges = add_unordered(charges, 0.0 if paid < 0 else paid)
        gains = add_unordered(gains, -paid if paid < 0 else 0.0)
        magnitude = add_unordered(magnitude, abs(changes[i]))
    return unusable == 0, charges, gains, magnitude


@interpretable(2)
def _charge_rows(flags: np.ndarray, is_flagged: np.ndarray, prices: np.ndarray, paid: np.ndarray) -> None:
    for i in range(len(paid)):
        flagged, passed, finite = _outcomes(prices[0, i], prices[1, i], prices[2, i], prices[3, i], flags[i])
        paid[i] = (flagged if is_flagged[i] else passed) if finite else np.nan
