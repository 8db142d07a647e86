"""Checks each CUDA pass against the CPU before its first real use on a given kind of input."""

from collections.abc import Callable
from typing import Any

from gpueval.backends.protocol import Backend
from gpueval.backends.samples import Sample
from gpueval.exceptions import BackendMismatch
from gpueval.inputs.column import Rows


class SelfChecked:
    """The CUDA `Backend`. After one failed check it raises on every call."""

    name = "cuda"

    def __init__(self, cuda: Backend, make_both: Callable[[], Backend]) -> None:
        self._cuda, self._make_both, self.adopt = cuda, make_both, cuda.adopt
        self.adopt_into = cuda.adopt_into
        self._passed: set[tuple[Any, ...]] = set()
        self.failure: str | None = None

    def run(self, step: Any, arguments: tuple[Any, ...]) -> Any:
        first = arguments[0]
        sample = Sample.like(first if type(first) is Rows else Rows(first, first, None, arguments[1]))
        variant = step.variant(*arguments)
        if self.failure is None and (step, sample, variant) not in self._passed:
            try:
                step.probe(self._make_both(), sample, *variant)
            except BackendMismatch as mismatch:
                self.failure = f"the GPU failed its first-use check: {mismatch}"
            self._passed.add((step, sample, variant))
        if self.failure is not None:
            raise BackendMismatch(self.failure)
        return self._cuda.run(step, arguments)
