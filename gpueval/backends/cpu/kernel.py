"""`Kernel`: a loop over rows that is compiled when that pays, and that may be interpreted until then.

The size of a call alone decides its bits. A large call runs the fastest form. A small one adds in order,
whether it is interpreted or compiled, so its result does not depend on the cache or on earlier calls.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpueval.backends.cpu.forms import Callee, Form, bound, callees_of, machine_code
from gpueval.backends.cpu.patience import Cost, Patience, note_numba_is_loaded
from gpueval.lazy import cached_property


class Kernel(Callee):
    def __init__(
        self, function: Callable[..., Any], options: Mapping[str, object], cost: Cost | None = None
    ) -> None:
        self.function, self._options, self._cost = function, options, cost
        self._forms: dict[Form, Callable[..., Any]] = {}
        # What small and large calls run, once that is settled.
        self._if_small: Callable[..., Any] = self._run_small
        self._if_large: Callable[..., Any] = self._run_large

    def __call__(self, *arguments: Any) -> Any:
        if self._if_small is not self._if_large and self._cost and self._cost.is_small(arguments):
            return self._if_small(*arguments)
        return self._if_large(*arguments)

    @cached_property
    def regroups(self) -> bool:
        callees = callees_of(self.function).values()
        return "fastmath" in self._options or any(callee.regroups for callee in callees)

    def in_form(self, form: Form) -> Callable[..., Any]:
        if form is Form.IN_ORDER and not self.regroups:
            form = Form.FASTEST
        if form not in self._forms:
            self._forms.setdefault(form, self._made(form))  # of two threads, the first one's is kept
        return self._forms[form]

    def _made(self, form: Form) -> Callable[..., Any]:
        if form is Form.PYTHON:
            return bound(self.function, form)
        options = dict(self._options)
        if form is Form.IN_ORDER:
            options.pop("fastmath", None)
        note_numba_is_loaded()
        return machine_code().dispatcher_of(bound(self.function, form), options)

    def _with_callees(self) -> set["Kernel"]:
        callees = callees_of(self.function).values()
        return {self}.union(*(callee._with_callees() for callee in callees if isinstance(callee, Kernel)))

    @cached_property
    def _patience(self) -> Patience:
        return Patience(len(self._with_callees()))

    def _run_large(self, *arguments: Any) -> Any:
        self._if_large = self.in_form(Form.FASTEST)
        return self._if_large(*arguments)

    def _run_small(self, *arguments: Any) -> Any:
        assert self._cost is not None

        def is_compiled() -> bool:
            return machine_code().is_compiled_for(self.in_form(Form.IN_ORDER), arguments)

        if self._patience.allows(self._cost.seconds(arguments), is_compiled):
            return self.interpret(*arguments)
        self._if_small = self.in_form(Form.IN_ORDER)
        if not self.regroups:
            self._if_large = self._if_small
        return self._if_small(*arguments)

    def interpret(self, *arguments: Any) -> Any:
        """Run the kernel as plain Python. As in machine code, numbers overflow and divide by 0 in silence."""
        with np.errstate(all="ignore"):
            return _as_python(self.in_form(Form.PYTHON)(*map(_as_numpy, arguments)))


def _as_numpy(argument: Any) -> Any:
    """Give a number the type that numba gives it. Python's own would take the type of what it meets."""
    if type(argument) is tuple:
        return tuple(map(_as_numpy, argument))
    return np.array(argument)[()] if type(argument) in (bool, int, float) else argument


def _as_python(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_as_python, result))
    return result.item() if isinstance(result, np.generic) else result
