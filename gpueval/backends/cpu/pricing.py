"""Sums the cost of the rows at a threshold, and finds what predicting each row as positive would add."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, interpretable
from gpueval.backends.cpu.labels import positives
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.threads import sum_rows
from gpueval.backends.protocol import BadRows, Priced
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_TILE_ROWS = 1 << 14  # the four costs of a tile stay in L2


def price(source: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    source = tiles.on_host(source)
    keep = source.keep
    host_costs = [cost.on_host() if isinstance(cost, Column) else cost for cost in costs]
    changes = np.zeros(len(source)) if last_flagged_key is None else None

    def price_tile(rows: slice) -> tuple[float, ...]:
        flags, _ = positives(source, rows, positive)
        prices, tile_changes = np.empty((4, len(flags))), np.empty(len(flags))
        for row, cost in zip(prices, host_costs):
            row[:] = tiles.reals(cost, keep, rows) if isinstance(cost, Column) else cost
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
        tp, fp, fn, tn = prices[0, i], prices[1, i], prices[2, i], prices[3, i]
        unusable += tp * 0 + fp * 0 + fn * 0 + tn * 0 != 0  # NaN unless all four are finite
        w = 1.0 if weights is None else weights[i]
        flagged, passed = tp if flags[i] else fp, fn if flags[i] else tn
        paid = w * (flagged if is_flagged[i] else passed)
        changes[i] = w * (flagged - passed)
        charges = add_unordered(charges, 0.0 if paid < 0 else paid)
        gains = add_unordered(gains, -paid if paid < 0 else 0.0)
        magnitude = add_unordered(magnitude, abs(changes[i]))
    return unusable == 0, charges, gains, magnitude
