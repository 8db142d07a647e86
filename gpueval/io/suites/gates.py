"""A suite's gates: conditions that a metric must meet, on all rows or in segments."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric, warn_if_always_met
from gpueval.io.files.source import folded
from gpueval.reports.exports import JSON_FORMAT, Records
from gpueval.reports.records import Group
from gpueval.reports.scoreboard import reaches
from gpueval.reports.tables import group_name
from gpueval.tallies.labels import show_labels
from gpueval.wording import plural

Record = dict[str, Any]
# A segment as its columns and values in text, so that TOML's and JSON's spellings match a report's.
_Segment = frozenset[tuple[str, str]]
# Values by data set, model and segment. What `gpueval evaluate` prints has no data set.
_Values = dict[tuple[str | None, str, _Segment], float]


@dataclass
class Outcome:
    """What checking one gate gave."""

    results: Records = field(default_factory=list)  # one for each covered record and condition
    problems: list[str] = field(default_factory=list)  # on what could not be checked
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Gate:
    """A [[gate]] table. Without `dataset` or `model`, it covers every data set or every model."""

    metric: str
    dataset: str | None = None
    model: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    baseline: Path | None = None
    margin: float | None = None
    group: dict[str, str] | None = None  # a bare value has the key ""
    each_group: bool = False
    min_rows: int | None = None
    against: str | None = None
    bound: Literal["lower", "upper"] | None = None

    def __post_init__(self) -> None:
        named = find_metric(self.metric)
        object.__setattr__(self, "metric", named.name)
        for limit, is_floor in ((self.at_least, True), (self.at_most, False)):
            if limit is not None:
                warn_if_always_met(named.name, limit, is_floor)
        rival = "baseline" if self.baseline is not None else "against" if self.against is not None else None
        if self.at_least is None and self.at_most is None and rival is None:
            raise InputError("a gate needs 'at_least', 'at_most', 'baseline' or 'against'")
        if self.margin is not None and (rival is None or self.margin < 0):
            raise InputError("'margin' needs a 'baseline' or 'against', and is not negative", option="margin")
        if rival and named.metric.direction == "none":
            raise InputError(f"no value of {self.metric} is worse than another", option=rival)
        if self.group is not None and self.each_group:
            raise InputError("give 'group' or 'each_group', and not both", option="group")
        if self.min_rows is not None and self.min_rows < 0:
            raise InputError("'min_rows' is not negative", option="min_rows")
        if self.bound not in (None, "lower", "upper"):
            raise InputError(f'\'bound\' must be "lower" or "upper", not {self.bound!r}', option="bound")
        if self.against is not None and self.model is not None and folded(self.model) == folded(self.against):
            raise InputError("'against' must name another model than 'model'", option="against")

    @property
    def is_on_segments(self) -> bool:
        return self.each_group or self.group is not None

    def check(self, records: Records) -> Outcome:
        outcome = Outcome()
        records = [
            record
            for record in records
            if record["metric"] == self.metric and self.dataset in (None, record["dataset"])
        ]
        at_its_places = [record for record in records if self._covers(record["group"])]
        covered = self._large_enough([record for record in at_its_places if self._is_tested(record)], outcome)
        if self.group is not None and not at_its_places:
            groups = dict.fromkeys(group_name(record["group"]) for record in records if record["group"])
            outcome.problems[-1] += f"; the groups are {show_labels(list(groups))}" if groups else ""
        reached = {record["dataset"] for record in at_its_places}
        if covered and (skipped := sorted({record["dataset"] for record in records} - reached)):
            outcome.notes.append(
                f"it finds no such group in {show_labels(skipped)}, and checks nothing there"
            )
        rivals = {_key(record, folded(record["model"])): record["value"] for record in at_its_places}
        saved = None
        if covered and self.baseline is not None:
            try:
                saved = _saved_values(self.baseline, self.metric)
            except InputError as error:
                outcome.problems.append(str(error))
        if saved and self.each_group:
            now = {_key(record, "")[2] for record in at_its_places}
            before = {segment for dataset, _, segment in saved if segment and dataset in (None, *reached)}
            if gone := before - now:
                outcome.notes.append(f"no row is in {plural(len(gone), 'group')} of the baseline")
        for record in covered:
            self._check_record(record, rivals, saved, outcome)
        return outcome

    def _covers(self, group: Group) -> bool:
        if group is None or self.group is None:
            return self.each_group if group else not self.is_on_segments
        if list(self.group) == [""] and len(group) == 1:
            group = {"": next(iter(group.values()))}
        return _segment(group) == _segment(self.group)

    def _is_tested(self, record: Record) -> bool:
        model = folded(record["model"])
        if self.model is not None:
            return model == folded(self.model)
        return self.against is None or model != folded(self.against)

    def _large_enough(self, records: Records, outcome: Outcome) -> Records:
        """Return the records that have `min_rows`. A gate that checks nothing is a problem, and no pass."""
        least = self.min_rows or 0
        kept = [record for record in records if record["rows"] >= least]
        if small := {_key(record, "") for record in records if record["rows"] < least}:
            outcome.notes.append(f"it skips {plural(len(small), 'group')} of fewer than {least:,} rows")
        if not kept:
            of_model = f" of {self.model!r}" if self.model else ""
            where = f" on {self.dataset!r}" if self.dataset else ""
            if self.group is not None:
                where += f" in the group {group_name(dict(self.group)).removeprefix('=')}"
            elif self.each_group and not records:
                where += " by group, which takes 'by' in the data set"
            size = f" with at least {least:,} rows" if records else ""
            outcome.problems.append(f"no result has {self.metric}{of_model}{where}{size}")
        return kept

    def _check_record(self, record: Record, rivals: _Values, saved: _Values | None, outcome: Outcome) -> None:
        dataset, model, segment = _key(record, record["model"])
        where = f"on {dataset!r}" + (f" in {group_name(record['group'])}" if segment else "")
        value = record["value"]
        if self.bound is not None and not math.isnan(value):
            value = record[self.bound]
        if value is None:
            why = f": {record['note']}" if record["note"] else "; give the data set a 'ci'"
            outcome.problems.append(f"{self.metric} of {model!r} {where} has no interval{why}")
            return
        others = {}
        if saved is not None:
            old = saved.get((dataset, model, segment), saved.get((None, model, segment)))
            if old is None:
                outcome.problems.append(f"{str(self.baseline)!r} has no {self.metric} of {model!r} {where}")
            else:
                others["the baseline's"] = old
        if self.against is not None:
            if (rival := rivals.get((dataset, folded(self.against), segment))) is None:
                outcome.problems.append(f"no result has {self.metric} of {self.against!r} {where}")
            else:
                others[f"{self.against}'s"] = rival
        checked = {"dataset": dataset, "model": model, "metric": self.metric, "value": value}
        checked |= {"group": record["group"]} if self.is_on_segments else {}
        checked |= {"bound": self.bound} if self.bound else {}
        for words, passed in self._conditions(value, others):
            outcome.results.append(checked | {"condition": words, "passed": passed})

    def _conditions(self, value: float, others: dict[str, float]) -> Iterator[tuple[str, bool]]:
        """Yield each condition in words, and whether the value meets it. An undefined value meets none."""
        if self.at_least is not None:
            yield f"at least {self.at_least}", bool(reaches(value, self.at_least))
        if self.at_most is not None:
            yield f"at most {self.at_most}", bool(reaches(-value, -self.at_most))
        merit, margin = find_metric(self.metric).metric.merit, self.margin or 0
        for whose, other in others.items():
            words = f"no worse than {whose} {other:.6g}" + (f" by over {margin}" if margin else "")
            yield words, bool(reaches(merit(value), merit(other) - margin))


def measured_by(result: Record) -> str:
    """Return in words what a gate's result is a value of."""
    return f"the {result['bound']} end of {result['metric']}" if "bound" in result else result["metric"]


def failure_of(result: Record) -> str:
    segment = f" in {group_name(result['group'])}" if "group" in result else ""
    return (
        f"{measured_by(result)} of {result['model']!r} on {result['dataset']!r}{segment} "
        f"is {result['value']:.6g}, but must be {result['condition']}"
    )


def _segment(group: Mapping[str, object] | None) -> _Segment:
    return frozenset((folded(column), str(value)) for column, value in (group or {}).items())


def _key(record: Record, model: str) -> tuple[str | None, str, _Segment]:
    return record.get("dataset"), model, _segment(record["group"])


def _saved_values(path: Path, metric: str) -> _Values:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != JSON_FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        return {
            _key(record, record["model"]): float(record["value"])
            for record in content["records"]
            if record["metric"] == metric and record["value"] is not None and record.get("label") is None
        }
    except OSError as error:
        raise InputError(
            f"the baseline {str(path)!r} cannot be read: {error.strerror}", option="baseline"
        ) from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"the baseline {str(path)!r} is not what --format json prints ({error!r})", option="baseline"
        ) from None
