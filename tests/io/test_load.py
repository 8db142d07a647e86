import json
import os
import pickle
import re
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import gpueval as ge
from tests.registry import profit, shortfall

FIXTURES = Path(__file__).parents[1] / "fixtures"


def accumulated():
    total = ge.Accumulator(metrics=["f1", "log_loss"], pos_label="yes", threshold=0.4, missing="drop")
    total.update(["no", "yes", "no", None], {"a": [0.1, 0.4, 0.6, 0.5]}, by={"shop": [7, 7, 8, 8]})
    return total


def ranked():
    total = ge.Accumulator()
    total.update(
        [0, 1, 0, 1], {"a": [0.1, 0.4, 0.6, 0.9], "b": [0, 1, 1, 1]}, [1, 2, 1, 1], ["x", "y", "x", "y"]
    )
    return total


def regressed():
    total = ge.Accumulator()
    total.update([1, 2.5, 4], [2, 2.5, 3])
    return total


def with_own_metrics():
    total = ge.Accumulator(metrics=[shortfall, profit])
    total.update([0, 1], [0.25, 0.75])
    return total


def of_logits(**options):
    total = ge.Accumulator(logits=True, ignore_label=-100, **options)
    total.update([0, 1, 2, 2, -100], np.float32([[2, 1, 0], [2, 1, 0], [0, 1, 2], [1, 2, 0], [0, 0, 0]]))
    return total


def multilabelled():
    total = ge.Accumulator(task="multilabel", metrics=["f1_micro", "log_loss"], labels=["cat", "dog"])
    total.update([[1, 0], [1, 1]], [[0.9, 0.2], [0.6, 0.4]])
    return total


# What each fixture was made from, how it is read, and what that gives.
def with_two_thresholds():
    """The first model's name is a key that the archive itself uses."""
    total = ge.Accumulator(metrics=["recall", "cost"], threshold={"$array": 0.2, "b": 0.6}, fn_cost=5)
    total.update([0, 1, 1], dict.fromkeys(["$array", "b"], (0.1, 0.4, 0.9)))
    return total


SAVED = {
    "errors": (
        lambda: ge.errors([1, 2, 4, 5], [1, 3, 2, 5]),
        lambda e: (e.r2, e.max_error, e.rows),
        (0.5, 2, 4),
    ),
    "confusion": (
        lambda: ge.confusion(
            [b"a", b"b", b"b", None], [b"a", b"a", b"b", b"a"], pos_label=b"b", missing="drop"
        ),
        lambda c: (c.matrix.tolist(), c.labels.tolist(), c.recall, c.dropped),
        ([[1, 0], [1, 1]], [b"a", b"b"], 0.5, 1),
    ),
    "sweep": (
        lambda: ge.sweep([False, True, False, True], np.float32([0.1, 0.7, 0.7, 0.9])),
        lambda s: (s.roc_auc, s.at(0.7).tp, s.tp.tolist()),
        (0.875, 2, [1, 2, 2]),
    ),
    "calibration": (
        lambda: ge.calibration([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75], bins=2),
        lambda k: (k.brier, k.ece, k.curve().weight.tolist()),
        (0.1875, 0.125, [1, 3]),
    ),
    "accumulator-of-sums": (
        accumulated,
        lambda a: [a.result().value("f1", group=g) for g in (None, 7, 8)],
        [2 / 3, 1, 0],
    ),
    "accumulator-of-rows": (
        ranked,
        lambda a: (
            a.result().value("roc_auc", model="a"),
            a.result().value("accuracy", model="b", group="x"),
        ),
        (2 / 3, 0.5),
    ),
    "accumulator-of-errors": (regressed, lambda a: a.result().value("mae"), 2 / 3),
}
OF_VERSION_1 = list(SAVED)
SAVED |= {
    "errors-by-name": (
        lambda: ge.errors([0, 0, 2, 2], [0, 0, 1, 1], metrics=["pearson", "pinball(0.75)", shortfall]),
        lambda e: (e.pearson, e.pinball(0.75), e.shortfall),
        (1, 0.375, 1.5),
    ),
    "accumulator-of-formulas": (with_own_metrics, lambda a: a.result().value("shortfall"), 0.5),
}
OF_VERSION_2 = list(SAVED)
OF_VERSION_3 = {
    "accumulator-of-logits": (
        partial(of_logits, metrics=["accuracy", "top_k_accuracy(2)"], per_class=True, defer_checks=True),
        lambda a: [a.result().value("top_k_accuracy(2)"), a.result().value("recall", label=2)],
        [0.75, 0.5],
    ),
    "accumulator-of-classes": (
        partial(of_logits, metrics="f1_macro", ci=0.9, resamples=40),
        lambda a: [a.result().to_records()[0][field] for field in ("value", "method")],
        [pytest.approx(4 / 9), "bootstrap"],
    ),
    "accumulator-of-labels": (multilabelled, lambda a: a.result().value("f1_micro"), 0.8),
}
OF_VERSION_4 = {
    "calibration-with-edges": (
        lambda: ge.calibration([0, 1, 1, 1], [0.125, 0.25, 0.5, 1], bins=[0.25]),
        lambda c: (c.edges.tolist(), c.curve().observed.tolist()),
        ([0, 0.25, 1], [0.5, 1]),
    ),
    "accumulator-of-thresholds": (
        with_two_thresholds,
        lambda a: [a.result().value("recall", model=model) for model in ("$array", "b")],
        [1, 0.5],
    ),
}
SAVED |= OF_VERSION_3 | OF_VERSION_4


