"""Puts each model's predictions in the order of the truth's rows, by key.

DuckDB matches the keys. In memory it returns only row numbers, by which the columns are then gathered. Under
a memory limit the predictions travel through DuckDB too, and come back sorted, a window of rows at a time.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.columns.column import Column
from gpueval.columns.deferred import is_deferred
from gpueval.columns.stacking import nulls_of
from gpueval.disk import SpillFile
from gpueval.exceptions import InputError
from gpueval.io.files.stack import batch_rows
from gpueval.io.joins import mismatches
from gpueval.io.joins.key_database import KeyDatabase, key_database
from gpueval.io.joins.keys import KeyedFiles, KeyType, show_key
from gpueval.io.joins.records import Records
from gpueval.io.joins.windows import WindowedColumn, windows
from gpueval.settings import memory_limit
from gpueval.tallies.labels import show_labels

_NO_ROW = -1
# Each model takes a value for every key, so a column with a value per row would take the square of the rows.
_MOST_SPARSE_MODELS = 100


class Joined(NamedTuple):
    """Columns with a row for each row of the truth."""

    by_model: dict[
        str | None, list[Column]
    ]  # None stands for the files as a whole, if no column names models
    shared: list[Column]


class Join:
    def __init__(
        self, truth: KeyedFiles | None, predicted: KeyedFiles, model_column: str | None, missing: str
    ) -> None:
        """The files must have been read. Without files of its own, the truth has the predictions' keys."""
        self._truth, self._predicted = truth, predicted
        self._model_column, self._missing = model_column, missing
        sides = [predicted] if truth is None else [predicted, truth]
        self._key_types = [
            KeyType({kind for side in sides for kind in side.stack.types_of(side.keys[index])})
            for index in range(len(predicted.keys))
        ]
        self._models: list[str | None] = [] if model_column else [None]
        self._rows = 0  # of the truth
        self._rows_with_key: Column | None = None  # for each of those, a row of the predictions with its key
        self.notes: list[str] = []

    def run(self, own: list[Column], shared: list[Column]) -> Joined:
        """Join columns of the predictions' files.

        Each model has its `own`. The `shared`, such as weights, describe a key, so the models must agree.
        """
        limit, columns = memory_limit(), [*own, *shared]
        cells = len(self._key_types) + sum(column.width for column in columns)
        rows = batch_rows(limit, cells) if limit else None
        records = Records(columns) if limit else None
        with key_database(len(self._key_types), limit) as database:
            self._load(database, rows, records)
            if limit and records:
                made = self._in_windows(database, records, own, shared, limit)
            else:
                sources = self._sources_in_memory(database)
                made = self._gathered(columns, len(own), sources, sources)
        if self._truth is None:
            self._rows_with_key = made.pop()
        by_model = {
            model: [_of_model(column, model) for column in made[index * len(own) : (index + 1) * len(own)]]
            for index, model in enumerate(self._models)
        }
        return Joined(by_model, made[len(self._models) * len(own) :])

    def describe_row(self, row: int) -> str:
        """Return in words a row of the joined columns."""
        if self._truth is not None:
            return f"{self._key_at(self._truth, row)} ({self._truth.stack.describe_row(row)})"
        assert self._rows_with_key is not None
        return self._key_at(self._predicted, int(self._rows_with_key.values[row : row + 1][0]))

    def _key_at(self, files: KeyedFiles, row: int) -> str:
        return f"the key {show_key(list(files.stack.cells_at(files.keys, row).values()))}"

    def _load(self, database: KeyDatabase, rows: int | None, records: Records | None) -> None:
        predicted: Iterable[pa.Table] = self._prediction_tables(rows, records)
        if self._truth is None:
            database.load({"predictions": predicted})
            self._rows = database.take_truth_from_predictions()
        else:
            truth: Iterable[pa.Table] = (keys for keys, _ in self._truth.numbered_keys(self._key_types, rows))
            if rows is None:  # one thread reads a column, so the two sides are read at once
                with ThreadPoolExecutor(1) as pool:
                    reading = pool.submit(list, truth)
                    predicted, truth = list(predicted), reading.result()
            database.load({"predictions": predicted, "truth": truth})
            self._rows = self._truth.stack.rows
        models = len(self._models)
        if (
            models > _MOST_SPARSE_MODELS
            and models * self._rows > _MOST_SPARSE_MODELS * self._predicted.stack.rows
        ):
            raise InputError(
                f"--model-column {self._model_column!r} has {models:,} values that have few keys in "
                f"common, so it hardly names models: {show_labels(self._models)}",
                option="model_column",
            )

    def _prediction_tables(self, rows: int | None, records: Records | None) -> Iterator[pa.Table]:
        others = [] if self._model_column is None else [self._model_column]
        start = 0
        for table, names in self._predicted.numbered_keys(self._key_types, rows, others):
            models = self._numbered_models(names[0], start) if names else np.zeros(len(table), np.int8)
            table = table.append_column("model", pa.chunked_array([models]))
            if records:
                table = table.append_column("record", records.packed(start, start + len(table)))
            start += len(table)
            yield table

    def _numbered_models(self, names: pa.ChunkedArray, start: int) -> np.ndarray:
        """Return each row's model as a number. The models are numbered in the order in which they occur."""
        if names.null_count:
            row = self._predicted.stack.describe_row(start + pc.index(names.is_null(), True).as_py())
            raise InputError(
                f"--model-column {self._model_column!r} is empty in {row}", option="model_column"
            )
        self._models = list(dict.fromkeys([*self._models, *names.unique().to_pylist()]))
        return np.asarray(pc.index_in(names, pa.array(self._models, names.type)))

    def _sources_in_memory(self, database: KeyDatabase) -> np.ndarray:
        """Return each model's row in the files for each row of the truth."""
        rows = self._predicted.stack.rows
        pairs = database.pairs(most=rows + 1)
        sources = np.full((len(self._models), self._rows), _NO_ROW)
        is_used = np.zeros(rows, bool)
        for batch in pairs.to_batches():
            truth_rows, models, predicted_rows = map(np.asarray, batch.columns)
            sources.reshape(-1)[models.astype(np.int64) * self._rows + truth_rows] = predicted_rows
            is_used[predicted_rows] = True
        # If each row of either side is in exactly one pair, no key can be repeated or unmatched.
        if not len(pairs) == rows == sources.size or not is_used.all() or sources.min() == _NO_ROW:
            self._refuse_repeats(database)
            self._settle_unmatched(database, len(pairs))
        return sources

    def _in_windows(
        self, database: KeyDatabase, records: Records, own: list[Column], shared: list[Column], limit: int
    ) -> list[Column]:
        self._refuse_repeats(database)
        models, columns = len(self._models), [*own, *shared]
        size = batch_rows(limit, models * sum(column.width for column in columns))
        is_large = any(is_deferred(column.values) for column in columns)
        spill = SpillFile() if is_large or models * self._rows * records.dtype.itemsize > limit / 8 else None
        outputs: list[WindowedColumn] = []
        matches = 0
        for start, stop, pairs in windows(database.ordered_pairs(size), self._rows, size):
            truth_rows, numbers, predicted_rows = (pairs[index].to_numpy() for index in range(3))
            sources, rows = np.full((2, models, stop - start), _NO_ROW)
            sources[numbers, truth_rows - start] = np.arange(len(pairs))
            rows[numbers, truth_rows - start] = predicted_rows
            window = self._gathered(records.unpacked(pairs["record"]), len(own), sources, rows)
            outputs = outputs or [WindowedColumn(spill) for _ in window]
            for output, column in zip(outputs, window):
                output.add(column)
            matches += len(pairs)
        if not matches == self._predicted.stack.rows == models * self._rows:
            self._settle_unmatched(database, matches)
        return [output.column() for output in outputs]

    def _gathered(
        self, columns: list[Column], own: int, sources: np.ndarray, rows: np.ndarray
    ) -> list[Column]:
        """Return the first `own` columns for each model in turn, and then the other columns once.

        `sources` has each model's position in the columns for each row of the truth, and `rows` its row in
        the files. If the truth has no files, a last column has one of those rows for each key.
        """
        made = [_taken(column, positions) for positions in sources for column in columns[:own]]
        made += [self._agreed(column, sources, rows) for column in columns[own:]]
        return made if self._truth is not None else [*made, Column.of("rows", rows.max(axis=0))]

    def _agreed(self, column: Column, sources: np.ndarray, rows: np.ndarray) -> Column:
        """Return each key's value, from any model that has one. Raise if two models have different ones."""
        agreed, agreed_rows = _taken(column, sources[0]), rows[0]
        for positions, model_rows in zip(sources[1:], rows[1:]):
            other = _taken(column, positions)
            lacks, other_lacks = _lacks_value(agreed), _lacks_value(other)
            if (differs := (agreed.values != other.values) & ~lacks & ~other_lacks).any():
                pair = sorted(int(of_model[differs.argmax()]) for of_model in (agreed_rows, model_rows))
                first, second = map(self._predicted.stack.describe_row, pair)
                raise InputError(
                    f"{column.name} must be the same for every model, but for "
                    f"{self._key_at(self._predicted, pair[0])} it differs between {first} and {second}",
                    column=column.name,
                )
            if lacks.any():
                nulls = np.where(lacks, nulls_of(other), False)
                values = np.where(lacks, other.values, agreed.values)
                agreed = replace(agreed, values=values, nulls=nulls if nulls.any() else None)
                agreed_rows = np.where(lacks, model_rows, agreed_rows)
        return agreed

    def _refuse_repeats(self, database: KeyDatabase) -> None:
        truth, predicted = self._truth, self._predicted
        if truth and (repeats := database.repeats("truth")):
            advice = mismatches.advice_on_repeats(truth, repeats.rows, predicted, may_be_long=False)
            raise mismatches.repeated(truth, repeats, "", advice)
        if repeats := database.repeats("predictions"):
            is_long = self._model_column is not None
            advice = mismatches.advice_on_repeats(predicted, repeats.rows, truth, may_be_long=not is_long)
            raise mismatches.repeated(predicted, repeats, " for one model" if is_long else "", advice)

    def _settle_unmatched(self, database: KeyDatabase, matches: int) -> None:
        """Raise for the unmatched keys, or note them if `--missing` allows them."""
        lacking = {
            self._models[number]: keys
            for number, keys in database.without_prediction(len(self._models)).items()
        }
        strays = database.without_truth()
        clauses = mismatches.unmatched(self._truth, self._predicted, lacking, strays)
        if not matches:
            raise InputError(f"no key matches: {'; '.join(clauses)}", option="on")
        if self._missing == "raise":
            raise InputError(f"{'; '.join(clauses)}; --missing drop leaves such rows out", option="missing")
        self.notes = [f"{clause[0].upper()}{clause[1:]}." for clause in clauses]


def _taken(column: Column, positions: np.ndarray) -> Column:
    """Return the column's rows at these positions. `_NO_ROW` gives a null."""
    nulls = positions == _NO_ROW
    if not len(column):
        return replace(
            column, values=np.zeros((len(nulls), *column.values.shape[1:]), column.type.storage), nulls=nulls
        )
    if column.nulls is not None:
        nulls |= column.nulls[positions]
    return replace(column, values=column.values.take(positions, axis=0), nulls=nulls if nulls.any() else None)


def _lacks_value(column: Column) -> np.ndarray:
    return np.asarray(nulls_of(column) | (column.values != column.values))


def _of_model(column: Column, model: str | None) -> Column:
    return column if model is None else replace(column, name=f"{column.name} of model {model!r}")
