"""Finds the distinct labels of a column, and replaces labels with codes."""

import numpy as np

from gpueval.backends.cuda.card import Card, unflagged
from gpueval.backends.cuda.sources import declare, declare_variants
from gpueval.backends.protocol import Encoded
from gpueval.columns.column import Column

_FIND = declare("labels.cu", "find_labels")
_CODE_TYPES = {"uint8": "u8", "int32": "i32", "float64": "double"}
_ENCODE = declare_variants("labels.cu", "encode_labels", [(name,) for name in _CODE_TYPES.values()])

_FIRST_SLOT_BITS = 12
_STATE_WORDS = 3  # after the slots of the hash set: SET_SIZE, SET_HAS_ZERO and SET_HAS_NON_LABEL


def distinct(card: Card, column: Column, keep: Column | None, limit: int) -> np.ndarray | None:
    rows, blocks = card.columns_argument(column, None, None, keep), card.blocks_for(_FIND, len(column))
    slot_bits = _FIRST_SLOT_BITS
    while True:
        room = min(1 << (slot_bits - 2), limit)
        found = card.device.zeros((1 << slot_bits) + _STATE_WORDS, np.uint64)
        card.launch(_FIND, blocks, rows, np.int32(slot_bits), np.uint64(room), found)
        words = card.device.download(found).view(np.int64)
        slots, (size, has_zero, has_non_label) = words[:-_STATE_WORDS], words[-_STATE_WORDS:].tolist()
        if has_non_label or size + has_zero > limit:
            return None
        if size <= room:
            return np.sort(np.append(slots[slots != 0], np.zeros(has_zero, np.int64)))
        slot_bits += 4


def encode(card: Card, column: Column, keep: Column | None, labels: np.ndarray, codes: np.ndarray) -> Encoded:
    kernel = _ENCODE[_CODE_TYPES[codes.dtype.name],]
    encoded = card.device.empty(len(column), codes.dtype)
    arguments = card.upload(labels), card.upload(codes), np.uint64(len(labels)), encoded
    rows = card.columns_argument(column, None, None, keep)
    unknown = unflagged(card.reduce(kernel, card.blocks_for(kernel, len(column)), 2, rows, *arguments))
    return Encoded(card.column_of(column.name, encoded), int(unknown.min()))
