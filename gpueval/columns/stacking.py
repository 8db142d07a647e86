"""Joins batches into one column. The batches may differ in their types and in the text that they hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE, BY_NAME, NumberType
from gpueval.exceptions import InputError
from gpueval.type_names import Label


class Layout(NamedTuple):
    """A description of a column without its values, which is enough to choose a type for all its batches."""

    name: str
    shape: tuple[int, ...]
    type: NumberType
    texts: list[Label] | None
    has_nulls: bool
    has_values: bool  # whether any row is not null
    headings: list[str] | None
    is_whole: bool  # whether all its numbers could be stored as integers
    is_huge: bool  # whether it has an integer past 2**53, which a float would round

    @classmethod
    def of(cls, column: Column) -> "Layout":
        return cls(
            name=column.name,
            shape=tuple(column.values.shape),
            type=column.type,
            texts=column.texts,
            has_nulls=column.nulls is not None,
            has_values=_has_values(column),
            headings=column.headings,
            is_whole=_is_whole(column),
            is_huge=_is_huge(column),
        )

    @classmethod
    def united(cls, layouts: Sequence["Layout"]) -> "Layout":
        """Return the layout of the batches end to end. An empty or all-null batch has no say in the type."""
        filled = [layout for layout in layouts if layout.has_values] or [layouts[0]]
        first, name = filled[0], filled[0].name
        if len({type(layout.texts[0]) if layout.texts else None for layout in filled}) > 1:
            raise InputError(
                f"{name} cannot be stacked: its files or parts differ in holding text", column=name
            )
        if len({layout.shape[1:] for layout in filled}) > 1:
            raise InputError(f"{name} has more columns in some parts than in others", column=name)
        if first.texts is None:
            texts, common = None, _common_type(filled)
        else:
            texts = list(dict.fromkeys(text for layout in filled for text in layout.texts or []))
            common = BY_NAME["int32"]
        shape = sum(layout.shape[0] for layout in layouts), *first.shape[1:]
        has_nulls = any(layout.has_nulls for layout in layouts)
        return first._replace(shape=shape, type=common, texts=texts, has_nulls=has_nulls)

    def column(self, values: Any, nulls: Any) -> Column:
        """Return a column with this layout and these arrays, which may be deferred."""
        return Column(self.name, values, self.type, None, self.texts, nulls, self.headings)


def _common_type(layouts: Sequence[Layout]) -> NumberType:
    """Return numpy's common type, or int64 where numpy would needlessly turn integers into floats."""
    types = {layout.type for layout in layouts}
    common = types.pop() if len(types) == 1 else BY_DTYPE[np.result_type(*(kind.readable for kind in types))]
    has_floats = any(layout.type.kind == "f" for layout in layouts)
    needs_integers = not has_floats or any(layout.is_huge for layout in layouts)
    if common.kind == "f" and needs_integers and all(layout.is_whole for layout in layouts):
        return BY_NAME["int64"]
    return common


def _has_values(column: Column) -> bool:
    return bool(len(column)) and (column.nulls is None or not column.nulls.all())


def _present(column: Column) -> np.ndarray:
    values = column.host_numbers()
    return values if column.nulls is None else values[~column.nulls]


def _is_whole(column: Column) -> bool:
    if column.type.kind != "f":
        return True
    if column.device is not None:
        return False
    values = _present(column)
    # The first few values are tried alone, since they rule out most columns of floats.
    return all(
        ((tried == tried.round()) & (abs(tried) <= np.float64(2**53))).all()
        for tried in (values[:100], values)
    )


def _is_huge(column: Column) -> bool:
    if column.texts is not None or column.device is not None or column.type.name not in ("int64", "uint64"):
        return False
    values = _present(column)
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**53


class Converter:
    """Converts a batch's values to the type, and to the codes for text, of the whole column."""

    def __init__(self, whole: Layout) -> None:
        self._whole = whole
        self._code_of = {text: code for code, text in enumerate(whole.texts or [])}

    def __call__(self, batch: Column) -> np.ndarray:
        whole, batch = self._whole, batch.on_host()
        if not _has_values(batch):
            return np.zeros((len(batch), *whole.shape[1:]), whole.type.storage)
        if batch.texts is not None:
            return np.array([self._code_of[text] for text in batch.texts], np.int32).take(
                batch.values, mode="clip"
            )
        if batch.type is whole.type:
            return np.asarray(batch.values, whole.type.storage)
        values = batch.host_numbers()
        if values.dtype.kind in "iu" and (whole.type.kind == "f" or values.dtype == np.uint64):
            present = values if batch.nulls is None else values[~batch.nulls]
            largest_exact = 2**53 if whole.type.kind == "f" else 2**63 - 1
            if max(int(present.max()), -int(present.min())) > largest_exact:
                raise InputError(
                    f"{whole.name} cannot be stacked: {whole.type.name} cannot hold all its integers",
                    column=whole.name,
                )
        with np.errstate(invalid="ignore"):  # a null row may hold any value
            return values.astype(whole.type.storage)


def nulls_of(batch: Column) -> np.ndarray:
    return np.zeros(len(batch), bool) if batch.nulls is None else batch.nulls


def stacked(batches: Sequence[Column]) -> Column:
    """Return the batches end to end, as one column."""
    if len(batches) == 1:
        return batches[0]
    first = batches[0]
    if all(batch.type is first.type and batch.texts is None and batch.nulls is None for batch in batches):
        return first.with_values(np.concatenate([batch.values for batch in batches]), None)
    whole = Layout.united(list(map(Layout.of, batches)))
    nulls = np.concatenate(list(map(nulls_of, batches))) if whole.has_nulls else None
    return whole.column(np.concatenate(list(map(Converter(whole), batches))), nulls)
