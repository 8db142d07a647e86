"""Conditions on a suite's values for all rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpueval.evaluation.exports import JSON_FORMAT, Records
from gpueval.evaluation.scoreboard import reaches
from gpueval.exceptions import InputError
from gpueval.tallies.registry import find_metric


@dataclass(frozen=True)
class Gate:
    metric: str
    dataset: str | None = None
    model: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    baseline: Path | None = None
    margin: float | None = None

    def __post_init__(self) -> None:
        direction = find_metric(self.metric).metric.direction
        if self.at_least is None and self.at_most is None and self.baseline is None:
            raise InputError("a gate needs 'at_least', 'at_most' or 'baseline'")
        if self.margin is not None and (self.baseline is None or self.margin < 0):
            raise InputError("'margin' needs a 'baseline', and is not negative")
        if self.baseline is not None and direction == "none":
            raise InputError(f"no value of {self.metric} is worse than another")

    def check(self, records: Records) -> Records:
        """A result for each record that it covers, and each condition. An undefined value meets none."""
        covered = [
            one
            for one in records
            if one["group"] is None and one["metric"] == self.metric.strip()
            if self.dataset in (None, one["dataset"]) and self.model in (None, one["model"])
        ]
        saved = None if self.baseline is None else _saved_values(self.baseline)
        return [
            {field: one[field] for field in ("dataset", "model", "metric", "value")}
            | {"condition": words, "passed": bool(passed)}
            for one in covered
            for words, passed in self._conditions(one, saved)
        ]

    def _conditions(self, record: dict[str, Any], saved: dict[Any, Any] | None) -> Iterator[tuple[str, bool]]:
        value = record["value"]
        if self.at_least is not None:
            yield f"at least {self.at_least:g}", reaches(value, self.at_least)
        if self.at_most is not None:
            yield f"at most {self.at_most:g}", reaches(-value, -self.at_most)
        if saved is not None:
            key = record["model"], record["metric"]
            if (old := saved.get((record["dataset"], *key), saved.get((None, *key)))) is None:
                raise InputError(
                    f"{str(self.baseline)!r} has no {key[1]} of {key[0]!r} on {record['dataset']!r}"
                )
            merit, margin = find_metric(self.metric).metric.merit, self.margin or 0
            words = f"no worse than the baseline's {old:.6g}" + f" by over {margin:g}" * bool(margin)
            yield words, reaches(merit(value), merit(old) - margin)


def _saved_values(path: Path) -> dict[Any, float]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        return {
            (one.get("dataset"), one["model"], one["metric"]): float(one["value"])
            for one in content["records"]
            if one["group"] is None and one["value"] is not None
        }
    except OSError as error:
        raise InputError(f"the baseline {str(path)!r} cannot be read: {error.strerror}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"the baseline {str(path)!r} is not what --format json prints ({error!r})") from None
