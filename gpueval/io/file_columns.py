"""Finds the columns that a request names in its files, reads them, and joins them by key if it says so."""

import glob
import re
import shlex
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gpueval.columns.column import Column
from gpueval.columns.segment_columns import GroupColumn
from gpueval.exceptions import InputError
from gpueval.io.files.lists import ANY_NUMBERS, IN_BRACKETS, SEVERAL_NUMBERS
from gpueval.io.files.source import folded
from gpueval.io.files.stack import ROW_NAMES, FileStack, read_ahead
from gpueval.io.request import Request
from gpueval.tallies.labels import show_labels

if TYPE_CHECKING:
    from distributed import Client

_ROW_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # the names that pandas and R give it
_CODE = re.compile(r"[+-]?\d+|0[xX][\da-fA-F]+")
_TRUTH_ELSEWHERE = "if it is in another file, give --truth-file FILE --on COL"
_OTHER_NAME = "for a key with two names, give --on TRUTH_COL=COL"
_NAME_OF_KEYS = re.compile(r"(?i)(id|key|index|idx|name|date|time)$")


class FileColumns:
    """The columns of a request, with a row for each row of the truth.

    Attributes:
        plain: The truth, the weights and the costs, by their names.
        segments: The columns of `--by` and `--cluster-by`.
        predicted: The columns of each value of `--model-column`, or of None if there is no such column.
        models: The names of the columns that are each a model.
        by_prefix: For each `--proba` that is a prefix, the names of its columns.
        names: All the columns of the first file of predictions.
    """

    plain: dict[str, Column]
    segments: dict[str, GroupColumn]
    predicted: dict[str | None, dict[str, Column]]

    def __init__(self, request: Request, client: "Client | None", other_columns: list[str]) -> None:
        self._request, self._client = request, client
        self._open()
        self.names = self._stack.names
        self.kinds = self._stack.kinds | self._truth_stack.kinds
        self.notes = list(dict.fromkeys([*self._truth_stack.notes(), *self._stack.notes()]))
        self.describe_row = self._stack.describe_row
        self._choose_columns(other_columns)
        if request.on:
            self._read_ahead()
        self._read()
        if self.kinds:
            self._read_again_beside_codes()
        if "" in self.by_prefix:  # it matches every column, but one of text is no class's probability
            numbers = [name for name in self.by_prefix[""] if self.predicted[None][name].texts is None]
            self.by_prefix[""] = numbers or self.by_prefix[""]
        if request.on:
            self._join()

    def _open(self) -> None:
        request = self._request
        if request.truth_file:
            self._truth_stack = FileStack(request.truth_file, request.dialect, request.truth)
            named = [name for name in request.pred or [] if not glob.has_magic(name)]
            keys = [key.rpartition("=")[2] for key in request.on or [] if key != ROW_NAMES]
            self._stack = FileStack(request.files, request.dialect, [*keys, *named, request.truth][0])
        else:
            self._stack = self._truth_stack = FileStack(request.files, request.dialect, request.truth)
        self._truth_stack.require(request.truth, "" if request.truth_file else _TRUTH_ELSEWHERE)
        pairs = list(dict.fromkeys(map(self._key_names, request.on or [])))
        self._truth_keys, self._keys = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        for truth_key, key in pairs:
            self._truth_stack.require(truth_key, _OTHER_NAME if request.truth_file else "")
            self._stack.require(key, _OTHER_NAME if request.truth_file else "")
        if request.model_column is not None:
            self._stack.require(request.model_column)

    def _key_names(self, key: str) -> tuple[str, str]:
        """Return the names that an --on has in the truth's files and in the predictions'."""
        if "=" in key and self._request.truth_file and not self._stack.has(key):
            in_truth, _, in_predictions = key.partition("=")
            return in_truth, in_predictions
        return key, key

    def _choose_columns(self, other_columns: list[str]) -> None:
        request, stack = self._request, self._stack
        costs = [cost for cost in request.costs.values() if isinstance(cost, str)]
        self._plain = _given(request.truth, *other_columns, *costs, request.weight)
        self._by = _given(*(request.by or []), request.cluster_by)
        roles = _given(*self._plain, *self._by, *self._keys, request.model_column)
        if not request.on and (request.truth_file or request.model_column is not None):
            raise self._needing_key()
        if not request.pred and not request.proba:
            free = _free(stack.names, roles)
            example = f", as in --pred {shlex.quote(free[-1])}; the columns left are {show_labels(free)}"
            raise InputError(
                f"name at least one model, with --pred or --proba{example if free else ''}", option="pred"
            )

        lists = stack.lists_among([name for name in request.proba or [] if stack.has(name)], IN_BRACKETS)
        prefixes = [prefix for prefix in request.proba or [] if prefix not in lists]
        starts = tuple(prefix.casefold() for prefix in prefixes)
        spoken_for = [*roles, *lists, *(name for name in stack.names if name.casefold().startswith(starts))]
        models = [
            name for pattern in request.pred or [] for name in _matching(pattern, stack.names, spoken_for)
        ]
        # Beside a truth of lists, such as "[1, 4]" for two right answers, a model's lists are labels too.
        if (found := stack.lists_among(models, SEVERAL_NUMBERS)) and not self._truth_stack.lists_among(
            [request.truth], ANY_NUMBERS
        ):
            lists |= found
        for name in lists:
            stack.fix_as_lists(name)
        self.models = _given(*models, *(name for name in request.proba or [] if name in lists))
        self.by_prefix = {
            prefix: _columns_of(prefix, stack.names, [*roles, *self.models]) for prefix in prefixes
        }
        self._scored = _given(*self.models, *(name for names in self.by_prefix.values() for name in names))

    def _needing_key(self) -> InputError:
        request = self._request
        names = _free(self._stack.names, _given(request.truth, request.model_column, *(request.pred or [])))
        names = [
            name for name in [*names, ROW_NAMES] if self._stack.has(name) and self._truth_stack.has(name)
        ]
        names.sort(key=lambda name: not _NAME_OF_KEYS.search(name))
        if names:
            advice = f"the columns suggest --on {shlex.quote(names[0])}"
        elif request.truth_file:
            advice = f"the files have no column in common; {_OTHER_NAME}"
        else:
            advice = "the file has no column left for it"
        flag = "--truth-file" if request.truth_file else "--model-column"
        return InputError(f"{flag} needs --on, the column by which rows are matched; {advice}", option="on")

    def _describing(self, is_with_truth: bool) -> tuple[list[str], list[str]]:
        """Return the plain columns and the segments that are read from `--truth-file`, or those that are not.

        A column comes from the files of predictions only if they alone have it.
        """

        def is_there(name: str) -> bool:
            is_apart = self._truth_stack is not self._stack
            return is_with_truth == (is_apart and (self._truth_stack.has(name) or not self._stack.has(name)))

        return list(filter(is_there, self._plain)), list(filter(is_there, self._by))

    def _read_ahead(self) -> None:
        plain, by = self._describing(is_with_truth=True)
        wanted = {self._truth_stack: [*plain, *by, *self._truth_keys]}
        plain, by = self._describing(is_with_truth=False)
        wanted[self._stack] = _given(*plain, *self._scored, *by, *self._keys, self._request.model_column)
        read_ahead(wanted)

    def _read(self) -> None:
        plain, by = self._describing(is_with_truth=True)
        self.plain, self.segments = self._truth_stack.read(plain, by) if plain else ({}, {})
        plain, by = self._describing(is_with_truth=False)
        columns, segments = self._stack.read([*plain, *self._scored], by, self._client)
        self.plain |= {name: columns[name] for name in plain}
        self.segments |= segments
        self.predicted = {None: {name: columns[name] for name in self._scored}}

    def _read_again_beside_codes(self) -> None:
        """Read labels as text that were read as integers, if another column holds codes such as 01.

        Otherwise they could not match those codes.
        """
        request = self._request
        truth = self.plain[request.truth]
        columns = [(self._truth_stack, request.truth, truth)]
        columns += [(self._stack, name, self.predicted[None][name]) for name in self.models]
        has_codes = any(
            column.texts and all(isinstance(text, str) and _CODE.fullmatch(text) for text in column.texts)
            for *_, column in columns
        )
        may_be_scores = truth.texts is not None and len(truth.texts) <= 2 and request.task != "multiclass"
        if not has_codes or may_be_scores or request.task == "regression":
            return
        numbered = [
            (stack, name)
            for stack, name, column in columns
            if column.texts is None and column.type.kind in "iu" and not column.is_matrix
        ]
        for stack, name in numbered:
            stack.fix_as_text(name)
        if numbered:
            self._read()

    def _join(self) -> None:
        from gpueval.io.joins.join import Join  # only a join needs DuckDB for every kind of file
        from gpueval.io.joins.keys import KeyedFiles

        request, truth = self._request, None
        if request.truth_file:
            free = _free(self._truth_stack.names, [request.truth, *self._truth_keys])
            truth = KeyedFiles(self._truth_stack, self._truth_keys, free)
            if request.truth in self._scored:  # messages must tell the two columns apart
                column = self.plain[request.truth]
                self.plain[request.truth] = replace(column, name=f"{column.name} of --truth-file")
        free = _free(self.names, _given(request.truth, request.model_column, *self._keys, *self._scored))
        join = Join(truth, KeyedFiles(self._stack, self._keys, free), request.model_column, request.missing)
        plain, by = self._describing(is_with_truth=False)
        by_model, shared = join.run(
            list(self.predicted[None].values()),
            [*(self.plain[name] for name in plain), *(self.segments[name].column for name in by)],
        )
        self.predicted = {model: dict(zip(self._scored, columns)) for model, columns in by_model.items()}
        self.plain |= zip(plain, shared)
        self.segments |= zip(by, map(GroupColumn, shared[len(plain) :]))
        self.notes += join.notes
        self.describe_row = join.describe_row


