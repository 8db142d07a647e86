"""What a release saved opens whole, adds to what is new, and takes more rows."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpueval as ge
from gpueval.formulas.registry import METRICS
from tests.cases import assert_same
from tests.oracles import close
from tests.registry import arguments_of
from tests.released import BY, TALLIES, TASKS, WEIGHTS, accumulated, resampled, results

FOLDER = Path(__file__).parent / "fixtures" / "cd7e37b"
each_form = pytest.mark.parametrize("form", ["npz", "pickle"])


def opened(name, form):
    path = FOLDER / f"{name}.{form}"
    return ge.load(path) if form == "npz" else pickle.loads(path.read_bytes())


def values_of(tally):
    metrics = [metric for metric in METRICS.values() if metric.tally is type(tally)]
    values = [metric.measure(tally, *arguments_of(metric)).value for metric in metrics]
    if isinstance(tally, ge.Sweep):
        values += [tally.best("mcc").threshold, tally.at(0.5).tp, tally.thresholds.sum()]
    return [tally.rows, *np.nan_to_num(values, nan=-7)]


@each_form
@pytest.mark.parametrize("name", TALLIES)
def test_a_tally(name, form, tmp_path):
    old, new = opened(name, form), TALLIES[name]()
    assert values_of(old) == close(values_of(new))
    (old + new).save(tmp_path / "again.npz")
    assert values_of(ge.load(tmp_path / "again.npz")) == close(values_of(new + new))


@pytest.mark.parametrize("protocol", [0, 5])
def test_tallies_that_were_read_before_they_were_pickled(protocol):
    used = opened(f"used-{protocol}", "pickle")
    for name, make in TALLIES.items():
        assert values_of(used[name]) == close(values_of(make()))


@each_form
@pytest.mark.parametrize("task", TASKS)
def test_an_accumulator(task, form):
    old, (truth, model, options) = opened(f"accumulator-{task}", form), TASKS[task]
    assert_same(old.result(), accumulated(task).result())
    old.merge(accumulated(task))
    old.update(truth[:50], model[:50], WEIGHTS[:50], BY[:50] + 1)
    truth, model, weights = (np.concatenate([rows, rows, rows[:50]]) for rows in (truth, model, WEIGHTS))
    expected = ge.evaluate(truth, model, sample_weight=weights, by=np.r_[BY, BY, BY[:50] + 1], **options)
    assert_same(pickle.loads(pickle.dumps(old)).result(), expected)


@pytest.mark.parametrize("task", TASKS)
def test_a_seed_draws_the_same_resamples(backend, task):
    assert resampled(task) == close(json.loads((FOLDER / "bootstrap.json").read_text())[task])


def test_a_report_a_comparison_and_a_cutoff():
    old, new = opened("results", "pickle"), results()
    assert_same(old["report"], new["report"])
    assert old["report"].best("f1", group=1) == new["report"].best("f1", group=1)
    assert old["comparison"].to_records()[0]["p_value"] == close(new["comparison"].to_records()[0]["p_value"])
    assert old["cutoff"][:2] == new["cutoff"][:2] and old["cutoff"].confusion.tp == new["cutoff"].confusion.tp
    pytest.importorskip("matplotlib")
    assert old["report"].to_html().count("<svg") == new["report"].to_html().count("<svg") > 5


@pytest.mark.parametrize("name", ["errors", "sweep", "results"])
def test_a_pickle_opens_before_gpueval_is_imported(name):
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    subprocess.run([sys.executable, "-c", code, FOLDER / f"{name}.pickle"], check=True)
