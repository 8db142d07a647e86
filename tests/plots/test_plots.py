import pickle

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends.cpu import steps
from gpueval.tallies.thinned_curves import thinned
from tests.oracles import binary_rows, close

Figure = pytest.importorskip("matplotlib.figure").Figure

TRUTH, SCORES = [0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]


@pytest.fixture
def ax():
    return Figure().subplots()


def lines_of(ax):
    return {line.get_label(): line.get_xydata().T.tolist() for line in ax.lines}


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("roc", {}, {"AUC 0.7500": [[0, 0, 0.5, 0.5, 1], [0, 0.5, 0.5, 1, 1]], "chance": [[0, 1], [0, 1]]}),
        (
            "precision_recall",
            {},
            {"AP 0.8333": [[0, 0.5, 0.5, 1, 1], [1, 1, 0.5, 2 / 3, 0.5]], "chance": [[0, 1], [0.5, 0.5]]},
        ),
        ("gains", {"label": "a"}, {"a": [[0, 0.25, 0.5, 0.75, 1], [0, 0.5, 0.5, 1, 1]]}),
        (
            "threshold",
            {},
            {
                "f1": [[0.9, 0.6, 0.4, 0.1], [2 / 3, 0.5, 0.8, 2 / 3]],
                "best f1: 0.8 at 0.4": [[0.4, 0.4], [0, 1]],
            },
        ),
        (
            "threshold",
            {"objective": "accuracy"},
            {"accuracy": [[0.9, 0.6, 0.4, 0.1], [0.75, 0.5, 0.75, 0.5]]},
        ),
        (
            "cost",
            {"fp_cost": 3, "fn_cost": 1},
            {"cost": [[0.9, 0.6, 0.4, 0.1], [1, 4, 3, 6]], "best cost: 1 at 0.9": [[0.9, 0.9], [0, 1]]},
        ),
    ],
)
def test_a_sweeps_plots(backend, ax, kind, options, expected):
    assert ge.sweep(TRUTH, SCORES).plot(kind, ax=ax, **options) is ax
    assert {name: lines_of(ax).get(name) for name in expected} == expected


def test_models_share_axes_and_one_chance_line(ax):
    for name in "ab":
        ge.sweep(TRUTH, SCORES).plot(ax=ax, label=name)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "a (AUC 0.7500)",
        "b (AUC 0.7500)",
        "chance",
    ]


