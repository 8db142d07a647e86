"""An accumulator's rows as plain values and arrays, which docs/saved-format.md describes."""

from functools import partial
from typing import Any

from gpueval.archive import State
from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_NAME
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.column_schema import ColumnSchema
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.segment_sums import COUNTS
from gpueval.evaluation.accumulation.state import AccumulatedState, ModelState
from gpueval.formulas.sums import Sums
from gpueval.tallies.labels import sorted_labels
from gpueval.tallies.tally import Origin


def state_of(schema: Schema, holdings: AccumulatedState) -> State:
    def seen(one: ColumnSchema) -> State:
        return one._asdict() | {
            "labels": None if one.labels is None else sorted_labels(one.labels),
            "types": sorted(one.types),
        }

    def model(name: str, held: ModelState) -> State:
        rows = _state_of_rows(Batch.joined(held.batches)) if held.batches else None
        return {"name": name, "seen": seen(schema.models[name]), "sums": held.sums.state(), "rows": rows}

    return {
        "backend": holdings.origin.backend,
        "rows": holdings.origin.rows,
        "task": schema.task,
        "truth": seen(schema.truth),
        "by": [{"name": name, "seen": seen(one)} for name, one in schema.by.items()],
        "groups": list(holdings.groups.items()),
        "models": [model(*one) for one in holdings.models.items()],
    }


def restored(state: State) -> tuple[Schema, AccumulatedState]:
    def seen(own: State) -> ColumnSchema:
        return ColumnSchema(**own)._replace(
            labels=None if own["labels"] is None else frozenset(own["labels"]),
            types=frozenset(own["types"]),
            headings=own["headings"] and tuple(own["headings"]),
        )

    def held(own: State) -> ModelState:
        sums, places = Sums.of_state(own["sums"]), len(state["groups"]) + 1
        for name, total in sums.items():
            shape = (max(own["seen"]["width"], 2), places) if name in COUNTS else (places,)
            Sums({name: total}).mapped(partial(_require_shape, shape))
        if own["rows"] is None:
            return ModelState(sums)
        batch = _rows_of(own["rows"], own["name"], list(by))
        if batch.weights is None and not own["sums"] and batch.rows != state["rows"]:
            raise ValueError("it has lost rows")
        return ModelState(sums, (batch,), batch.rows)

    models, by = ({one["name"]: seen(one["seen"]) for one in state[key]} for key in ("models", "by"))
    groups, origin = (
        {tuple(group): rows for group, rows in state["groups"]},
        Origin(state["backend"], state["rows"]),
    )
    holdings = AccumulatedState(origin, groups, {one["name"]: held(one) for one in state["models"]})
    return Schema(state["task"], seen(state["truth"]), models, by), holdings


def _require_shape(shape: tuple[int, ...], values: Any) -> None:
    if values.shape != shape:
        raise ValueError("its sums do not match its segments")


def _state_of_rows(batch: Batch) -> State:
    def of(column: Column | None) -> State | None:
        if column is None:
            return None
        described = {"name": column.name, "type": column.type.name, "texts": column.texts}
        return described | {"values": column.values}

    [model] = batch.models.values()
    return {
        "truth": of(batch.truth),
        "weights": of(batch.weights),
        "model": of(model),
        "by": list(map(of, batch.by.values())),
    }


def _rows_of(state: State, model: str, by: list[str]) -> Batch:
    def column(own: Any) -> Any:
        if own is None:
            return None
        kind, values, texts = BY_NAME[own["type"]], own["values"], own["texts"]
        if len(values) != len(state["truth"]["values"]) or (texts and (values >= len(texts)).any()):
            raise ValueError("its columns do not match")
        return Column(own["name"], values.astype(kind.storage, casting="equiv"), kind, None, texts)

    segments = dict(zip(by, map(column, state["by"]), strict=True))
    return Batch(column(state["truth"]), column(state["weights"]), {model: column(state["model"])}, segments)
