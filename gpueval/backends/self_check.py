"""Checks each CUDA kernel against the CPU before its first real use with given input types."""

from collections.abc import Callable
from typing import Any

from gpueval.backends.probes import PROBES
from gpueval.backends.protocol import Backend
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

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        probe, method = PROBES[operation], getattr(self._cuda, operation)

        def checked(*arguments: Any) -> Any:
            like = arguments[0] if type(arguments[0]) is Rows else Rows(arguments[0], arguments[0])
            use = operation, like.truth.type.name, like.prediction.type.name, like.weights is None
            if use not in self._passed or self.failure:
                self._check(probe, like)
                self._passed.add(use)
            return method(*arguments)

        setattr(self, operation, checked)
        return checked

    def _check(self, probe: Callable[[Backend, Rows], object], like: Rows) -> None:
        if self.failure is None:
            try:
                probe(self._make_both(), like)
            except BackendMismatch as mismatch:
                self.failure = f"the GPU failed its first-use check: {mismatch}"
        if self.failure is not None:
            raise BackendMismatch(self.failure)
