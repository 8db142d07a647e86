"""Reads the thresholds that `gpueval threshold` printed, as JSON or as CSV."""

import csv
import io
import json
import re
from pathlib import Path

from gpueval.evaluation.thresholds import ModelThresholds
from gpueval.exceptions import InputError
from gpueval.reports.exports import JSON_FORMAT, Records

# The apostrophe that `exports.to_csv` puts before text that a spreadsheet would run.
_GUARD = re.compile(r"^'(?= *[=+\-@\t\r])")
# The prefix that `exports.FlatTable` gives a column of `by` that has the name of a field.
_GROUP_PREFIX = "group_"


def read_thresholds(path: Path) -> ModelThresholds:
    """Read a file whose name ends in .csv as CSV, and any other as JSON."""
    form, read = ("csv", _csv_records) if path.suffix.lower() == ".csv" else ("json", _json_records)
    try:
        records = read(path.read_bytes())
        return ModelThresholds.of_records(
            record | {"threshold": _number(record["threshold"])} for record in records
        )
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {error.strerror}", option="thresholds") from None
    except InputError as error:
        raise InputError(f"in {str(path)!r}, {error}", option="thresholds") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError, csv.Error) as error:
        cause = f"it lacks the field {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{str(path)!r} is not what `gpueval threshold --format {form}` prints: {cause}",
            option="thresholds",
        ) from None


def _json_records(content: bytes) -> Records:
    document = json.loads(content)
    if document["format"] != JSON_FORMAT:
        raise ValueError(f"its format is {document['format']!r}")
    records: Records = document["records"]
    return records


def _csv_records(content: bytes) -> Records:
    """The columns of `by` lie between `model` and `objective`, and are empty in the line of all rows."""
    lines = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    header, *lines_of_cells = [[_GUARD.sub("", cell) for cell in line] for line in lines if line] or [[]]
    if lacking := [field for field in ("model", "objective", "threshold") if field not in header]:
        raise KeyError(lacking[0])
    columns = header[header.index("model") + 1 : header.index("objective")]
    names = [
        plain if (plain := column.removeprefix(_GROUP_PREFIX)) in header else column for column in columns
    ]
    records: Records = []
    models: set[str] = set()
    for cells in lines_of_cells:
        if len(cells) != len(header):
            raise ValueError(f"its header has {len(header)} cells, but a line has {len(cells)}")
        record = dict(zip(header, cells))
        group = {name: record[column] for name, column in zip(names, columns)}
        # The line of all rows is a model's first. A later one with empty cells is a segment of empty text.
        is_segment = any(group.values()) or (bool(group) and record["model"] in models)
        models.add(record["model"])
        records.append({**record, "group": group if is_segment else None})
    return records


def _number(written: float | str | None) -> float:
    """NaN is null or empty, and infinity is text. An integer stays one, since a float could round it."""
    if re.fullmatch(r"-?\d+", str(written)):
        return int(str(written))
    return float("nan" if written in (None, "") else str(written))