@pytest.mark.parametrize("name", SAVED)
def test_a_round_trip(backend, tmp_path, name):
    make, read, expected = SAVED[name]
    make().save(path := tmp_path / "no suffix")
    assert read(ge.load(path)) == read(pickle.loads(pickle.dumps(make()))) == expected
    assert os.listdir(tmp_path) == ["no suffix"]
    with np.load(path, allow_pickle=False) as arrays:
        assert all(arrays[key].dtype.kind in "biuf" for key in arrays)


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *product([1], OF_VERSION_1),
        *product([2, "pickle"], OF_VERSION_2),
        *product([3], OF_VERSION_3),
        *product([4], OF_VERSION_4),
    ],
)
def test_every_version_opens_and_adds(version, name):
    make, read, expected = SAVED[name]
    if version == "pickle":
        old = pickle.loads((FIXTURES / "version-2.pickle").read_bytes())[name]
    else:
        old = ge.load(FIXTURES / f"version-{version}-{name}.npz")
    new = make()
    assert read(old) == expected
    if isinstance(old, ge.Accumulator):
        old.merge(new)
        assert read(old) == expected
    else:
        assert (old + new).rows == 2 * new.rows


def test_tallies_of_no_rows_one_class_or_overflow(tmp_path):
    for tally, name in [
        (ge.sweep([], []), "tp"),
        (ge.confusion([1], [0.7], threshold=0.5), "labels"),
        (ge.confusion([], []), "matrix"),
        (ge.errors([0], [1e200]), "mse"),
    ]:
        tally.save(tmp_path / "one.npz")
        assert np.array_equal(getattr(ge.load(tmp_path / "one.npz"), name), getattr(tally, name))


def test_every_truncation_or_changed_byte_is_refused_or_harmless(tmp_path):
    whole, path = (FIXTURES / "version-1-sweep.npz").read_bytes(), tmp_path / "bad.npz"
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ge.InputError, match=r"truncated or damaged|not saved by gpueval"):
            ge.load(path)
        path.write_bytes(whole[:size] + bytes([whole[size] ^ 0x55]) + whole[size + 1 :])
        try:
            loaded = ge.load(path)
        except ge.InputError:
            continue
        assert SAVED["sweep"][1](loaded) == SAVED["sweep"][2]


def header(**fields):
    return {"header": np.frombuffer(json.dumps({"format": "gpueval"} | fields).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones(3)}, "not saved by gpueval"),
        ({"header": np.ones(3)}, "not saved by gpueval"),
        ({"header": np.array([{}], object)}, "damaged"),
        (header(version=5), "version 5, from a newer gpueval"),
        (header(version=1, kind="Sweep", state={}), "holds no whole Sweep"),
    ],
)
def test_other_files_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(ge.InputError, match=message):
        ge.load(tmp_path / "other.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    ge.errors([1], [2]).save(path := tmp_path / "day.npz")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*day.npz.*No space left"):
        ge.errors([1], [9]).save(path)
    assert (ge.load(path).mae, os.listdir(tmp_path)) == (1, ["day.npz"])


@pytest.mark.parametrize(("name", "is_old"), [*product(SAVED, [False]), *product(OF_VERSION_1, [True])])
def test_a_file_whose_arrays_were_shortened_is_refused(tmp_path, name, is_old):
    SAVED[name][0]().save(path := tmp_path / "whole.npz")
    with np.load(FIXTURES / f"version-1-{name}.npz" if is_old else path) as file:
        arrays = dict(file)
    keys = [key for key in arrays if key != "header"]
    choices = [[key] for key in keys]
    if keys and not (is_old and name == "accumulator-of-rows"):  # nothing there gives its count of rows
        choices.append(keys)
    for shortened in choices:
        np.savez(tmp_path / "short.npz", **arrays | {key: arrays[key][:-1] for key in shortened})
        with pytest.raises(ge.InputError, match=r"damaged|holds no whole"):
            ge.load(tmp_path / "short.npz")


def test_a_pickle_names_no_class_of_ours():
    pickled = pickle.dumps([make() for make, *_ in SAVED.values()], 0)
    assert set(re.findall(rb"c(gpueval.*)\n(.*)", pickled)) == {(b"gpueval.archive", b"unpickled")}


class Logged(ge.Accumulator):
    pass


def test_a_subclass_of_accumulator_stays_one():
    total = Logged(metrics="mae")
    total.update([1.5], [2.5])
    again = pickle.loads(pickle.dumps(total))
    assert (type(again), again.result().value("mae")) == (Logged, 1)


def test_a_file_that_lacks_a_sum_gives_the_other_metrics(tmp_path):
    ge.errors([1, 2], [2, 4]).save(path := tmp_path / "errors.npz")
    with np.load(path) as file:
        fields = json.loads(file["header"].tobytes())
    del fields["state"]["sums"]["squared"]
    np.savez(path, **header(**fields))
    assert ge.load(path).mae == 1.5
    with pytest.warns(ge.UndefinedMetricWarning, match="sums were not taken"):
        assert np.isnan(ge.load(path).mse)
