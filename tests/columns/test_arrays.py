"""Any array that a user holds gives the same result as a plain numpy one."""

import sys
import threading
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpueval as ge
from gpueval.lazy import if_imported
from tests.needs import framework

TRUTH, SCORES = [0, 0, 1, 1], [0.125, 0.625, 0.375, 0.875]


def read_only(values):
    array = np.array(values)
    array.flags.writeable = False
    return array


def unaligned(values):
    array = np.array(values)
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1)


def tensor(values, **options):
    torch = framework("torch")
    dtype = getattr(torch, options.pop("dtype"))
    return torch.tensor(values, dtype=dtype, **options)


HOLDERS = {
    "tuple": tuple,
    "objects": partial(np.array, dtype=object),
    "matrix column": lambda values: np.column_stack([values, values])[:, 1],
    "reversed": lambda values: np.array(values[::-1])[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": partial(np.array, dtype=">f4"),
    "longdouble": partial(np.array, dtype=np.longdouble),
    "pandas, by position": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "pandas frame": pd.DataFrame,
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas categorical": partial(pd.Series, dtype="category"),
    "pandas on Arrow": lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
    "Arrow slice": lambda values: pa.array([9, *values])[1:],
    "Arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "Arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "Polars": lambda values: pytest.importorskip("polars").Series(values),
    "torch with grad": partial(tensor, dtype="float32", requires_grad=True),
    "torch bfloat16": partial(tensor, dtype="bfloat16"),
    "JAX": lambda values: framework("jax.numpy").array(values),
}
TEXT_HOLDERS = {
    "list": list,
    "numpy": partial(np.array, dtype=np.dtypes.StringDType(na_object=None)),
    "pandas": pd.Series,
    "pandas objects": partial(pd.Series, dtype=object),
    "pandas categorical": lambda values: pd.Categorical(values, ["unused", "yes", "no"]),
    "Arrow chunks": lambda values: pa.chunked_array([values[:1], values[1:]]),
    "Polars": lambda values: pytest.importorskip("polars").Series(values),
    "Polars categorical": lambda values: (pl := pytest.importorskip("polars")).Series(
        values, dtype=pl.Categorical
    ),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_numbers(backend, hold):
    truth, scores = hold(TRUTH), hold(SCORES)
    assert ge.sweep(truth, scores).roc_auc == 0.75
    assert ge.errors(truth, scores, sample_weight=scores).mae == 0.375
    assert ge.confusion(truth, truth).matrix.tolist() == [[2, 0], [0, 2]]


@pytest.mark.parametrize("hold", TEXT_HOLDERS.values(), ids=TEXT_HOLDERS)
def test_text(backend, hold):
    truth = hold(["yes", "yes", "no", "no"])
    assert ge.sweep(truth, SCORES, pos_label="no").roc_auc == 0.75
    assert ge.confusion(truth, ["no"] * 4).labels.tolist() == ["no", "yes"]
    with_null = hold(["yes", None, "no", "no"])
    with pytest.raises(ge.InputError, match="null or masked at row 1"):
        ge.sweep(with_null, SCORES, pos_label="no")
    assert ge.sweep(with_null, SCORES, pos_label="no", missing="drop").roc_auc == 1


@pytest.mark.parametrize("hold", [partial(pd.array, dtype="Int64"), pa.array, pd.Categorical])
def test_a_null_number_is_refused_or_dropped(backend, hold):
    with pytest.raises(ge.InputError, match="y_true is null or masked at row 2"):
        ge.errors(hold([1, 2, None]), [1, 3, 5])
    assert ge.errors(hold([1, 2, None]), [1, 3, 5], missing="drop").mse == 0.5


@pytest.mark.parametrize("dtype", ["f2", "f4", "i2"])
def test_a_memory_map_is_not_copied_whole(tmp_path, dtype):
    values = np.memmap(tmp_path / "values", dtype, "w+", shape=24_000_000)
    with ge.config(threads=2, backend="cpu"):
        for function in (ge.errors, ge.confusion):
            function(values[:9], values[:9])  # compiles
            tracemalloc.start()
            function(values, values)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < values.nbytes / 2


def test_a_list_of_integers_on_both_sides_of_2_to_the_63_is_not_rounded():
    assert ge.sweep([0, 0, 1], [0, 2**63 + 5, 2**63 + 6]).roc_auc == 1
    with pytest.raises(ge.InputError, match="integer of more than 64 bits"):
        ge.sweep([0, 0, 1], [-1, 2**63 + 5, 2**63 + 6])


@pytest.mark.parametrize("prediction", [["1", "2", "n/a"], ["a", "b", 3], [1, 2, "c"]])
def test_a_refused_value_gives_its_column_and_row(prediction):
    with pytest.raises(ge.InputError, match=r"at row 2$") as refusal:
        ge.errors([1, 2, 3], prediction)
    assert (refusal.value.column, refusal.value.row) == ("y_pred", 2)


def test_a_library_that_another_thread_is_importing_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import time\ntime.sleep(0.2)\nSeries = list")
    monkeypatch.syspath_prepend(tmp_path)
    assert if_imported("slow_library") is None
    importing = threading.Thread(target=__import__, args=["slow_library"])
    importing.start()
    while "slow_library" not in sys.modules:
        importing.join(0.001)
    assert if_imported("slow_library").Series is list
    importing.join()
    del sys.modules["slow_library"]
