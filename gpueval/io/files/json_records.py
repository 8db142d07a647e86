"""The reader of JSON records, which are one to a line or in one array."""

import codecs
from dataclasses import replace
from pathlib import Path

from gpueval.exceptions import InputError
from gpueval.io.files.dialect import Dialect
from gpueval.io.files.text import TextFile

_RECORDS_WITH_ALL_KEYS = 20_000  # a key is a column only if it occurs within this many records


class JsonFile(TextFile):
    layout_hint = (
        'each row must be an object, on a line of its own or in one array (orient="records" in pandas)'
    )

    def __init__(self, path: Path, dialect: Dialect) -> None:
        # JSON always has decimal points, and NaN is how Python writes a missing label.
        super().__init__(path, replace(dialect, decimal=".", na=(*dialect.na, "NaN")))
        is_array = self._opening().removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        self.kind = "JSON" if is_array else "JSON Lines"
        layout = "array" if is_array else "newline_delimited"
        self._source = f"read_json_objects(getvariable('path'), format='{layout}', hive_partitioning=false)"
        keys = self._query(
            "select unnest(json_keys(json)), unnest(json_type(json, '$.*')), count(*) over () "
            f"from (from {self._source} limit {_RECORDS_WITH_ALL_KEYS})"
        )
        self.names = keys[0].drop_null().unique().to_pylist()
        if not self.names:
            raise InputError(f"{str(path)!r} has no JSON object; {self.layout_hint}")
        if keys[2][0].as_py() == 1 and set(keys[1].to_pylist()) <= {"ARRAY", "OBJECT"}:
            raise InputError(f"{str(path)!r} is one object that holds all the rows; {self.layout_hint}")
        self._variables["pointers"] = [
            "/" + name.replace("~", "~0").replace("/", "~1") for name in self.names
        ]

    def _body(self, names: list[str]) -> str:
        pointers = ", ".join(f"getvariable('pointers')[{self.names.index(name) + 1}]" for name in names)
        selected = ", ".join(f"cells[{index + 1}]" for index in range(len(names)))
        return (
            f"select {selected} from (select json_extract_string(json, [{pointers}]) as cells "
            f"from {self._source})"
        )
