"""Warns of labels in a file that are probably not what its writer meant."""

import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from gpueval.columns.column import Column
from gpueval.tallies.labels import show_labels

_LIKE_MISSING = ("na", "n/a", "nan", "null", "none", "<na>")


def warnings_on(columns: list[Column]) -> Iterator[str]:
    """Yield the warnings for columns that share one set of labels, such as the truth and its predictions."""
    # The spellings of each label, in order, by its form without case and spacing.
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for column in columns:
        for text in column.texts or []:
            if isinstance(text, str):
                plain = "".join(unicodedata.normalize("NFKC", text).casefold().split())
                spellings[plain][text] = None
    names = ", ".join(dict.fromkeys(column.name for column in columns if column.texts))
    if alike := [list(texts) for texts in spellings.values() if len(texts) > 1]:
        more = f" (and {len(alike) - 1:,} more such sets)" if len(alike) > 1 else ""
        yield (
            f"The labels {show_labels(alike[0])}{more} of {names} differ only in case or spacing, "
            "but count as different."
        )
    if missing := [text for word in _LIKE_MISSING for text in spellings.get(word, ())]:
        flags = " ".join(f"--na {shlex.quote(text)}" for text in missing)
        yield f"{show_labels(missing)} in {names} is taken as a label; {flags} makes it a missing value."
