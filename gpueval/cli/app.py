"""The `gpueval` command."""

import io
import sys
from typing import Annotated

import typer

from gpueval import __version__
from gpueval.cli.bench import bench
from gpueval.cli.compare import compare
from gpueval.cli.doctor import doctor
from gpueval.cli.evaluate import evaluate
from gpueval.cli.suite import suite
from gpueval.cli.threshold import threshold

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(evaluate)
app.command()(compare)
app.command()(threshold)
app.command()(suite)
app.command()(doctor)
app.command()(bench)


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
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a letter of a user's name
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="gpueval")
