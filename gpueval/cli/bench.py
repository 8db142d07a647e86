"""`gpueval bench`."""

import math
import timeit
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import typer

import gpueval
from gpueval.backends import cards
from gpueval.cli.failures import reported
from gpueval.exceptions import BackendUnavailable, InputError
from gpueval.execution import crossovers
from gpueval.execution.workload import Operation
from gpueval.settings import thread_count
from gpueval.tallies.tally import Tally
from gpueval.wording import Message

SIZES = [10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000, 30_000_000]
_ROUNDS = 5

# It runs an operation on a number of rows, on the back end of a given name.
_TimedCall = Callable[[int, str], Tally | float]


class Timing(NamedTuple):
    """The seconds that each back end took for a number of rows."""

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
                message = Message("there is nothing to save without a card: ", Message.of(error))
                raise BackendUnavailable(message) from None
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


def _calls() -> dict[Operation, _TimedCall]:
    random = np.random.default_rng(0)
    scores, others = random.random((2, SIZES[-1]), np.float32)
    truth = (others < scores).astype(np.int64)
    guesses = (scores > 0.5).astype(np.int64)
    return {
        "errors": lambda rows, on: gpueval.errors(others[:rows], scores[:rows], backend=on),
        "confusion": lambda rows, on: gpueval.confusion(truth[:rows], guesses[:rows], backend=on),
        "calibration": lambda rows, on: gpueval.calibration(truth[:rows], scores[:rows], backend=on),
        "sweep": lambda rows, on: gpueval.sweep(truth[:rows], scores[:rows], backend=on).roc_auc,
    }


def _measure(operation: Operation, call: _TimedCall, has_card: bool) -> int | None:
    """Print an operation's times at each size, and return the size from which the card is faster."""
    heading = f"\n{operation:<12}{'CPU ms':>10}"
    typer.echo(f"{heading}{'GPU ms':>10}" if has_card else heading)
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


def _best_seconds(call: Callable[[], Tally | float]) -> float:
    call()  # the first call compiles and checks the kernels
    return min(timeit.repeat(call, number=1, repeat=_ROUNDS))


def crossover(timings: list[Timing]) -> int | None:
    """Return the number of rows from which the card stays faster, or None if it loses at the largest size.

    The number is interpolated on logarithmic scales, and rounded to two significant digits.
    """
    last_loss = max((index for index, timing in enumerate(timings) if timing.cuda >= timing.cpu), default=-1)
    if last_loss == len(timings) - 1:
        return None
    if last_loss < 0:
        return timings[0].rows
    lost, won = timings[last_loss : last_loss + 2]
    behind = math.log(lost.cuda / lost.cpu)
    ahead = math.log(won.cpu / won.cuda)
    rows = lost.rows * (won.rows / lost.rows) ** (behind / (behind + ahead))
    return int(float(f"{rows:.2g}"))