def test_the_other_tallies(ax):
    ge.confusion(list("aabbb"), list("abbbb")).plot(ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1\n50.0%", "1\n50.0%", "0\n0.0%", "3\n100.0%"]
    calibrated = ge.calibration(TRUTH, [0.25, 0.75, 0.75, 0.75], bins=2).plot(ax=Figure().subplots())
    assert lines_of(calibrated)["ECE 0.1250"] == [[0.25, 0.75], [0, 2 / 3]]
    bars = ge.errors([1, 2], [4, 2]).plot(ax=Figure().subplots()).patches
    assert [bar.get_width() for bar in bars] == [1.5, 1.5, 4.5**0.5, 3]


def test_models_with_their_intervals(ax):
    truth, scores, weights = binary_rows(200)
    models = {"poor": weights, "good": scores}
    report = ge.evaluate(truth, models, metrics="roc_auc", by=truth[::-1], ci=0.9)
    report.plot(group=1, ax=ax)
    record = report.to_records()[-1]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["good", "poor"]
    assert [list(line.get_xdata()) for line in ax.lines[:2]] == [
        [record["lower"], record["upper"]],
        [record["value"]],
    ]
    tests = ge.compare(truth, models)
    assert list(tests.plot(ax=Figure().subplots()).lines[1].get_xdata()) == [
        tests.to_records()[0]["difference"]
    ]


def test_without_axes_a_figure_is_made():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert ge.sweep(TRUTH, SCORES).plot().figure is pyplot.gcf()
    pyplot.close()


@pytest.mark.parametrize("limit", [None, "30MB"])
@pytest.mark.parametrize("kind", ["roc", "precision_recall", "threshold"])
def test_a_long_curve_is_thinned_to_within_a_pixel(ax, monkeypatch, kind, limit):
    monkeypatch.setattr(steps, "_SPANS_PER_TABLE", 2)
    truth, scores, weights = binary_rows(400_000, dtype="f8")
    with ge.config(memory_limit=limit):
        sweep = ge.sweep(truth, scores, sample_weight=weights**9)
        x, y = sweep.plot(kind, ax=ax).lines[0].get_xydata().T
    precision, recall, thresholds = sweep.precision_recall_curve()
    all_x, all_y = {
        "roc": sweep.roc_curve()[:2],
        "precision_recall": (recall, precision),
        "threshold": (thresholds, precision),
    }[kind]
    assert len(x) < 8200 < len(all_x) / 30 and (x[-1], y[-1]) == close((all_x[-1], all_y[-1]))
    columns, all_columns = (
        np.floor((points - all_x.min()) / np.ptp(all_x) * 1000).astype(int) for points in (x, all_x)
    )
    for column in np.unique(all_columns):
        near, exact = y[abs(columns - column) <= 1], all_y[all_columns == column]
        assert near.min() <= exact.min() + 1e-12 and near.max() >= exact.max() - 1e-12


def test_thinning_keeps_a_spike():
    y = np.zeros(100_000)
    y[[777, 50_001]] = 5, -3
    kept_x, kept_y = thinned(np.arange(100_000.0)[::-1] * 1e303, y, 10)
    assert (kept_y.max(), kept_y.min()) == (5, -3) and len(kept_x) <= 40


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "shown"),
    [
        (TRUTH, SCORES, {}, "AUC 0.7500"),
        (TRUTH, [-3, 5, 1, 9], {"ci": 0.9}, "AUC 0.7500"),
        ([1, 1], [0.2, 0.7], {"task": "binary"}, "no row is negative"),
        ([0, 0], [0.2, 0.7], {"task": "binary", "sample_weight": [0, 0]}, "no rows count"),
        (list("abc"), np.eye(3), {}, "Confusion: model"),
        (list("abc"), list("abd"), {"by": [1, 1, 2]}, "Confusion: model"),
        (TRUTH, [-1.7e308, 0, 1, 1.7e308], {}, "by threshold"),
        ([0.5, 2], [1, 2], {}, "Models by mse"),
        ([], [], {"task": "regression"}, "no rows count"),
    ],
)
def test_a_page_for_each_kind_of_report(backend, tmp_path, truth, predictions, options, shown):
    page = ge.evaluate(truth, predictions, **options).to_html(tmp_path / "page.html")
    assert shown in page and (tmp_path / "page.html").read_text("utf-8") == page


def test_a_report_holds_only_a_small_copy_of_its_rows():
    scores = np.array(SCORES)
    report = ge.evaluate(TRUTH, scores)
    scores[:] = 0.5
    assert "plots=True" in pickle.loads(pickle.dumps(report)).to_html() and "AUC 0.7500" in report.to_html()
    rows = binary_rows(60_000)[:2]
    assert "plots=True" in ge.evaluate(*rows).to_html()
    assert "(AUC 0.7" in pickle.loads(pickle.dumps(ge.evaluate(*rows, plots=True))).to_html()


def test_a_page_of_very_many_long_names_stays_small():
    report = ge.evaluate(
        TRUTH, {f"{index}{'&' * 700}": SCORES for index in range(450)}, by=["<" * 700, "b"] * 2
    )
    assert len(report.to_html().encode()) < 2_000_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: ge.sweep(TRUTH, SCORES).plot("lift", ax=ax), "kind must be one of"),
        (lambda ax: ge.sweep(TRUTH, SCORES).plot("cost", ax=ax), "needs at least one of"),
        (lambda ax: ge.sweep(TRUTH, SCORES).plot(ax=ax, fp_cost=1), "fp_cost applies to"),
        (lambda ax: ge.evaluate(TRUTH, SCORES).plot("mse", ax=ax), "has no 'mse'"),
    ],
)
def test_refusals(ax, call, message):
    with pytest.raises(ge.InputError, match=message):
        call(ax)
