"""Makes the report and the HTML page for `gpueval evaluate`, and for each data set of a suite."""

import os
from datetime import datetime
from pathlib import Path

import gpueval
from gpueval.cli import output
from gpueval.cli.reading import reading
from gpueval.exceptions import InputError
from gpueval.io.request import Request
from gpueval.plots.grids import as_sections
from gpueval.reports import exports
from gpueval.reports.over_groups import OverGroups, grid_over_groups, records_over_groups, with_summaries
from gpueval.reports.report import Report


def report_on(request: Request, output_format: str | None = None) -> Report:
    """Return the request's report, and write its page if it asks for one.

    If a format is given, the report is printed first, so that a page which cannot be written loses nothing.
    """
    if request.html is not None:
        _check_page(request.html)
    with reading(request) as data:
        report = gpueval.evaluate(
            **data.arguments(), **request.inference, metrics=request.metric, plots=request.html is not None
        )
    report._notes[:0] = data.notes()
    if output_format and request.over_groups:
        _show_over_groups(report, output_format)
    elif output_format:
        output.show(report, output_format)
    if request.html is not None:
        report._page(
            request.html,
            [("command", request.command), ("made", f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}")],
            list(data.warnings()),
            request.title,
            request.over_groups,
        )
    return report


def _show_over_groups(report: Report, output_format: str) -> None:
    summaries = records_over_groups(report._board)
    if output_format == "json":
        output.write(exports.to_json(report.to_records(), report.notes, over_groups=summaries))
    elif output_format == "csv":
        columns = report._flat_table().values
        records = with_summaries(report.to_records(), summaries)
        for field in OverGroups._fields:  # a column of --by may have taken the name
            columns[f"{field}_over_groups" if field in columns else field] = [
                record[field] for record in records
            ]
        output.show_csv(exports.to_csv(columns), report.notes)
    else:
        grids = {"Values": report._grid(), "Over the groups": grid_over_groups(summaries)}
        output.write(as_sections(grids, markdown=output_format == "markdown"))


def _check_page(path: Path) -> None:
    from gpueval.plots.canvas import require_plotting

    try:
        require_plotting()
    except ImportError as error:
        raise InputError(str(error), option="html") from None
    if not os.path.isdir(path.parent) or os.path.isdir(path):
        raise InputError(
            f"cannot write {str(path)!r}: it must be a file in a folder that exists", option="html"
        )
    if os.path.exists(path) and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--html {str(path)!r} would replace a file that is not named as a page", option="html"
        )
