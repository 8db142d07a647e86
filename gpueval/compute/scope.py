"""`Scope`: the back end of one call, and the columns that all its passes share."""

from dataclasses import dataclass

from gpueval.backends.protocol import Backend
from gpueval.columns.column import Column, Rows
from gpueval.tallies.tally import Origin


@dataclass(slots=True)
class Scope:
    """The back end of one call, and what all its passes share."""

    backend: Backend
    truth: Column
    weights: Column | None
    keep: Column | None = None
    dropped: int = 0
    present: Column | None = None  # `keep`, but with the rows of weight zero
    weightless: bool = False  # every row that is not dropped weighs nothing

    def rows(self, prediction: Column, truth: Column | None = None) -> Rows:
        return Rows(
            self.truth if truth is None else truth,
            self.backend.to_device(prediction),
            self.weights,
            self.keep,
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.backend.name, len(self.truth) - self.dropped, self.dropped)
