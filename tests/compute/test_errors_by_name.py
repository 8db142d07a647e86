"""The regression metrics that `errors` takes by name, against scikit-learn, SciPy and exact arithmetic."""

import decimal
import math
import os

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import gpueval as ge
from gpueval import passes
from gpueval.backends import cards
from gpueval.backends.cpu.backend import CPU
from gpueval.backends.term_code import code_for
from gpueval.columns.column import Column, Rows
from gpueval.formulas.registry import find_metric, terms_of
from gpueval.formulas.sums import Term
from tests.oracles import close


def mean(values, weights):
    return np.average(values, weights=weights)


def pearson(y, p, w):
    covariances = np.cov(y, p, aweights=w)
    return (
        stats.pearsonr(y, p)[0] if w is None else covariances[0, 1] / np.sqrt(covariances.diagonal().prod())
    )


PEERS = {
    "smape": lambda y, p, w: mean(2 * abs(p - y) / (abs(y) + abs(p)), w),
    "msle": lambda y, p, w: sk.mean_squared_log_error(y, p, sample_weight=w),
    "rmsle": lambda y, p, w: sk.root_mean_squared_log_error(y, p, sample_weight=w),
    "pinball(0.9)": lambda y, p, w: sk.mean_pinball_loss(y, p, sample_weight=w, alpha=0.9),
    "huber(0.7)": lambda y, p, w: mean(special.huber(0.7, p - y), w),
    "poisson_deviance": lambda y, p, w: sk.mean_poisson_deviance(y, p, sample_weight=w),
    "gamma_deviance": lambda y, p, w: sk.mean_gamma_deviance(y, p, sample_weight=w),
    "tweedie_deviance(1.3)": lambda y, p, w: sk.mean_tweedie_deviance(y, p, sample_weight=w, power=1.3),
    "pearson": pearson,
    "median_absolute_error": lambda y, p, w: sk.median_absolute_error(y, p, sample_weight=w),
}


def amounts(rows=3001):
    random = np.random.default_rng(0)
    truth = random.lognormal(size=rows)
    return truth, truth * random.lognormal(0, 0.5, rows), random.random(rows)


def value_of(tally, name):
    _, metric, arguments = find_metric(name)
    return metric.measure(tally, *arguments).value


@pytest.mark.parametrize("is_weighted", [False, True])
def test_against_peers(backend, is_weighted):
    truth, prediction, weights = amounts()
    weights = weights if is_weighted else None
    tally = ge.errors(truth, prediction, metrics=list(PEERS), sample_weight=weights)
    report = ge.evaluate(truth, prediction, metrics=list(PEERS), sample_weight=weights)
    for name, peer in PEERS.items():
        assert value_of(tally, name) == report.value(name) == close(peer(truth, prediction, weights)), name


def test_huber_is_torchs():
    torch = pytest.importorskip("torch")
    truth, prediction, _ = amounts()
    expected = torch.nn.functional.huber_loss(torch.tensor(prediction), torch.tensor(truth), delta=0.7).item()
    assert ge.errors(truth, prediction, metrics="huber(0.7)").huber(delta=0.7) == close(expected)


def test_zeros(backend):
    tally = ge.errors([0, 0, 2], [0, 1, 2], metrics=["smape", "poisson_deviance"])
    assert tally.smape == close(2 / 3)
    assert ge.errors([0, 2], [1, 2], metrics=["smape", "poisson_deviance"]).poisson_deviance == 1
    with pytest.warns(ge.UndefinedMetricWarning, match="a prediction is not above 0"):
        assert math.isnan(tally.poisson_deviance)


@pytest.mark.parametrize(("truth", "prediction"), [(1e-320, 1.0), (1e-200, 1e200)])
def test_poisson_deviance_where_the_ratio_overflows(backend, truth, prediction):
    assert ge.errors([truth], [prediction], metrics="poisson_deviance").poisson_deviance == 2 * prediction


def test_a_row_outside_the_domain_spoils_only_its_segment(backend):
    report = ge.evaluate([1, 2, -1, 2], [1, 2, 2, 2], metrics="msle", by=[0, 0, 1, 1], ci=0.9, resamples=9)
    whole, clean, spoilt = report.to_records()
    assert (clean["value"], math.isnan(whole["value"]), math.isnan(spoilt["value"])) == (0, True, True)
    assert spoilt["note"].startswith("a value is -1 or less")


def test_pearson_far_from_zero_and_on_different_scales(backend):
    truth, prediction, _ = amounts()
    truth, prediction = (np.round(values * 2**10) for values in (truth, prediction))
    moved = np.r_[truth + 2.0**45], prediction * 2.0**-200
    parts = [
        ge.errors(*(column[rows] for column in moved), metrics="pearson")
        for rows in np.array_split(range(3001), 5)
    ]
    expected = close(stats.pearsonr(truth, prediction)[0])
    assert ge.errors(*moved, metrics="pearson").pearson == expected
    assert sum(parts, ge.errors([], [], metrics="pearson")).pearson == expected
    with pytest.warns(ge.UndefinedMetricWarning, match="constant"):
        assert math.isnan(ge.errors([1, 2, 3], [0.1] * 3, metrics="pearson").pearson)