def _given(*names: str | None) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def _free(names: list[str], taken: list[str]) -> list[str]:
    """Return the columns that are neither taken nor row indices."""
    spoken_for = set(map(folded, taken))
    return [name for name in names if folded(name) not in spoken_for and not _ROW_INDEX.fullmatch(name)]


def _matching(pattern: str, names: list[str], taken: list[str]) -> list[str]:
    """Return the columns that a --pred names. A pattern skips row indices and the columns that are taken."""
    if not glob.has_magic(pattern) or folded(pattern) in map(folded, names):
        return [pattern]
    found = [name for name in _free(names, taken) if fnmatchcase(name.casefold(), pattern.casefold())]
    if not found:
        raise InputError(
            f"--pred {pattern!r} matches no column that is free; the columns are {show_labels(names)}",
            option="pred",
        )
    return found


def _columns_of(prefix: str, names: list[str], taken: list[str]) -> list[str]:
    """Return the columns that a --proba names. Case is ignored only if no column matches with it."""
    if prefix in taken:
        raise InputError(
            f"--proba {prefix!r} is a column's name; it should be what comes before each label",
            option="proba",
        )
    found = [name for name in names if name.startswith(prefix) and name not in (prefix, *taken)]
    found = found or [name for name in names if name.lower().startswith(prefix.lower()) and name not in taken]
    if len(found) < 2:
        raise InputError(
            f"--proba {prefix!r} needs a column per class, but the columns are {show_labels(names)}",
            option="proba",
        )
    return found
