"""Writes a run's tables and chart into the docs. A topic that did not run keeps its table."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Results
from gpueval.backends import cards
from gpueval.settings import usable_cores

DOCS = Path(__file__).parents[1] / "docs"
_PACKAGES = ("numpy", "numba", "scikit-learn", "rapidstats", "scors", "torch", "torchmetrics", "torcheval")
# These topics hold counts, which are the same on every machine.
_UNTIMED = ("coverage", "clusters", "instructions")


def publish(results):
    blocks = {topic: _tables(jobs) for topic, jobs in results.topics.items()}
    for topic in blocks:
        if not topic.endswith(_UNTIMED):  # any topic can be run alone, on another machine than the rest
            card = f"{cards.open_card().device.describe()}; " if topic == "gpu" else ""
            blocks[topic] = f"{card}{_machine()}\n{blocks[topic]}"
    if "auc" in blocks:
        _chart(results.topics["auc"]).savefig(DOCS / "performance.png", dpi=110, metadata={"Software": None})
    for name, block in blocks.items():
        page = DOCS / ("compare.md" if name.endswith(("coverage", "clusters")) else "performance.md")
        before, opening, _, closing, after = re.split(f"(<!-- /?{name} -->)", page.read_text("utf-8"))
        page.write_text(f"{before}{opening}\n\n{block}\n{closing}{after}", "utf-8")


def _tables(jobs):
    """Put the jobs that are compared with nothing in a table of their own, so that no cell is empty."""
    split = Results()
    for title, figures in jobs.items():
        split.topics["compared" if len(figures) > 1 else "alone"][title] = figures
    return "\n".join(split.table(kind) for kind in split.topics)


def _machine():
    processor, versions = platform.processor(), [f"Python {platform.python_version()}"]
    with suppress(OSError, KeyError):
        facts = dict(re.findall(r"(?m)^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
        # A virtual machine may give one name to processors of several generations.
        processor = f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return f"{usable_cores()} cores of {processor}; {', '.join(versions)}.\n"


def _chart(races):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    by_size, by_shape = figure.subplots(1, 2)
    sized = {int(found[1].replace(",", "")): races[found[0]] for found in _titled(races, r"([\d,]+) rows")}
    for name in next(iter(sized.values()), ()):
        style = {"color": "grey", "linestyle": ":"} if name == "floor" else {"marker": "."}
        by_size.loglog(list(sized), [times[name] * 1e3 for times in sized.values()], label=name, **style)
    by_size.set(title="ROC AUC of uniform float32 scores", xlabel="rows", ylabel="ms (lower is faster)")
    by_size.legend(frameon=False, fontsize="small")

    shaped = {found[1]: races[found[0]] for found in _titled(races, "scores: (.*)")}
    for at, times in enumerate(shaped.values()):
        peers = [seconds for name, seconds in times.items() if name != "gpueval"]
        for offset, seconds, colour in ((-0.2, times["gpueval"], "C0"), (0.2, min(peers), "silver")):
            bar = by_shape.barh(at + offset, seconds * 1e3, 0.4, color=colour)
            by_shape.bar_label(bar, fmt="{:,.0f}", padding=2, fontsize="small")
    by_shape.set_yticks(range(len(shaped)), list(shaped))
    by_shape.invert_yaxis()
    by_shape.set(title="10M rows: gpueval (blue) and the fastest peer", xlabel="ms", xmargin=0.12)
    for axes in (by_size, by_shape):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _titled(races, pattern):
    return filter(None, (re.fullmatch(pattern, title) for title in races))
