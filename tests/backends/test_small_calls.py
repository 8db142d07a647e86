"""A small call is interpreted or compiled, whichever is quicker, and has the same bits both ways."""

import pkgutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

import gpueval as ge
from gpueval.backends import cpu
from gpueval.backends.cpu import patience
from gpueval.backends.cpu.backend import CPU, CpuBackend
from gpueval.backends.cpu.compiling import interpretable
from gpueval.backends.cpu.forms import Form
from gpueval.backends.cpu.kernel import Kernel
from gpueval.columns.number_types import BY_NAME
from gpueval.execution.both import BothBackends
from gpueval.passes.declaration import PASSES
from gpueval.passes.probe_data import ProbeData, typed

pytestmark = pytest.mark.filterwarnings("error")  # machine code never warns

FLOAT32, FLOAT64, INT64, INT8, UINT8 = map(BY_NAME.get, ["float32", "float64", "int64", "int8", "uint8"])
ROWS = 203  # the probes divide this by up to 100


def limits_of(number_type):
    """Return the finite values at which arithmetic in this type overflows or underflows."""
    if number_type.kind != "f":
        limits = np.iinfo(number_type.storage)
        return [limits.min, limits.min + 1, limits.max - 1, limits.max]
    limits = np.finfo(number_type.readable)
    return [limits.min, limits.smallest_subnormal, limits.max]


class ExtremeData(ProbeData):
    """Gives any probe the limits of its types, and more kinds of bad cell."""

    def __str__(self):
        return f"extreme {super().__str__()}"

    def _with_limits(self, column, seed):
        values, random = column.values.copy(), np.random.default_rng(seed)
        chosen = random.random(values.shape) < 0.2
        values[chosen] = random.choice(
            typed(np.array(limits_of(column.type)), column.type).values, chosen.sum()
        )
        return column.with_values(values, None)

    def scores(self, number_type, seed=1, extra=()):
        return self._with_limits(super().scores(number_type, seed, extra), seed)

    def logits(self, width):
        rows = super().logits(width)
        return replace(rows, prediction=self._with_limits(rows.prediction, 0))

    def rows(self, truth, prediction, whole_weights=False):
        rows = super().rows(truth, prediction, whole_weights)
        if self.weights is None or whole_weights:
            return rows
        return replace(rows, weights=typed(self.draw([5e-324, 1e-200, 1.0, 1e100], 3), self.weights))

    def spoilt(self, rows, truth=np.nan, prediction=np.nan):
        yield from super().spoilt(rows, truth, prediction)
        # Otherwise the truth holds the numbers of columns or segments, which a kernel may trust.
        is_users_truth = truth is not None and rows.truth.type is self.truth
        for name in ["prediction", "weights"] + ["truth"] * is_users_truth:
            if (column := getattr(rows, name)) is not None:
                lowest, *_, highest = limits_of(column.type)
                for value in [lowest, highest] + [np.nan, np.inf, -np.inf] * (column.type.kind == "f"):
                    yield replace(rows, **{name: self.with_cell(column, value)})


PLAIN = ProbeData(FLOAT32, FLOAT32, size=ROWS)
WEIGHTED_AND_MASKED = ProbeData(INT64, FLOAT64, FLOAT64, True, ROWS)
EXTREMES = [
    ExtremeData(*PLAIN),
    ExtremeData(*WEIGHTED_AND_MASKED),
    ExtremeData(UINT8, INT8, size=ROWS),  # numpy computes in these narrow types, and numba does not
    ExtremeData(INT64, INT64, size=ROWS),  # float64 cannot hold these, so the terms take another path
]


def bits_of(value):
    """The sign of a zero counts, and that of a NaN does not. A number's type counts too."""
    if isinstance(value, tuple | list):
        return [bits_of(part) for part in value]
    array = np.array(value)
    if array.dtype.kind == "f":
        array[np.isnan(array)] = np.nan
    return type(value), array.dtype, None if value is None else array.tobytes()


