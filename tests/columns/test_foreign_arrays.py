"""What GPU users hold besides CuPy's and torch's arrays: cuDF columns, numba's arrays, and sharded JAX."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import gpueval as ge
from tests.needs import framework

TRUTH, SCORES = [0, 0, 1, 1, 0], [0.1, 0.6, 0.4, 0.9, 1.0]


class Exported:
    """Has nothing but the interface, as an array of numba's has."""

    def __init__(self, array, **fields):
        self._array = array
        layout = {"shape": array.shape, "typestr": array.dtype.str, "strides": array.strides}
        self.__cuda_array_interface__ = layout | {"data": (array.data.ptr, False), "version": 3, **fields}


@pytest.fixture(params=["machine", pytest.param("cupy", marks=pytest.mark.card)])
def upload(request):
    found = request.getfixturevalue(request.param)
    return lambda values, dtype=None: getattr(found, "cupy", found).asarray(np.array(values, dtype))


@pytest.mark.parametrize("backend", ["auto", "cpu"])
def test_an_object_with_only_the_interface(upload, backend):
    truth, scores = Exported(upload(np.repeat(TRUTH, 2))[::2]), Exported(upload(SCORES, "f4"))
    tally = ge.sweep(truth, scores, backend=backend)
    assert (tally.roc_auc, tally.backend) == (0.5, backend.replace("auto", "cuda"))


@pytest.mark.parametrize("kind", ["a byte for each row", "cuDF's bitmap"])
def test_its_mask_marks_missing_rows(upload, kind):
    if kind == "cuDF's bitmap":
        mask = Exported(upload([0b01111], "u1"), typestr="<t1", shape=(5,), strides=None)
    else:
        mask = Exported(upload([True, True, True, True, False]))
    scores = Exported(upload(SCORES), mask=mask)
    with pytest.raises(ge.InputError, match="y_score is null or masked at row 4"):
        ge.sweep(TRUTH, scores)
    tally = ge.sweep(TRUTH, scores, missing="drop")
    assert (tally.roc_auc, tally.dropped, tally.backend) == (0.75, 1, "cuda")


def test_its_stream_is_awaited_on_its_own_card(machine):
    machine.cupy.cuda.runtime.setDevice(1)
    scores, machine.current = Exported(machine.cupy.asarray(SCORES), stream=77), 0
    assert ge.sweep(TRUTH, scores).roc_auc == 0.5
    assert (machine.streams_awaited, machine.contexts) == ([77], {1})


def test_an_interface_to_host_memory_is_refused(machine):
    scores = Exported(machine.cupy.asarray(SCORES), data=(np.array(SCORES).ctypes.data, False))
    with pytest.raises(ge.InputError, match=r"y_score cannot be read.*no card holds"):
        ge.sweep(TRUTH, scores)


def test_without_cupy_the_message_names_it(machine, monkeypatch):
    scores = Exported(machine.cupy.asarray(SCORES))
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ge.InputError, match="y_score is on a GPU, and reading it takes CuPy"):
        ge.sweep(TRUTH, scores)


SHARDED = """
import jax, numpy as np, gpueval as ge
from jax.sharding import Mesh, NamedSharding, PartitionSpec
mesh = Mesh(jax.devices(), "rows")
split, copied = PartitionSpec("rows"), PartitionSpec()
for layout, dtype in ((split, "float32"), (split, "bfloat16"), (copied, "float32")):
    truth, scores = jax.device_put(
        [jax.numpy.array([0, 0, 1, 1]), jax.numpy.array([1, 3, 2, 4], dtype)], NamedSharding(mesh, layout)
    )
    print(len(scores.devices()), ge.sweep(truth, scores).roc_auc)
"""


def test_a_jax_array_over_two_devices():
    framework("jax")
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    printed = subprocess.check_output([sys.executable, "-c", SHARDED], env=environment, text=True)
    assert printed.splitlines() == ["2 0.75"] * 3


@pytest.mark.parametrize("toolkit", ["13.0.2", "13.1.1", "13.2.0"])
def test_the_cuda13_extra_admits_the_toolkit_that_torch_pins(toolkit):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    needs = map(Requirement, project["optional-dependencies"]["cuda13"])
    assert {need.name: need for need in needs}["cuda-toolkit"].specifier.contains(toolkit)
