"""Checks each CUDA pass against the CPU before its first real use on a given kind of input."""

from collections.abc import Callable
from typing import Any

from gpueval.backends.probes import PROBES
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
        self._passed: set[tuple[str, Sample]] = set()
        self.failure: str | None = None

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        probe, method = PROBES[operation], getattr(self._cuda, operation)

        def checked(*arguments: Any) -> Any:
            first = arguments[0]  # a pass takes either rows, or one column and then its mask
            sample = Sample.like(first if type(first) is Rows else Rows(first, first, None, arguments[1]))
            if (operation, sample) not in self._passed or self.failure:
                self._check(probe, sample)
                self._passed.add((operation, sample))
            return method(*arguments)

        setattr(self, operation, checked)
        return checked

    def _check(self, probe: Callable[[Backend, Sample], object], sample: Sample) -> None:
        if self.failure is None:
            try:
                probe(self._make_both(), sample)
            except BackendMismatch as mismatch:
                self.failure = f"the GPU failed its first-use check: {mismatch}"
        if self.failure is not None:
            raise BackendMismatch(self.failure)
