"""A narrow or a wide type changes no result by more than its own rounding."""

import datetime
import decimal
import math
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpueval as ge
from gpueval import metrics
from gpueval.columns.number_types import BY_NAME, lowest_flagged
from gpueval.passes.probe_data import typed
from tests.oracles import close
from tests.registry import metrics_of


def test_half_types_are_clipped_as_float32_is(backend):
    uniform = typed(np.full((2, 1000), 2.0**-10), BY_NAME["bfloat16"])
    report = ge.evaluate(
        [0, 1], uniform, labels=range(1000), metrics="log_loss", by=[0, 1], ci=0.5, resamples=9
    )
    for record in report.to_records():
        assert [record["value"], record["lower"]] == close([math.log(1024)] * 2)
    small = np.float16([1e-4, 0])
    assert ge.calibration([1, 0], small).log_loss == close(-math.log(small[0]) / 2, 1e-7)
    assert metrics.log_loss([1, 0], small) == close(math.log(1024) / 2, 1e-3)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_score_on_the_edge_of_a_bin_is_in_the_bin_below(backend, dtype):
    truth, scores = [1, 0] * 20, np.array([0.1, 0.15] * 20, dtype)
    assert ge.calibration(truth, scores).ece == close(0.525, 1e-3)
    report = ge.evaluate(truth, scores, metrics="ece", by=[0] * 40, ci=0.01, resamples=200)
    for record in report.to_records():
        assert [record["value"], record["lower"]] == close([0.525] * 2, 0.05)


@pytest.mark.parametrize("bins", [7, 10, 512, 1000])
@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_edges_are_rounded_as_thresholds_are(backend, name, bins):
    edges = np.array([lowest_flagged(edge, BY_NAME[name]) for edge in np.linspace(0, 1, bins + 1)], float)
    scores = typed(np.r_[edges, np.random.default_rng(0).random(300)], BY_NAME[name])
    counts = np.bincount(np.searchsorted(edges[1:-1], scores.host_numbers()))
    assert (
        ge.calibration(np.arange(len(scores)) % 2, scores, bins=bins).curve().weight.tolist()
        == counts[counts > 0].tolist()
    )


@pytest.mark.parametrize(
    ("start", "types"), [(17 * 10**17, "i8 i8"), (-(2**62), "i8 i8"), (2**63, "u8 u8"), (2**62, "u8 i8")]
)
def test_errors_of_integers_past_2_to_the_53(backend, start, types):
    random = np.random.default_rng(0)
    small = random.integers(1, 999, (3, 300))
    huge = [
        np.array([start + value for value in row.tolist()], kind)
        for row, kind in zip(small, types.split() * 2)
    ]
    names = [
        name for name in metrics_of(ge.Errors) if not re.search("pe$|msle|deviance", name)
    ]  # of differences
    options = {"by": np.arange(300) % 3, "ci": 0.9, "resamples": 20}

    def results(truth, a, b):
        report = ge.evaluate(truth, a, metrics=names, **options)
        tests = ge.compare(truth, {"a": a, "b": b}, metric="mae", **options)
        return [record[field] or 0 for record in report.to_records() for field in ("value", "lower")] + [
            record["statistic"] for record in tests.to_records()
        ]

    assert results(*huge) == close(results(*small), 1e-10)
    assert ge.errors(huge[0][:1], huge[0][:1] + 3).max_error == 3


@pytest.mark.parametrize("hold", [pa.array, pd.Series, list])
def test_long_decimal_identifiers_stay_apart(hold):
    truth, prediction = (
        hold([decimal.Decimal(123456789012345678 + step), decimal.Decimal(1)]) for step in (0, 1)
    )
    assert ge.confusion(truth, prediction).accuracy == 0.5


DAYS = [
    np.array(["2024-03-01"], "M8[D]"),
    np.array(["2024-03-01"], "M8[s]"),
    np.array(["2024-03-01"], "M8[ns]"),
    np.array(["2024-03"], "M8[M]"),
    pd.Series(pd.to_datetime(["2024-03-01"])),
    [datetime.date(2024, 3, 1)],
]


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
@pytest.mark.parametrize("first", range(len(DAYS)))
def test_one_date_is_one_segment_whatever_its_unit(tmp_path, first, metric):
    def of(*days):
        total = ge.Accumulator(task="binary", metrics=metric)
        for day in days:
            total.update([1], [0.7], by=day)
        return total

    of(DAYS[first]).save(tmp_path / "total.npz")
    total = ge.load(tmp_path / "total.npz")
    for day in DAYS:
        total.update([0], [0.2], by=day)
        total.merge(of(day))
    total.update([0], [0.2], by=np.array(["2024-03-01T00:00:01"], "M8[s]"))
    _, day, _ = total.result().to_records()
    assert (day["rows"], day["group"]) == (13, of(DAYS[first]).result().to_records()[1]["group"])
