"""Puts work off until it is needed: an attribute's value, or the import of an optional library."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


def if_imported(name: str) -> ModuleType | None:
    """Return a library if the program uses it. If another thread is still importing it, wait for that."""
    return import_module(name) if sys.modules.get(name) else None


class cached_property(Generic[Value]):
    """Like `functools.cached_property`, but without the lock that it has in Python 3.11.

    All instances share that lock, so a process that is forked while another thread holds it waits for ever.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
