"""Turns an accumulator's options, schema and state into plain values and arrays, and back.

docs/saved-format.md describes the fields. A `ColumnSchema` is saved under the key "seen". A damaged file
raises ValueError here, which `load` turns into an `InputError`.
"""

from dataclasses import asdict
from functools import partial

import numpy as np

from gpueval.archive import State
from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_NAME
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.column_schema import ColumnSchema
from gpueval.evaluation.accumulation.gaps import Gaps
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.segment_sizes import SegmentSizes
from gpueval.evaluation.accumulation.segment_sums import COUNTS
from gpueval.evaluation.accumulation.state import AccumulatedState, ModelState
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.formulas.sums import Sums
from gpueval.tallies.labels import sorted_labels
from gpueval.tallies.own_metrics import OwnMetric
from gpueval.tallies.tally import Origin


def saved_options(options: EvaluationOptions) -> State:
    metrics = [named.state() for named in options.metrics] if options.metrics else None
    fields = {name: value for name, value in options._asdict().items() if name != "row_costs"}
    threshold = options.threshold
    return fields | {
        "metrics": metrics,
        # These are pairs, since a model's name could be taken for one of the archive's own keys.
        "threshold": list(threshold.items()) if isinstance(threshold, dict) else threshold,
        "intervals": options.intervals and asdict(options.intervals),
    }


def restored_options(saved: State) -> EvaluationOptions:
    fields = dict(saved)
    intervals = fields.pop("intervals", None)
    if isinstance(fields["threshold"], list):
        fields["threshold"] = dict(fields["threshold"])
    if metrics := fields["metrics"]:  # a built-in metric is saved as its name, and a user's as a dict
        fields["metrics"] = [
            OwnMetric(**metric) if isinstance(metric, dict) else metric for metric in metrics
        ]
    return EvaluationOptions.checked(**fields)._replace(intervals=intervals and InferenceOptions(**intervals))


def restored_gaps(saved: State | None) -> Gaps:
    if saved is None:
        return Gaps()
    numbers = saved["numbers"].astype(np.int64, casting="equiv")
    if (np.diff(numbers, prepend=-1, append=saved["rows"]) <= 0).any():
        raise ValueError("its gaps are not among its rows")
    return Gaps(int(saved["rows"]), (numbers,) if len(numbers) else ())


def saved_fields(schema: Schema, state: AccumulatedState) -> State:
    return {
        "backend": state.origin.backend,
        "rows": state.origin.rows,
        "task": schema.task,
        "truth": _saved_schema(schema.truth),
        "by": [{"name": name, "seen": _saved_schema(column)} for name, column in schema.by.items()],
        "groups": list(state.groups.items()),
        "models": [_saved_model(name, schema.models[name], model) for name, model in state.models.items()],
    }


def restored(saved: State, options: EvaluationOptions) -> tuple[Schema, AccumulatedState]:
    model_schemas = {model["name"]: _restored_schema(model["seen"]) for model in saved["models"]}
    by_schemas = {column["name"]: _restored_schema(column["seen"]) for column in saved["by"]}
    groups = SegmentSizes.of({tuple(group): rows for group, rows in saved["groups"]})
    models = {
        model["name"]: _restored_model(
            model, list(by_schemas), len(saved["groups"]) + 1, saved["rows"], options
        )
        for model in saved["models"]
    }
    schema = Schema(saved["task"], _restored_schema(saved["truth"]), model_schemas, by_schemas)
    return schema, AccumulatedState(Origin(saved["backend"], saved["rows"]), groups, models)


def _saved_schema(schema: ColumnSchema) -> State:
    return schema._asdict() | {
        "labels": None if schema.labels is None else sorted_labels(schema.labels),
        "types": sorted(schema.types),
    }


def _restored_schema(saved: State) -> ColumnSchema:
    return ColumnSchema(**saved)._replace(
        labels=None if saved["labels"] is None else frozenset(saved["labels"]),
        types=frozenset(saved["types"]),
        headings=saved["headings"] and tuple(saved["headings"]),
    )


def _saved_model(name: str, schema: ColumnSchema, model: ModelState) -> State:
    rows = _saved_batch(Batch.joined(model.batches)) if model.batches else None
    return {"name": name, "seen": _saved_schema(schema), "sums": model.sums.state(), "rows": rows}


def _restored_model(
    saved: State, by_names: list[str], places: int, total_rows: int, options: EvaluationOptions
) -> ModelState:
    sums = Sums.of_state(saved["sums"])
    classes = len(options.labels) if options.labels else max(saved["seen"]["width"], 2)
    for name, total in sums.items():
        shape = (classes, places) if name in COUNTS or options.task == "multilabel" else (places,)
        Sums({name: total}).mapped(partial(_require_shape, shape))  # a total may hold several arrays
    if saved["rows"] is None:
        return ModelState(sums)
    batch = _restored_batch(saved["rows"], saved["name"], by_names)
    if batch.weights is None and not saved["sums"] and batch.rows != total_rows:
        raise ValueError("it has lost rows")
    return ModelState(sums, (batch,), batch.rows)


def _require_shape(shape: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    if values.shape != shape:
        raise ValueError("its sums do not match its segments")
    return values


def _saved_batch(batch: Batch) -> State:
    [prediction] = batch.models.values()
    return {
        "truth": _saved_column(batch.truth),
        "weights": None if batch.weights is None else _saved_column(batch.weights),
        "model": _saved_column(prediction),
        "by": [_saved_column(column) for column in batch.by.values()],
    }


def _restored_batch(saved: State, model_name: str, by_names: list[str]) -> Batch:
    rows = len(saved["truth"]["values"])
    by = {name: _restored_column(column, rows) for name, column in zip(by_names, saved["by"], strict=True)}
    return Batch(
        _restored_column(saved["truth"], rows),
        None if saved["weights"] is None else _restored_column(saved["weights"], rows),
        {model_name: _restored_column(saved["model"], rows)},
        by,
    )


def _saved_column(column: Column) -> State:
    return {"name": column.name, "type": column.type.name, "texts": column.texts, "values": column.values}


def _restored_column(saved: State, rows: int) -> Column:
    number_type, values, texts = BY_NAME[saved["type"]], saved["values"], saved["texts"]
    if len(values) != rows or (texts and (values >= len(texts)).any()):
        raise ValueError("its columns do not match")
    return Column(
        saved["name"], values.astype(number_type.storage, casting="equiv"), number_type, texts=texts
    )
