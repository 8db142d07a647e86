"""Times each contender of a race, and ends with their times as ratios to the first one's."""

import pytest

import gpueval as ge
from benchmarks.results import Results
from gpueval.backends.cpu import patience

_results = Results()
_answers = {}


def pytest_addoption(parser):
    parser.addoption("--publish", action="store_true", help="write the results into the docs")


def pytest_generate_tests(metafunc):
    """A test's `contenders` mark names those that `race` times in turn."""
    if mark := metafunc.definition.get_closest_marker("contenders"):
        metafunc.parametrize("contender", mark.args)


@pytest.fixture(autouse=True)
def _as_in_a_long_loop(monkeypatch):
    """The first few small calls of a process are interpreted. test_process.py times those."""
    monkeypatch.setattr(patience.Patience, "allows", lambda *_: False)


@pytest.fixture
def on_the_cpu():
    with ge.config(backend="cpu"):
        yield


@pytest.fixture
def race(request, benchmark, contender):
    def run(title, calls, rounds=5, finish=lambda: None, tolerance=1e-9, setup=None):
        """A call returns a number or a tuple that the contenders must agree on, or None if it is a floor.

        One round means no warming up either.
        """

        def timed():
            answer = calls[contender]()
            finish()
            return answer

        def check(answer):
            if answer is not None:
                values = answer if isinstance(answer, tuple) else float(answer)
                assert values == pytest.approx(_answers.setdefault(title, values), rel=tolerance)

        if rounds > 1:
            check(timed())
        benchmark.group = title
        check(benchmark.pedantic(timed, setup=setup, rounds=rounds))
        _results.add(request.module, title, contender, benchmark.stats["min"])

    return run


@pytest.fixture
def record(request):
    """Reports a figure that is not a time."""
    return lambda title, text: _results.add(request.module, title, None, text)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, exitstatus, config):
    terminalreporter.section("best times, and the others' as multiples of the first")
    terminalreporter.write_line("\n".join(_results.table(topic) for topic in _results.topics))
    if config.getoption("--publish") and exitstatus == 0:
        from benchmarks.publishing import publish  # it needs matplotlib

        publish(_results)
