"""The figures of a run, by topic (a test file), title and contender."""

from collections import defaultdict


class Results:
    def __init__(self):
        self.topics = defaultdict(lambda: defaultdict(dict))

    def add(self, module, title, contender, figure):
        self.topics[module.__name__.partition("test_")[2]][title][contender] = figure

    def table(self, topic):
        rows = [("job", "result", "the others take"), ("---",) * 3]
        for title, figures in self.topics[topic].items():
            (name, first), *others = figures.items()
            own = first if name is None else _time(first) + ("" if name == "gpueval" else f" ({name})")
            ratios = ", ".join(f"{other} {_digits(seconds / first)}x" for other, seconds in others)
            rows.append((title, own, ratios))
        columns = 3 if any(ratios for *_, ratios in rows[2:]) else 2
        return "".join(f"| {' | '.join(row[:columns])} |\n" for row in rows)


def _time(seconds):
    return f"{_digits(seconds)} s" if seconds >= 1 else f"{_digits(seconds * 1e3)} ms"


def _digits(number):
    return f"{float(f'{number:.3g}'):,g}"