def test_a_call_takes_only_the_sums_that_it_needs(backend):
    only = ge.errors([1, 2], [2, 4], metrics="rmse")
    assert (list(only._sums), only.mse) == (["weight", "squared"], 2.5)
    for tally, name in ((only, "mae"), (ge.errors([1], [2]), "smape"), (only + ge.errors([1], [2]), "r2")):
        with pytest.warns(ge.UndefinedMetricWarning, match="name it in metrics="):
            assert math.isnan(getattr(tally, name))
    assert (only + ge.errors([1], [2])).mse == 2


def test_another_parameter_needs_no_other_kernel():
    first, second = (code_for(terms_of([find_metric(f"pinball({q})")])) for q in (0.1, 0.8))
    assert first.spec == second.spec and first.constants.tolist() != second.constants.tolist()


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("pinball(90)", "from 0 to 1"),
        ("huber(0)", "above 0"),
        ("tweedie_deviance(0.5)", "at least 1"),
        ("f1", "regression"),
    ],
)
def test_refusals(metric, message):
    with pytest.raises(ge.InputError, match=message):
        ge.errors([1], [2], metrics=metric)


def test_the_median_says_where_it_is_unavailable(tmp_path):
    truth, prediction, _ = amounts()
    name = "median_absolute_error"
    whole, segment, _ = ge.evaluate(truth, prediction, metrics=name, by=truth > 1, ci=0.9).to_records()
    assert whole["value"] == np.median(abs(prediction - truth)) and "no interval" in whole["note"]
    assert math.isnan(segment["value"]) and "not by segment" in segment["note"]
    (tally := ge.errors(truth, prediction, metrics=name)).save(tmp_path / "median.npz")
    assert ge.load(tmp_path / "median.npz").median_absolute_error == whole["value"]
    with pytest.warns(ge.UndefinedMetricWarning, match="added tallies"):
        assert math.isnan((tally + tally).median_absolute_error)
    with pytest.raises(ge.InputError, match="needs every row"):
        ge.Accumulator(metrics=name)
    with pytest.raises(ge.InputError, match="has no test"):
        ge.compare(truth, {"a": prediction, "b": truth}, metric=name)
    with pytest.raises(ge.InputError, match=r"a median error cannot be had"), ge.config(memory_limit=100):
        ge.errors(truth, prediction, metrics=name)


def each_row(formula, y, p):
    """Return the formula's value for each row, as the default back end computes it."""
    rows = Rows(*(Column.of("values", np.array(values, float)) for values in np.broadcast_arrays(y, p)))
    backend = CPU if os.environ["GPUEVAL_BACKEND"] == "cpu" else cards.open_card().backend
    return passes.write_term(backend, rows, Term("term", formula)).on_host().values


_random = np.random.default_rng(0)
ELEMENTARY = {
    "log": (lambda y, p: np.log(y), lambda y, p: y.ln(), 2 ** _random.uniform(-1074, 1023, 900), 0, 2),
    "log near 1": (lambda y, p: np.log(y), lambda y, p: y.ln(), _random.uniform(0.5, 2, 900), 0, 2),
    "log1p": (lambda y, p: np.log1p(y), lambda y, p: (1 + y).ln(), 2 ** _random.uniform(-90, 60, 900), 0, 2),
    "log1p near 0": (lambda y, p: np.log1p(y), lambda y, p: (1 + y).ln(), _random.uniform(-1, 1, 900), 0, 2),
    "exp": (lambda y, p: np.exp(y), lambda y, p: y.exp(), _random.uniform(-745, 709, 900), 0, 2),
    "power": (np.power, pow, 2 ** _random.uniform(-200, 200, 900), _random.uniform(-4, 4, 900), 6),
    "high power": (np.power, pow, _random.uniform(0.1, 9, 900), _random.uniform(-250, 250, 900), 200),
}


@pytest.mark.parametrize("name", ELEMENTARY)
def test_written_out_functions_are_within_their_last_bits(backend, name):
    formula, exactly, y, p, last_bits = ELEMENTARY[name]
    with decimal.localcontext(prec=130):
        exact = np.array(
            [float(exactly(*map(decimal.Decimal, map(float, row)))) for row in np.broadcast(y, p)]
        )
    assert (abs(each_row(formula, y, p) - exact) <= last_bits * np.spacing(abs(exact))).all()


@pytest.mark.parametrize("name", ["log", "log1p", "exp", "power"])
def test_written_out_functions_at_their_edges(backend, name):
    edges = [0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, 800.0, -800.0, 1e300, -1e300, np.inf, np.nan]
    formula, (y, p) = ELEMENTARY[name][0], (grid.ravel() for grid in np.meshgrid(edges, edges))
    with np.errstate(all="ignore"):
        ours = each_row(
            lambda y, p: formula(1 * y, 1 * p), y, p
        )  # as if computed, since no input is infinite
        assert ours == pytest.approx(formula(y, p), rel=1e-13, abs=0, nan_ok=True)


def test_smape_near_the_end_of_float64(backend):
    assert ge.errors([1e308, 0], [1.5e308, 5e-324], metrics="smape").smape == close(1.2)


def test_a_plot_has_the_errors_that_were_summed():
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    ge.errors([1, 2], [2, 4], metrics=["mse", "wape"]).plot(ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["mae", "rmse"]


def test_pearson_of_values_whose_squares_underflow_raises_no_false_alarm(to_gpu):
    truth, prediction, _ = amounts(500)
    tally = ge.errors(truth, prediction * 1e-310, metrics="pearson", backend="both")
    with pytest.warns(ge.UndefinedMetricWarning, match="constant"):
        assert math.isnan(tally.pearson)
