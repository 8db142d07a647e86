"""Decides each row by its segment's threshold, and says what each decision costs."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import interpretable
from gpueval.backends.cpu.score_keys import score_bits, write_keys
from gpueval.backends.cpu.threads import map_rows
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_CHARGED_TILE_ROWS = 1 << 14  # the four costs of a tile stay in L2


def flag(source: Rows, last_flagged_keys: np.ndarray, flags_any: np.ndarray) -> Column:
    source = tiles.on_host(source)
    keep, flags = source.keep, np.zeros(len(source), np.uint8)

    def flag_tile(rows: slice) -> None:
        bits, top, infinity = score_bits(source, rows)
        keys, decided = np.empty(len(bits), bits.dtype), np.empty(len(bits), np.uint8)
        all_finite = write_keys(bits, top, infinity, keys)
        _flag_rows(keys, tiles.labels(source.truth, keep, rows), last_flagged_keys, flags_any, decided)
        if not all_finite:
            decided[~np.isfinite(tiles.scores(source.prediction, keep, rows))] = 2
        flags[rows][slice(None) if keep is None else keep.values[rows]] = decided

    map_rows(flag_tile, len(source), tiles.TILE_ROWS)
    return Column.of("flags", flags)


@interpretable(2)
def _flag_rows(
    keys: np.ndarray,
    segments: np.ndarray,
    last_flagged_keys: np.ndarray,
    flags_any: np.ndarray,
    flags: np.ndarray,
) -> None:
    for i in range(len(keys)):
        flags[i] = flags_any[segments[i]] & (keys[i] <= last_flagged_keys[segments[i]])


def charge(source: Rows, costs: Counts, positive: int) -> Column:
    source = tiles.on_host(source)
    keep, charges = source.keep, np.zeros(len(source))
    host_costs = [cost.on_host() if isinstance(cost, Column) else cost for cost in costs]

    def charge_tile(rows: slice) -> None:
        truth, predicted = (tiles.labels(column, keep, rows) for column in (source.truth, source.prediction))
        prices, paid = np.empty((4, len(truth))), np.empty(len(truth))
        for row, cost in zip(prices, host_costs):
            row[:] = tiles.reals(cost, keep, rows) if isinstance(cost, Column) else cost
        _charge_rows(truth == positive, predicted == positive, prices, paid)
        charges[rows][slice(None) if keep is None else keep.values[rows]] = paid

    map_rows(charge_tile, len(source), _CHARGED_TILE_ROWS)
    return Column.of("charges", charges)


@interpretable(2)
def _charge_rows(
    is_positive: np.ndarray, is_flagged: np.ndarray, prices: np.ndarray, paid: np.ndarray
) -> None:
    for i in range(len(paid)):
        tp, fp, fn, tn = prices[0, i], prices[1, i], prices[2, i], prices[3, i]
        cost = (tp if is_positive[i] else fp) if is_flagged[i] else (fn if is_positive[i] else tn)
        paid[i] = cost + (tp * 0 + fp * 0 + fn * 0 + tn * 0)  # NaN unless all four are finite