def run_both_ways(kernel, arguments):
    """Interpret the call, and check that machine code returns and writes the same bits."""
    outputs = [array for array in arguments if isinstance(array, np.ndarray) and array.flags.writeable]
    originals = [array.copy() for array in outputs]
    compiled = bits_of([kernel.in_form(Form.IN_ORDER)(*arguments), outputs])
    for array, original in zip(outputs, originals):
        array[...] = original
    result = kernel.interpret(*arguments)
    are_identical = bits_of([result, outputs]) == compiled
    assert are_identical, f"{kernel.function.__name__} differs on {arguments}"
    return result


def may_be_interpreted(kernel, arguments):
    cost = kernel._cost
    assert cost, f"a small input waits for {kernel.function.__name__} to compile, so make it @interpretable"
    return cost.is_small(arguments) and cost.seconds(arguments) < np.inf


@pytest.fixture
def small_calls(monkeypatch):
    """Runs each call that may be interpreted both ways, and returns the set of their kernels."""
    kernels = set()

    def call(kernel, *arguments):
        if not may_be_interpreted(kernel, arguments):
            return kernel.in_form(Form.FASTEST)(*arguments)
        kernels.add(kernel)
        return run_both_ways(kernel, arguments)

    monkeypatch.setattr(patience, "treats_all_calls_as_large", False)
    monkeypatch.setattr(Kernel, "__call__", call)
    with ge.config(backend="cpu", threads=1):
        yield kernels


class AsIfLarge(CpuBackend):
    def run(self, definition, arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(patience, "treats_all_calls_as_large", True)
            return CPU.run(definition, arguments)


@pytest.mark.parametrize("sample", [PLAIN, WEIGHTED_AND_MASKED, *EXTREMES], ids=str)
@pytest.mark.parametrize("name", PASSES)
def test_a_pass_agrees_with_its_machine_code(small_calls, name, sample):
    """The probe also holds the results to those of the fastest kernels, as it would a card's."""
    PASSES[name].probe(BothBackends(AsIfLarge()), sample)
    assert small_calls


def awkward(y, p):
    """On the rows below, this divides by zero, overflows, and leaves the domain of a root and a logarithm."""
    return np.where(y < p, 1.0, 0.0) / np.where(y == p, 0.0, 2.0) + np.sqrt(y) + np.log(p) + np.exp(y) + y**p


def test_a_formula_that_leaves_the_numbers_raises_nothing(small_calls):
    truth, prediction = [0.0, -1.0, 800.0, 2.0, 5e-324], [0.0, 3.0, 1.0, -2.0, 1e100]
    report = ge.evaluate(truth, prediction, metrics=[ge.row_metric(best="lower")(awkward)])
    assert np.isnan(report.value("awkward")) and small_calls


@pytest.mark.parametrize("weighted", [False, True])
def test_a_report_is_close_to_that_of_the_fastest_kernels(small_calls, monkeypatch, weighted):
    random = np.random.default_rng(0)
    truth, scores, by = random.integers(0, 2, 150), random.random(150).round(2), random.integers(0, 2, 150)
    options = {"by": by, "ci": 0.95, "resamples": 128}
    if weighted:
        options |= {"sample_weight": random.integers(1, 9, 150), "weight_kind": "frequency"}

    def figures():
        records = ge.evaluate(truth, scores, **options).to_records()
        return np.array([[record[field] for field in ("value", "lower", "upper")] for record in records])

    small = figures()
    monkeypatch.setattr(patience, "treats_all_calls_as_large", True)
    np.testing.assert_allclose(small, figures(), rtol=1e-12, equal_nan=False)


def outside_the_probes():
    truth, scores = np.arange(40) % 2, np.linspace(0, 1, 40).round(1)
    total = ge.Accumulator(metrics="roc_auc")
    for _ in range(3):
        total.update(truth, scores)
    merged = ge.sweep(truth[:25], scores[:25]) + ge.sweep(truth[25:], scores[25:])
    return total.result().value("roc_auc"), merged.roc_auc, ge.sweep(truth, scores).roc_auc


def test_batches_and_sums_of_sweeps_agree_with_their_machine_code(small_calls):
    in_batches, merged, whole = outside_the_probes()
    assert in_batches == merged == whole


def test_these_tests_reach_every_kernel_that_can_be_interpreted(monkeypatch):
    modules = [import_module(f"{cpu.__name__}.{found.name}") for found in pkgutil.iter_modules(cpu.__path__)]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}

    def call(kernel, *arguments):
        if may_be_interpreted(kernel, arguments):
            kernels.discard(kernel)
        return kernel.in_form(Form.FASTEST)(*arguments)

    monkeypatch.setattr(patience, "treats_all_calls_as_large", False)
    monkeypatch.setattr(Kernel, "__call__", call)
    with ge.config(backend="cpu"):
        outside_the_probes()
    for definition in PASSES.values():
        definition.probe(BothBackends(CPU), WEIGHTED_AND_MASKED)
    PASSES["find_bad_rows"].probe(BothBackends(CPU), PLAIN)  # only floats can mask a whole row
    assert [kernel.function.__name__ for kernel in kernels if kernel._cost] == []


