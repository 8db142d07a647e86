"""Reads the thresholds that `gpueval threshold --format json` printed."""

import json
from pathlib import Path

from gpueval.evaluation.thresholds import ModelThresholds
from gpueval.exceptions import InputError
from gpueval.reports.exports import JSON_FORMAT


def read_thresholds(path: Path) -> ModelThresholds:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        return ModelThresholds.of_records(
            [record | {"threshold": _number(record["threshold"])} for record in content["records"]]
        )
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {error.strerror}", option="thresholds") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{str(path)!r} is not what `gpueval threshold --format json` prints ({error!r})",
            option="thresholds",
        ) from None


def _number(written: float | str | None) -> float:
    """JSON has null for NaN, and text for infinity. An integer stays one, since a float could round it."""
    return written if isinstance(written, int) else float("nan" if written is None else written)
