"""The entry point of the `gpueval` command, and its list of subcommands."""

import io
import signal
import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gpueval import __version__
from gpueval.cli.bench import bench
from gpueval.cli.compare import compare
from gpueval.cli.confusion import confusion
from gpueval.cli.curve import curve
from gpueval.cli.doctor import doctor
from gpueval.cli.evaluate import evaluate
from gpueval.cli.output import say
from gpueval.cli.signatures import with_flags
from gpueval.cli.suite import suite
from gpueval.cli.threshold import threshold

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warn of a flag that takes one value and is given twice, since only the last counts."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple and not getattr(flag, "is_flag", True):
                say(f"gpueval: warning: {flag.opts[0]} is given {count} times, and only the last counts")
        return super().parse_args(ctx, args)


for command in (evaluate, compare, threshold, confusion, curve, suite, doctor, bench):
    app.command(cls=_Command)(with_flags(command))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gpueval {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Exact metrics for millions to billions of predictions, on CUDA or the CPU.

    \b
    gpueval evaluate scores.csv --truth outcome --pred logit --pred forest --html report.html
    gpueval compare scores.csv --truth outcome --pred logit --pred forest

    Exit status: 0 done, 1 a gate failed or the CPU and the GPU disagree, 2 bad input or no such back end.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may lack a letter of a column's name
        sys.stdout.reconfigure(errors="backslashreplace")
    # By default these signals end the process at once, which would leave its temporary files behind.
    for name in ("SIGTERM", "SIGHUP"):
        stop = getattr(signal, name, None)
        if stop is not None and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    app(prog_name="gpueval")
