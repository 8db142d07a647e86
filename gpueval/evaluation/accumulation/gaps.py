"""`Gaps`, which lets a bootstrap of kept rows draw what `evaluate` draws on all the rows."""

from typing import NamedTuple

import numpy as np


class Gaps(NamedTuple):
    """The numbers of the rows that were ignored or dropped, or that weigh nothing.

    A bootstrap draws each row by its number, so the kept rows must get their first numbers back.
    """

    rows: int = 0  # all the rows so far, whether kept or not
    numbers: tuple[np.ndarray, ...] = ()

    def after(self, rows: int, kept: np.ndarray | None) -> "Gaps":
        """Return the gaps with those of one more batch. `kept` is its mask, or None if it has no gap."""
        return self.joined(Gaps(rows, () if kept is None or kept.all() else (np.flatnonzero(~kept),)))

    def joined(self, later: "Gaps") -> "Gaps":
        numbers = self.numbers + tuple(part + self.rows for part in later.numbers)
        return Gaps(self.rows + later.rows, numbers)

    def as_array(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *self.numbers])
