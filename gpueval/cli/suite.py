"""`gpueval suite`."""

from pathlib import Path
from typing import Annotated

import typer

from gpueval.cli import output
from gpueval.cli.failures import message_of, reported
from gpueval.cli.output import BAD_INPUT, FAILED_CHECK
from gpueval.cli.reporting import report_on
from gpueval.reports import tables
from gpueval.reports.report import Report


def suite(
    file: Annotated[Path, typer.Argument(metavar="SUITE.toml", help="[[dataset]] and [[gate]] tables.")],
    format: str,
) -> None:
    """Score models on several data sets, rank them, and check gates.

    \b
    gpueval suite examples/suite.toml
    gpueval suite suite.toml --format json > baseline.json
    """
    from gpueval.io.suites.gates import failure_of
    from gpueval.io.suites.results import SuiteResults
    from gpueval.io.suites.suite_file import read_suite

    with reported():
        datasets, gates = read_suite(file)
    reports: dict[str, Report] = {}
    failures: dict[str, str] = {}
    for name, request in datasets.items():
        if request.format != "table":
            output.say(f"gpueval: warning: data set {name!r}: a suite prints in the --format of its command")
        try:
            reports[name] = report_on(request)
        except Exception as error:  # whatever went wrong, the other data sets' results are worth having
            failures[name] = f"data set {name!r}: {message_of(error)}"
    results = SuiteResults(reports, failures, gates, [name for name in reports if datasets[name].over_groups])
    if format == "json":
        output.write(results.to_json())
    elif format == "csv":
        output.show_csv(results.to_csv(), results.notes)
    elif reports:
        output.write(tables.as_sections(results.grids(), markdown=format == "markdown"))
    failed = [gate for gate in results.gates if not gate["passed"]]
    for gate in failed:
        output.say(f"gpueval: failed: {failure_of(gate)}")
    for entry in results.errors:
        output.say(f"gpueval: {entry['message']}")
    if results.errors:
        raise typer.Exit(BAD_INPUT)
    if failed:
        raise typer.Exit(FAILED_CHECK)
