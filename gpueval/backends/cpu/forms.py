"""Makes the three forms of a kernel from its one source, by changing what the names in it stand for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import Enum
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from gpueval.lazy import cached_property


class Form(Enum):
    PYTHON = "run by the interpreter"
    IN_ORDER = "compiled, with the same bits as in the interpreter"
    FASTEST = "compiled, with sums regrouped and multiplications fused where the source allows that"


def machine_code() -> Any:
    """Return the module that uses numba. It is imported on first use, which takes a quarter of a second."""
    return import_module("gpueval.backends.cpu.machine_code")


class Callee(ABC):
    """Something that kernels call, and that has a version for each form."""

    # Whether its fastest form may round differently from the other two. If not, both compiled forms are one.
    regroups = False

    @abstractmethod
    def in_form(self, form: Form) -> Callable[..., Any]: ...


class Primitive(Callee):
    """A Python function whose compiled versions are in `machine_code`, by default under its own name."""

    def __init__(self, function: Callable[..., Any], fastest: str = "", in_order: str = "") -> None:
        self._function, self.regroups = function, bool(in_order)
        fastest = fastest or function.__name__
        self._names = {Form.FASTEST: fastest, Form.IN_ORDER: in_order or fastest}

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def in_form(self, form: Form) -> Callable[..., Any]:
        return self._function if form is Form.PYTHON else getattr(machine_code(), self._names[form])


class ByType(Callee):
    """A function of one number that has its own source for each type. The argument is named `stored`."""

    def __init__(self, functions: Mapping[type, Callable[[Any], Any]]) -> None:
        self._functions = functions

    def __call__(self, stored: Any) -> Any:
        return self._functions[type(stored)](stored)

    @cached_property
    def _compiled(self) -> Callable[[Any], Any]:
        return machine_code().chosen_by_type(self._functions)

    def in_form(self, form: Form) -> Callable[..., Any]:
        return self if form is Form.PYTHON else self._compiled


def callees_of(function: Callable[..., Any]) -> dict[str, Callee]:
    named = ((name, function.__globals__.get(name)) for name in function.__code__.co_names)
    return {name: value for name, value in named if isinstance(value, Callee)}


def bound(function: Callable[..., Any], form: Form) -> Callable[..., Any]:
    """Return a copy of the function that calls that form of each of its callees."""
    code = function.__code__
    names: dict[str, Any] = function.__globals__ | {
        name: callee.in_form(form) for name, callee in callees_of(function).items()
    }
    if form is Form.PYTHON:
        code = code.replace(co_consts=_with_numpy_floats(code.co_consts))
        names |= {name: np.float64(names[name]) for name in code.co_names if type(names.get(name)) is float}
    copy = FunctionType(code, names, function.__name__, function.__defaults__, function.__closure__)
    if form is Form.IN_ORDER:
        copy.__qualname__ += "_in_order"  # the cache on disk goes by this name
    return copy


def _with_numpy_floats(constant: Any) -> Any:
    """Python's floats differ from numba's: they do not widen a float32, and they raise on a division by 0."""
    if type(constant) is tuple:
        return tuple(map(_with_numpy_floats, constant))
    return np.float64(constant) if type(constant) is float else constant
