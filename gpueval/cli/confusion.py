"""`gpueval confusion`."""

from gpueval.cli import output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.evaluation.confusions import confusion_of_each_model
from gpueval.io.request import Request
from gpueval.plots.grids import as_markdown, as_plain, heading_of
from gpueval.reports import exports
from gpueval.tallies.confusion import Confusion


def confusion(request: Request) -> None:
    """Print each model's confusion matrix, and its counts and rates for each class.

    \b
    gpueval confusion labels.csv --truth species --pred predicted
    gpueval confusion scores.csv --truth fraud --pred model --threshold 0.3 --format json
    """
    with reported(), reading(request) as data:
        by_model, notes = confusion_of_each_model(**data.arguments())
    notes = [*data.notes(), *notes]
    if request.format == "json":
        records = [
            {"model": name} | record for name, tally in by_model.items() for record in tally.to_records()
        ]
        matrices = [
            {"model": name, "labels": tally.labels.tolist(), "matrix": tally.matrix.tolist()}
            for name, tally in by_model.items()
        ]
        output.write(exports.to_json(records, notes, matrices=matrices))
    elif request.format == "csv":
        output.show_csv(_as_csv(by_model), notes)
    else:
        output.write(_as_tables(by_model, notes, markdown=request.format == "markdown"))


def _as_csv(by_model: dict[str, Confusion]) -> str:
    """Return a line for each model and true class, which ends in that class's row of the matrix."""
    records: exports.Records = []
    for name, tally in by_model.items():
        headings = [f"predicted_{label}" for label in tally.labels.tolist()]
        records += [
            {"model": name} | record | dict(zip(headings, counts))
            for record, counts in zip(tally.to_records(), tally.matrix.tolist())
        ]
    fields = dict.fromkeys(field for record in records for field in record)
    return exports.to_csv({field: [record.get(field, 0) for record in records] for field in fields})


def _as_tables(by_model: dict[str, Confusion], notes: list[str], markdown: bool) -> str:
    sections = []
    for number, (name, tally) in enumerate(by_model.items(), 1):
        matrix, classes = tally._grids(complete=markdown)
        if number == len(by_model):
            classes.footnotes.extend(notes)
        written = [(as_markdown if markdown else as_plain)(grid).rstrip() for grid in (matrix, classes)]
        sections.append(heading_of(name, markdown) + "\n\n".join(written))
    return "\n\n".join(sections)
