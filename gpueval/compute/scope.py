"""`Scope`: the back end of one call, and the columns that all its passes share."""

from dataclasses import dataclass

from gpueval.backends.protocol import Backend
from gpueval.columns.column import Column, Rows
from gpueval.tallies.tally import Origin


@dataclass(slots=True)
class Scope:
    """The back end of one call, with the truth and the weights where that back end reads them."""

    backend: Backend
    truth: Column
    weights: Column | None
    keep: Column | None = None  # a flag for each row that counts; None if all do
    dropped: int = 0  # how many rows were left out for a missing value
    present: Column | None = None  # like `keep`, but true for the rows of weight zero too
    weightless: bool = False  # every row that is not dropped weighs nothing
    ignored: int = 0  # how many rows were left out for their label

    def rows(self, prediction: Column, truth: Column | None = None) -> Rows:
        """Return what a pass reads. A `truth` that is given, such as class numbers, replaces the scope's."""
        return Rows(
            self.truth if truth is None else truth,
            self.backend.to_device(prediction),
            self.weights,
            self.keep,
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.backend.name, len(self.truth) - self.dropped - self.ignored, self.dropped)
