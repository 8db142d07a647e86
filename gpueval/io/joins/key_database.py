"""The keys of the truth and of the predictions as two tables in DuckDB, and the queries that match them.

Both tables have the keys `k0`, `k1` and so on, and number their rows in `at_row`. The predictions also have
the number of each row's `model`. No name or path from the user enters a query.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import duckdb
import pyarrow as pa

from gpueval.disk import spilling
from gpueval.exceptions import InputError
from gpueval.io.files.text import OFFLINE, passing_on_interrupts
from gpueval.io.joins.keys import spelt_integers
from gpueval.settings import thread_count
from gpueval.wording import Option

Side = Literal["truth", "predictions"]

_KEYS_SHOWN = 3
_BYTES_PER_THREAD = 128 << 20  # with much less, DuckDB cannot hold the partitions of a join that spills
_SCANNED_ROWS = 1 << 17  # DuckDB hands each batch of an Arrow table to one thread


class Keys(NamedTuple):
    """A number of keys, with the first few of them."""

    number: int
    first: list[list[Any]]


class Repeats(NamedTuple):
    keys: Keys
    rows: list[int]  # the first two rows that have the first of those keys


class KeyDatabase:
    def __init__(self, connection: duckdb.DuckDBPyConnection, key_count: int, may_spill: bool) -> None:
        self._connection, self._may_spill = connection, may_spill
        self._names = names = [f"k{index}" for index in range(key_count)]
        self._spelt: set[str] = set()  # the keys that are text in the files, and integers here
        self._keys = ", ".join(names)
        self._has_key = " and ".join(f"{name} is not null" for name in names)

    def load(self, sides: dict[Side, Iterable[pa.Table]]) -> None:
        """Take in the rows. DuckDB reads the tables in place, or copies them if it may have to spill."""
        if not self._may_spill:
            whole = self._with_integers([pa.concat_tables(tables) for tables in sides.values()])
            for side, table in zip(sides, whole):
                self._connection.register(side, pa.Table.from_batches(table.to_batches(_SCANNED_ROWS)))
            return
        for side, tables in sides.items():
            for index, table in enumerate(tables):
                rows = self._connection.from_arrow(table)
                (rows.insert_into if index else rows.create)(side)

    def _with_integers(self, sides: list[pa.Table]) -> list[pa.Table]:
        """Replace each key that only spells integers on every side, since integers join twice as fast."""
        for index, name in enumerate(self._names):
            integers = [spelt_integers(side[name]) for side in sides]
            if all(keys is not None for keys in integers):
                sides = [side.set_column(index, name, keys) for side, keys in zip(sides, integers)]
                self._spelt.add(name)
        return sides

    def take_truth_from_predictions(self) -> int:
        """Give the truth a row for each key of the predictions, in the order in which they first occur.

        Return the number of those keys.
        """
        return int(
            self._rows(
                f"create table truth as select {self._keys}, "
                "row_number() over (order by first_row) - 1 as at_row "
                f"from (select {self._keys}, min(at_row) as first_row from predictions where {self._has_key} "
                "group by all)"
            )[0][0]
        )

    def pairs(self, most: int) -> pa.Table:
        """Return the truth's row, the model and the prediction's row of each match, in any order.

        A key that is repeated on both sides makes pairs without end, so no more than `most` are made.
        """
        return self._connection.sql(f"{self._matches('')} limit {most}").to_arrow_table()

    def ordered_pairs(self, rows: int) -> pa.RecordBatchReader:
        """Return the same in batches, in the truth's order, and with each prediction's `record`."""
        # In one query, the join and the sort would both need the memory at once.
        self._connection.execute(f"create table pairs as {self._matches(', record')}")
        return self._connection.sql("from pairs order by truth_row").to_arrow_reader(rows)

    def repeats(self, side: Side) -> Repeats | None:
        """Return the keys that the truth, or any one model, has more than once."""
        within = ", model" if side == "predictions" else ""
        repeated = (
            f"select {self._keys}, min(at_row) as at_row from {side} where {self._has_key} "
            f"group by {self._keys}{within} having count(*) > 1"
        )
        [(number, first, row)] = self._rows(f"select {self._summary}, min(at_row) from ({repeated})")
        if not number:
            return None
        rows = self._rows(
            f"select at_row from {side} semi join (from {side} where at_row = {row}) "
            f"using ({self._keys}{within}) order by 1 limit 2"
        )
        return Repeats(_keys(number, first), [row for (row,) in rows])

    def without_truth(self) -> Keys:
        """Return the keys of the predictions that match no row of the truth."""
        query = f"select {self._summary} from predictions anti join truth using ({self._keys})"
        return _keys(*self._rows(query)[0])

    def without_prediction(self, models: int) -> dict[int, Keys]:
        """Return the keys of the truth that each model lacks. A model that lacks none is left out."""
        lacking = self._rows(
            f"select model, {self._summary} from (from truth, range({models}) as models(model)) "
            f"anti join predictions using ({self._keys}, model) group by model order by model"
        )
        return {model: _keys(number, first) for model, number, first in lacking}

    @property
    def _summary(self) -> str:
        keys = (f"{name} := {name}::varchar" if name in self._spelt else name for name in self._names)
        return f"count(*), min_by(struct_pack({', '.join(keys)}), at_row, {_KEYS_SHOWN})"

    def _matches(self, more: str) -> str:
        return (
            f"select truth.at_row as truth_row, model, predictions.at_row{more} "
            f"from predictions join truth using ({self._keys})"
        )

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(query).fetchall()


def _keys(number: int, first: list[dict[str, Any]] | None) -> Keys:
    return Keys(number, [list(key.values()) for key in first or []])


@contextmanager
def key_database(key_count: int, limit: int | None) -> Iterator[KeyDatabase]:
    """Open an empty database, which keeps to a third of the memory limit by spilling to disk."""
    config = OFFLINE | {"preserve_insertion_order": False, "threads": thread_count()}
    if limit:
        room = max(limit // 3, _BYTES_PER_THREAD)
        config |= {"memory_limit": f"{room}B", "threads": min(thread_count(), room // _BYTES_PER_THREAD)}
    with spilling():
        folder = tempfile.TemporaryDirectory(prefix="gpueval-")
    with folder, passing_on_interrupts():
        try:
            with duckdb.connect(config=config | {"temp_directory": folder.name}) as connection:
                connection.execute("set enable_progress_bar = false")
                # Nearly every key has a match, so a filter ahead of the join would only cost time.
                connection.execute("set disabled_optimizers = 'join_filter_pushdown'")
                yield KeyDatabase(connection, key_count, may_spill=bool(limit))
        except (duckdb.OutOfMemoryException, duckdb.IOException, OSError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"the join ran out of room ({str(error).splitlines()[0]}); free some space in "
                f"{tempfile.gettempdir()!r}, name another folder in TMPDIR, or raise ",
                Option("memory_limit"),
            ) from None
