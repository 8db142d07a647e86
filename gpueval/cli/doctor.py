"""`gpueval doctor`."""

import platform
from importlib import metadata

import numpy as np
import typer

import gpueval
from gpueval.backends import cards
from gpueval.backends.cuda.failures import needing_room
from gpueval.cli.failures import reported
from gpueval.cli.output import FAILED_CHECK
from gpueval.exceptions import BackendMismatch, BackendUnavailable
from gpueval.execution import crossovers
from gpueval.execution.first_use_check import backend_for_probes
from gpueval.passes import PASSES
from gpueval.passes.probe_data import ProbeData
from gpueval.settings import requested_backend, thread_count


def doctor() -> None:
    """Show versions, threads, the card and the dispatch sizes, and check the kernels now."""
    _show(
        "gpueval",
        f"{gpueval.__version__}, Python {platform.python_version()}, {platform.platform(terse=True)}",
    )
    _show("libraries", ", ".join(map(_with_version, ("numpy", "numba", "pyarrow", "duckdb"))))
    _show("threads", str(thread_count()))
    with reported():
        _show("back end", requested_backend(None))
    measured = f"saved in {crossovers.saved_file()}"
    _show("sizes", measured if crossovers.saved() else "estimates; gpueval bench --save measures them")
    for operation in crossovers.ESTIMATES:
        _show(operation, crossovers.describe(crossovers.gpu_from_rows(operation)))
    try:
        _show("CPU check", _check_cpu())
        card = cards.open_card()
        _show("card", card.device.describe())
        _show("GPU check", _check_card(card))
    except BackendUnavailable as error:
        _show("card", f"none in use: {error}")
    except BackendMismatch as error:
        _show("FAILED", str(error))
        raise typer.Exit(FAILED_CHECK) from None


def _show(topic: str, text: str) -> None:
    typer.echo(f"{topic:<12} {text}")


def _with_version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} missing"


def _check_cpu() -> str:
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 2, 1000), random.normal(size=1000).round(1)
    counted = (np.sign(scores[truth == 1, None] - scores[truth == 0]).mean() + 1) / 2
    swept = gpueval.sweep(truth, scores, backend="cpu").roc_auc
    if not abs(swept - counted) <= 1e-12:
        raise BackendMismatch(f"roc_auc is {swept!r} on the CPU but {counted!r} by counting pairs")
    return "ROC AUC agrees with a count of all pairs"


def _check_card(card: cards.OpenCard) -> str:
    both = backend_for_probes(card.backend)
    plain, *_, weighted_and_masked = ProbeData.of_types("float32")
    with needing_room():
        for declared_pass in PASSES.values():
            declared_pass.probe(both, plain)
            declared_pass.probe(both, weighted_and_masked)
    return f"all {len(PASSES)} passes agree with the CPU"
