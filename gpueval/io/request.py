"""What a command, or a data set of a suite, asks for. The fields are the long flags of `gpueval evaluate`."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from gpueval.compute.attempts import check_missing
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.tasks import check_task
from gpueval.formulas.registry import find_metrics
from gpueval.io.files.dialect import Dialect
from gpueval.settings import chosen_backend


@dataclass(frozen=True)
class Request:
    files: list[Path]
    truth: str
    pred: list[str] | None = None
    proba: list[str] | None = None
    metric: list[str] | None = None
    task: str | None = None
    positive: str | None = None
    weight: str | None = None
    weight_kind: str = "sampling"
    by: list[str] | None = None
    threshold: str | None = None
    truth_threshold: str | None = None
    ci: float | None = None
    method: str = "auto"
    resamples: int = 1000
    seed: int = 0
    missing: str = "raise"
    delimiter: str | None = None
    decimal: str = "."
    skip: int = 0
    encoding: str | None = None
    quote: str | None = None
    na: list[str] | None = None
    backend: str | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    format: str = "table"
    html: Path | None = None

    def check(self) -> None:
        """A mistake in the options should not wait for a large file."""
        InferenceOptions(**self.inference)
        find_metrics(self.metric)
        check_task(self.task)
        check_missing(self.missing)
        chosen_backend(self.backend)

    @property
    def dialect(self) -> Dialect:
        return Dialect(
            self.delimiter, self.decimal, self.skip, self.encoding, self.quote, tuple(self.na or ())
        )

    @property
    def inference(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("ci", "method", "resamples", "seed", "weight_kind")}

    @property
    def command(self) -> str:
        """That asks the same."""
        words = ["gpueval", "evaluate", *map(str, self.files)]
        for field in fields(self)[1:]:
            if (value := getattr(self, field.name)) != field.default and field.name not in ("format", "html"):
                for one in value if isinstance(value, list) else [value]:
                    words += [f"--{field.name.replace('_', '-')}", str(one)]
        return shlex.join(words)


def number_or_text(text: str) -> Any:
    for parse in (int, float):  # a float would round a large integer
        with suppress(ValueError):
            return parse(text)
    return text