# These two tables are the evidence for the rules in CONTRIBUTING.md.
SAFE = {
    "int64 wraps": (lambda x: x[0] * x[0] + x[0] + 1, np.array([2**63 - 1])),
    "uint64 wraps": (lambda x: x[0] - x[1], np.uint64([0, 1])),
    "float32 stays float32": (lambda x: (x[0] * x[0], x[1] * x[1]), np.float32([0.1, 1e30])),
    "a float literal widens float32": (lambda x: x[0] * 0.1, np.float32([0.3])),
    "a float argument widens float32": (lambda x, factor: x[0] * factor, np.float32([0.3]), 0.1),
    "an integer argument is past int64": (lambda x, label: x[0] == label, np.uint64([2**63]), 2**63),
    "floats divide by zero": (lambda x, zero: (1.0 / zero, x[0] / zero), np.zeros(1), 0.0),
    "integers divide by zero": (lambda x: (x[0] / x[1], x[0] // x[1], x[0] % x[1]), np.array([7, 0])),
    "NaN is an extreme": (lambda x: (max(x[0], x[1]), min(x[1], x[0])), np.array([np.nan, 1.0])),
    "a root is of a negative": (lambda x: np.sqrt(x[0]), np.array([-1.0])),
}
UNSAFE = {
    "a narrow integer wraps": (lambda x: x[0] + x[0], np.int8([100])),
    "two flags are added": (lambda x: (x[0] > 0) + (x[0] > 0), np.ones(1)),
    "signed meets unsigned": (lambda x: x[0] + np.int64(1), np.uint64([2**60])),
    "float32 meets an integer literal": (lambda x: x[0] / 3, np.float32([1])),
    "float32 meets a module's attribute": (lambda x: x[0] * np.pi, np.float32([1])),
    "Python's integer overflows": (lambda x: len(x) << 62, np.ones(4)),
    "Python's integer divides by zero": (lambda x: 1 / len(x), np.ones(0)),
    "NaN becomes an integer": (lambda x: int(x[0]), np.array([np.nan])),
}


@pytest.mark.parametrize("case", SAFE)
def test_the_interpreter_does_the_arithmetic_of_machine_code(case):
    function, *arguments = SAFE[case]
    run_both_ways(interpretable(1)(function), arguments)


@pytest.mark.parametrize("case", UNSAFE)
def test_a_kernel_that_breaks_a_rule_is_caught(case):
    function, *arguments = UNSAFE[case]
    kernel = interpretable(1)(function)
    kernel.in_form(Form.IN_ORDER)(*arguments)  # so the failure below is not the compiler's
    with pytest.raises((AssertionError, ZeroDivisionError, ValueError), match=r"differs|by zero|NaN"):
        run_both_ways(kernel, arguments)
