"""Times each contender of a race, and ends with their times as ratios to the first one's."""

from collections import defaultdict

import pytest

_seconds = defaultdict(dict)
_answers = {}


def pytest_generate_tests(metafunc):
    """A test's `contenders` mark names those that `race` times in turn."""
    if mark := metafunc.definition.get_closest_marker("contenders"):
        metafunc.parametrize("contender", mark.args)


@pytest.fixture
def race(benchmark, contender):
    def run(title, calls, rounds=5, finish=lambda: None, tolerance=1e-9):
        """A call returns a number that the contenders must agree on, or None if it is only a floor."""

        def timed():
            answer = calls[contender]()
            finish()
            return answer

        if (answer := timed()) is not None:
            assert float(answer) == pytest.approx(_answers.setdefault(title, float(answer)), rel=tolerance)
        benchmark.group = title
        benchmark.pedantic(timed, rounds=rounds)
        _seconds[title][contender] = benchmark.stats["min"]

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("best times, and their ratio to the first")
    for title, times in _seconds.items():
        first = next(iter(times.values()))
        shown = (
            f"{name} {seconds * 1e3:,.3f} ms ({seconds / first:.2f}x)" for name, seconds in times.items()
        )
        terminalreporter.write_line(f"{title}: {', '.join(shown)}")
