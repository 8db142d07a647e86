"""One column from batches of it, which may differ in their types and in the text that they hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE, NumberType
from gpueval.exceptions import InputError


class Layout(NamedTuple):
    """What a column holds, without its values."""

    name: str
    shape: tuple[int, ...]
    type: NumberType
    texts: list[Any] | None
    has_nulls: bool
    has_values: bool
    headings: list[str] | None
    is_whole: bool  # whether integers could hold its numbers
    is_huge: bool  # whether floats could not

    @classmethod
    def of(cls, column: Column) -> "Layout":
        described = column.type, column.texts, column.nulls is not None, _has_values(column), column.headings
        return cls(column.name, tuple(column.values.shape), *described, _is_whole(column), _is_huge(column))

    @classmethod
    def united(cls, layouts: Sequence["Layout"]) -> "Layout":
        telling = [one for one in layouts if one.has_values] or [layouts[0]]
        first, types, texts = telling[0], {one.type for one in telling}, None
        if len({type(one.texts[0]) if one.texts else None for one in telling}) > 1:
            raise InputError(f"{first.name} cannot be stacked: its files or parts differ in holding text")
        if len({one.shape[1:] for one in telling}) > 1:
            raise InputError(f"{first.name} has more columns in some parts than in others")
        if first.texts is not None:
            texts = list(dict.fromkeys(text for one in telling for text in one.texts or []))
            types = {BY_DTYPE[np.dtype(np.int32)]}
        common = (
            types.pop() if len(types) == 1 else BY_DTYPE[np.result_type(*(one.readable for one in types))]
        )
        needs_integers = any(one.is_huge for one in telling) or all(one.type.kind != "f" for one in telling)
        if common.kind == "f" and needs_integers and all(one.is_whole for one in telling):
            common = BY_DTYPE[np.dtype(np.int64)]
        shape = sum(one.shape[0] for one in layouts), *first.shape[1:]
        return first._replace(
            shape=shape, type=common, texts=texts, has_nulls=any(one.has_nulls for one in layouts)
        )

    def column(self, values: Any, nulls: Any) -> Column:
        return Column(self.name, values, self.type, None, self.texts, nulls, self.headings)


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
    # Most floats are ruled out by the first few.
    return all(
        ((own == own.round()) & (abs(own) <= np.float64(2**53))).all() for own in (values[:100], values)
    )


def _is_huge(column: Column) -> bool:
    if column.texts is not None or column.device is not None or column.type.name not in ("int64", "uint64"):
        return False
    values = _present(column)
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**53


class Converter:
    """Gives a batch's values as the whole column holds them."""

    def __init__(self, whole: Layout) -> None:
        self._whole, self._code_of = whole, {text: code for code, text in enumerate(whole.texts or [])}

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
            if max(int(present.max()), -int(present.min())) > (
                2**53 if whole.type.kind == "f" else 2**63 - 1
            ):
                raise InputError(
                    f"{whole.name} cannot be stacked: {whole.type.name} cannot hold all its integers"
                )
        with np.errstate(invalid="ignore"):  # a null row holds anything
            return values.astype(whole.type.storage)


def nulls_of(batch: Column) -> np.ndarray:
    return np.zeros(len(batch), bool) if batch.nulls is None else batch.nulls


def stacked(batches: Sequence[Column]) -> Column:
    if len(batches) == 1:
        return batches[0]
    first = batches[0]
    if all(one.type is first.type and one.texts is None and one.nulls is None for one in batches):
        return first.with_values(np.concatenate([one.values for one in batches]), None)
    whole = Layout.united(list(map(Layout.of, batches)))
    nulls = np.concatenate(list(map(nulls_of, batches))) if whole.has_nulls else None
    return whole.column(np.concatenate(list(map(Converter(whole), batches))), nulls)
