"""Work on columns of text, whose chunks are shared among the threads."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.backends.cpu.threads import map_tasks

# Unicode's spaces, which DuckDB's `trim` removes too when it looks for blank rows.
_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def by_chunk(
    convert: Callable[[pa.Array], pa.Array], cells: pa.ChunkedArray, kind: pa.DataType
) -> pa.ChunkedArray:
    """Return the chunks converted to this type. Arrow alone would take them in turn, on one thread."""
    return pa.chunked_array(map_tasks(convert, cells.chunks), kind)


def trimmed(cells: pa.ChunkedArray, missing: list[str]) -> pa.ChunkedArray:
    """Return the cells without the spaces around them, and with nulls for those that are then `missing`."""
    # As bytes, since an argument of a command may be invalid text, which then matches no cell.
    marks = [pa.scalar(text.encode(errors="surrogatepass")) for text in missing]

    def trim(chunk: pa.Array) -> pa.Array:
        if _may_have_spaces(chunk):
            chunk = pc.utf8_trim(chunk, _SPACES)
        for mark in marks:
            if (is_missing := pc.equal(chunk, mark)).true_count:
                chunk = pc.if_else(is_missing, None, chunk)
        return chunk

    return by_chunk(trim, cells, cells.type)


def _may_have_spaces(chunk: pa.Array) -> bool:
    """Numbers seldom have any, and a look at all the bytes at once takes a tenth as long as trimming."""
    characters = np.frombuffer(chunk.buffers()[2] or b"", np.int8)  # those beyond ASCII are negative
    return bool(len(characters) and characters.min() <= ord(" "))
