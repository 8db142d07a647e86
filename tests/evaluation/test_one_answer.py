"""Every route to a metric gives one answer, also where a class is absent or has one row."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import gpueval as ge
from gpueval.execution import placement
from gpueval.formulas.registry import builtin_name
from tests.cli.running import run
from tests.registry import CLASSES, KINDS, awkward_case, taken

pytestmark = pytest.mark.parametrize("seed", range(4))
each_kind = pytest.mark.parametrize("kind", KINDS)


def values_of(records, group=...):
    """Return the values by group and metric. If one group is chosen, its name is left out of the keys."""
    return {
        (str(record["group"]) if group is ... else "", record["metric"]): (
            np.nan if record["value"] is None else record["value"]
        )
        for record in records
        if group is ... or record["group"] == group
    }


def same_as(records, group=...):
    return pytest.approx(values_of(records, group), rel=1e-11, abs=1e-13, nan_ok=True)


def test_labels_and_their_one_hot_matrix(backend, seed):
    columns, options = awkward_case("labels", seed)
    one_hot = (columns["predictions"][:, None] == CLASSES).astype("f4")
    of_labels = ge.evaluate(**columns, **options, ci=0.9, resamples=20).to_records()
    of_matrix = ge.evaluate(
        **columns | {"predictions": one_hot}, **options, ci=0.9, resamples=20
    ).to_records()
    for field in ("value", "lower", "upper"):
        expected = pytest.approx([record[field] for record in of_matrix], rel=1e-12, nan_ok=True)
        assert [record[field] for record in of_labels] == expected
    del options["labels"]
    assert values_of(ge.evaluate(**columns, **options).to_records()) == same_as(of_matrix)


@each_kind
def test_a_segment_and_its_rows_alone(backend, kind, seed):
    columns, options = awkward_case(kind, seed)
    records = ge.evaluate(**columns, **options).to_records()
    for segment in range(4):
        alone = ge.evaluate(**taken(columns, columns["by"] == segment) | {"by": None}, **options)
        assert values_of(alone.to_records(), None) == same_as(records, {"group": segment})


@each_kind
@pytest.mark.parametrize("keeps_rows", [True, False])
def test_one_call_and_batches(backend, kind, seed, keeps_rows):
    columns, options = awkward_case(kind, seed)
    if not keeps_rows:
        options["metrics"] = [
            name for name in options["metrics"] if not hasattr(ge.Sweep, name.partition("(")[0])
        ]
    first, second = ge.Accumulator(**options), ge.Accumulator(**options)
    for index, rows in enumerate(np.split(np.arange(120), [1, 9, 60, 119])):
        (first if index < 3 else second).update(**taken(columns, rows))
    first.merge(pickle.loads(pickle.dumps(second)))
    expected = ge.evaluate(**columns, **options)
    assert values_of(first.result().to_records()) == same_as(expected.to_records())
    assert first.result().notes == expected.notes


@each_kind
def test_memory_and_disk(backend, kind, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "FEWEST_PART_ROWS", 16)
    columns, options = awkward_case(kind, seed)
    expected = ge.evaluate(**columns, **options).to_records()
    for name in ("predictions", "by") if kind != "labels" else ("by",):
        np.save(tmp_path / name, columns[name])
        columns[name] = np.load(tmp_path / f"{name}.npy", mmap_mode="r")
    with ge.config(memory_limit=100):
        assert values_of(ge.evaluate(**columns, **options).to_records()) == same_as(expected)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("logits", "multilabel")])
@pytest.mark.parametrize("write", [pq.write_table, pyarrow.csv.write_csv], ids=["parquet", "csv"])
def test_arrays_and_one_file_and_several(kind, seed, write, tmp_path):
    ending = "parquet" if write is pq.write_table else pytest.importorskip("duckdb") and "csv"
    columns, options = awkward_case(kind, seed)
    table, flags = {"y": columns["y_true"], "group": columns["by"]}, ["--truth", "y", "--by", "group"]
    if kind == "matrix":
        table |= dict(zip((f"p_{label}" for label in CLASSES), columns["predictions"].T))
        flags += ["--proba", "p_"]
    else:
        table["p"], flags = columns["predictions"], [*flags, "--pred", "p"]
    if columns["sample_weight"] is not None:
        table["w"], flags = columns["sample_weight"], [*flags, "--weight", "w"]
    options["metrics"] = list(filter(builtin_name, options["metrics"]))  # a command takes no formula
    flags += [word for name in options["metrics"] for word in ("--metric", name)]
    if "pos_label" in options:
        flags += ["--positive", "a"]
    expected = same_as(ge.evaluate(**columns, **options).to_records())
    for cuts in ([], [1, 60, 119]):
        files = []
        for rows in np.split(np.arange(120), cuts):
            files.append(str(tmp_path / f"{len(cuts)}-{rows[0]}.{ending}"))
            write(pa.table(table).take(rows), files[-1])
        assert (
            values_of(json.loads(run("evaluate", *files, *flags, "--format", "json").stdout)["records"])
            == expected
        )


@each_kind
def test_memory_and_dask(backend, kind, seed):
    arrays = pytest.importorskip("dask.array")
    columns, options = awkward_case(kind, seed)
    lazy = {
        name: values if values is None else arrays.from_array(values, 50) for name, values in columns.items()
    }
    expected = ge.evaluate(**columns, **options).to_records()
    assert values_of(ge.evaluate(**lazy, **options).to_records()) == same_as(expected)


@each_kind
def test_an_accumulator_and_its_file(backend, kind, seed, tmp_path):
    columns, options = awkward_case(kind, seed)
    total = ge.Accumulator(**options)
    total.update(**taken(columns, slice(70)))
    total.save(tmp_path / "total.npz")
    total = ge.load(tmp_path / "total.npz")
    total.update(**taken(columns, slice(70, None)))
    assert values_of(total.result().to_records()) == same_as(ge.evaluate(**columns, **options).to_records())


@each_kind
def test_the_two_back_ends(to_gpu, kind, seed):
    columns, options = awkward_case(kind, seed)
    assert ge.evaluate(**columns, **options, ci=0.9, resamples=20, backend="both").backend == "both"
