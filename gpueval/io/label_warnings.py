"""Labels from files that are probably not what their writer meant."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from gpueval.columns.column import Column
from gpueval.tallies.labels import show_labels

_LIKE_MISSING = ("na", "n/a", "nan", "null", "none", "<na>")


def warnings_on(columns: list[Column]) -> Iterator[str]:
    """For columns that share their labels."""
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for column in columns:
        for text in (text for text in column.texts or [] if isinstance(text, str)):
            spellings["".join(unicodedata.normalize("NFKC", text).casefold().split())][text] = None
    names = ", ".join(dict.fromkeys(column.name for column in columns if column.texts))
    if alike := [list(own) for own in spellings.values() if len(own) > 1]:
        more = f" (and {len(alike) - 1:,} more such sets)" * (len(alike) > 1)
        yield (
            f"The labels {show_labels(alike[0])}{more} of {names} differ only in case or spacing, "
            "but count as different."
        )
    if missing := [text for word in _LIKE_MISSING for text in spellings.get(word, ())]:
        yield f"{show_labels(missing)} in {names} is taken as a label; --na makes it a missing value."
