"""`gpueval bench`."""

import math
import timeit
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

import gpueval
from gpueval.backends import cards
from gpueval.cli.failures import reported
from gpueval.exceptions import BackendUnavailable, InputError
from gpueval.execution import crossovers
from gpueval.execution.workload import Operation
from gpueval.settings import thread_count

SIZES = [10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000, 30_000_000]
_ROUNDS = 5


class Timing(NamedTuple):
    rows: int
    cpu: float
    cuda: float


def bench(
    save: Annotated[bool, typer.Option("--save", help='Make "auto" use the measured sizes.')] = False,
) -> None:
    """Time each operation on the CPU and the card, and find the size from which the card is faster."""
    with reported():
        try:
            card = cards.open_card().device.describe()
        except BackendUnavailable as error:
            if save:
                raise BackendUnavailable(f"there is nothing to save without a card: {error}") from None
            card = None
            typer.echo(f"Only the CPU is timed: {error}", err=True)
        typer.echo(f"{thread_count()} threads; {card or 'no card'}; host arrays; best of {_ROUNDS}")
        sizes = {operation: _measure(operation, call, bool(card)) for operation, call in _calls().items()}
        if save and card:
            try:
                crossovers.save(sizes, card)
            except OSError as error:
                raise InputError(f"cannot save the sizes: {error}") from None
            typer.echo(f"Saved in {crossovers.saved_file()}", err=True)


def _calls() -> dict[Operation, Callable[[int, str], Any]]:
    random = np.random.default_rng(0)
    scores, others = random.random((2, SIZES[-1]), np.float32)
    truth, guesses = (others < scores).astype(np.int64), (scores > 0.5).astype(np.int64)
    return {
        "errors": lambda rows, on: gpueval.errors(others[:rows], scores[:rows], backend=on),
        "confusion": lambda rows, on: gpueval.confusion(truth[:rows], guesses[:rows], backend=on),
        "calibration": lambda rows, on: gpueval.calibration(truth[:rows], scores[:rows], backend=on),
        "sweep": lambda rows, on: gpueval.sweep(truth[:rows], scores[:rows], backend=on).roc_auc,
    }


def _measure(operation: Operation, call: Callable[[int, str], Any], has_card: bool) -> int | None:
    typer.echo(f"\n{operation:<12}{'CPU ms':>10}" + f"{'GPU ms':>10}" * has_card)
    timings: list[Timing] = []
    for rows in SIZES:
        cpu = _best_seconds(partial(call, rows, "cpu"))
        line = f"{rows:>12,}{cpu * 1e3:>10.2f}"
        if has_card:
            try:
                timings.append(Timing(rows, cpu, _best_seconds(partial(call, rows, "cuda"))))
            except BackendUnavailable as error:
                if not timings:
                    raise
                typer.echo(f"The card is not timed from {rows:,} rows: {error}", err=True)
                break
            line += f"{timings[-1].cuda * 1e3:>10.2f}"
        typer.echo(line)
    size = crossover(timings)
    if has_card:
        typer.echo(f"For {operation}, {crossovers.describe(size)}.")
    return size


def _best_seconds(call: Callable[[], Any]) -> float:
    call()  # compiles and checks the kernels
    return min(timeit.repeat(call, number=1, repeat=_ROUNDS))


def crossover(timings: list[Timing]) -> int | None:
    """Where the card takes the lead for good, interpolated on logarithmic scales."""
    last_loss = max((at for at, one in enumerate(timings) if one.cuda >= one.cpu), default=-1)
    if last_loss == len(timings) - 1:
        return None
    if last_loss < 0:
        return timings[0].rows
    lost, won = timings[last_loss : last_loss + 2]
    behind, ahead = math.log(lost.cuda / lost.cpu), math.log(won.cpu / won.cuda)
    return int(float(f"{lost.rows * (won.rows / lost.rows) ** (behind / (behind + ahead)):.2g}"))
