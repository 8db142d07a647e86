"""`Card`, the CUDA back end, with what all launch code shares: uploads, arguments and grid sizes."""

import struct
from copy import copy
from typing import Any, Self

import numpy as np

from gpueval.backends.cuda.device import Argument, Buffer, Device, Struct
from gpueval.backends.cuda.failures import failure_to_compile
from gpueval.backends.cuda.sources import Kernel, source_of
from gpueval.backends.protocol import BadRows, OtherLabels
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BFLOAT16, BY_DTYPE, BY_NAME
from gpueval.columns.planes import Planes

WARP = 32
QUAD = 4  # the number of rows that a thread loads at once
REDUCTION_BYTES = 8 * WARP
MOST_SHARED_BYTES = 48 * 1024  # what every card gives a block without opting in
# This limit bounds the rounding in a thread's serial sums, and keeps a block's counts within 32 bits.
MOST_ROWS_PER_THREAD = 4096
_UPLOAD_BYTES = 1 << 25  # bounds the host copy that a strided input needs

# These are the codes of `with_type` in numbers.cuh, and the layout of `Column` in columns.cuh.
TYPE_CODES = {
    name: 4 * (kind.storage.itemsize.bit_length() - 1)
    + (3 if kind is BFLOAT16 else "buif".index(kind.kind) - 1)
    for name, kind in BY_NAME.items()
} | {"bool": 0}
_COLUMN = struct.Struct("Qqqii")
_PLANES = struct.Struct("qqq")
_NO_COLUMN = _COLUMN.pack(0, 0, 0, 0, 0)


class DeviceArray:
    """A column's values on a card."""

    __slots__ = ("address", "buffer", "device", "shape", "strides")

    def __init__(
        self, device: Device, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.device, self.buffer, self.shape, self.strides = device, buffer, shape, strides
        self.address = buffer.address

    def __getitem__(self, position: tuple[slice, int]) -> "DeviceArray":
        """Return `[:, index]` as a view, for `Column.column_at`."""
        column = DeviceArray(self.device, self.buffer, self.shape[:1], self.strides[:1])
        column.address = self.address + position[1] * self.strides[1]
        return column

    def get(self) -> np.ndarray:
        """Download the values. This works only for what kernels write, which lies in one whole buffer."""
        values = self.device.download(self.buffer)
        offset = self.address - self.buffer.address
        return np.ndarray(self.shape, values.dtype, values, offset, self.strides) if values.size else values


class Card:
    """A card as a `Backend`."""

    name = "cuda"

    def __init__(self, device: Device) -> None:
        self.device = device
        self._functions: dict[Kernel, Any] = {}
        self._full_grids: dict[tuple[Kernel, int], int] = {}
        self.most_blocks = 2**31 - 1  # the most blocks that a grid expects to run at once

    def run(self, pass_: Any, arguments: tuple[Any, ...]) -> Any:
        return pass_.on_cuda(self, *arguments)

    def limited_to(self, blocks: int) -> Self:
        """Return the same card and kernels with smaller grids, so that each thread gets more rows."""
        limited = copy(self)
        limited.most_blocks = blocks
        return limited

    def to_device(self, column: Column) -> Column:
        return self.to_device_reusing(column, None)

    def to_device_reusing(self, column: Column, spent: Column | None) -> Column:
        values = column.values
        if type(values) is DeviceArray or (type(values) is Planes and column.device is not None):
            return column
        if column.device is None and values.ndim == 1 and values.strides == (0,):
            # One value stands for all rows, as in a column of zeros.
            buffer, strides = self.upload(values[:1].astype(column.type.storage)), values.strides
        elif column.device is None:
            buffer = self._upload_rows(column, None if spent is None else spent.values.buffer)
            row_bytes = column.width * buffer.dtype.itemsize
            strides = (row_bytes, buffer.dtype.itemsize)[: values.ndim]
        else:
            buffer, strides = self.device.adopt(values)
        return column.with_values(
            DeviceArray(self.device, buffer, tuple(values.shape), strides), self.device.index
        )

    def _upload_rows(self, column: Column, spent: Buffer | None) -> Buffer:
        dtype, width = column.type.storage, column.width
        fits = spent is not None and spent.size >= len(column) * width
        buffer = spent if spent and fits else self.device.empty(len(column) * width, dtype)
        step = max(_UPLOAD_BYTES // (width * dtype.itemsize), 1)
        for start in range(0, len(column), step):
            values = np.ascontiguousarray(column.values[start : start + step], dtype).reshape(-1)
            self.device.write(self.device.view(buffer, start * width, start * width + len(values)), values)
        return buffer

    def upload(self, values: np.ndarray) -> Buffer:
        buffer = self.device.empty(values.size, values.dtype)
        if values.size:
            self.device.write(buffer, values.ravel())
        return buffer

    def column_of(self, name: str, buffer: Buffer) -> Column:
        values = DeviceArray(self.device, buffer, (buffer.size,), (buffer.dtype.itemsize,))
        return Column(name, values, BY_DTYPE[buffer.dtype], self.device.index)

    def split_columns(self, rows: Rows) -> list[Rows]:
        """Return the rows of each column of two matrices, which are uploaded only once."""
        on_card = rows.mapped(self.to_device)
        return [on_card.column_at(index) for index in range(rows.truth.width)]

    def rows_argument(self, rows: Rows) -> Struct:
        return self.columns_argument(*rows.columns())

    def columns_argument(
        self, first: Column | None, second: Column | None, weights: Column | None, keep: Column | None
    ) -> Struct:
        """Pack these columns as the `Rows` struct of columns.cuh, uploading those that are on the host."""
        fields, buffers = [], []
        count = 0
        for column in (first, second, weights, keep):
            if column is None:
                fields.append(_NO_COLUMN)
                continue
            values, size = self._as_array(column), column.type.storage.itemsize
            address, strides = values.address, values.strides
            # `packed` must hold for each column of a matrix, since kernels step from one to the next.
            packed = len(strides) == 1 and strides[0] == size and address % min(QUAD * size, 16) == 0
            fields.append(
                _COLUMN.pack(address, strides[0], strides[-1], TYPE_CODES[column.type.name], packed)
            )
            buffers.append(values.buffer)
            count = len(column)
        return Struct(b"".join(fields) + count.to_bytes(8, "little"), buffers)

    def _as_array(self, column: Column) -> DeviceArray:
        values: DeviceArray = self.to_device(
            column if column.device is None else column.without_planes()
        ).values
        return values

    def in_planes(self, column: Column) -> tuple[Column, Struct]:
        """Return the column for a kernel that reads `Planes` in place, and the `Planes` of columns.cuh."""
        planes = column.values
        if type(planes) is not Planes or column.device is None:
            return column, Struct(_PLANES.pack(column.width, 0, 0), [])
        buffer, (plane_stride, class_stride, row_stride) = self.device.adopt(planes.array)
        first_plane = DeviceArray(self.device, buffer, planes.shape, (row_stride, class_stride))
        layout = _PLANES.pack(column.width, planes.plane_rows, plane_stride)
        return column.with_values(first_plane, column.device), Struct(layout, [])

    def function(self, kernel: Kernel) -> Any:
        """Return the compiled kernel, compiling it on first use."""
        if (function := self._functions.get(kernel)) is None:
            source = source_of(kernel.file) + kernel.generated
            try:
                function = self._functions[kernel] = self.device.compile(source, kernel.name)
            except MemoryError:
                raise
            except Exception as error:  # NVRTC, the driver and the header search each raise their own kind
                raise failure_to_compile(error) from error
        return function

    def blocks_for(
        self, kernel: Kernel, rows: int, shared_bytes: int = REDUCTION_BYTES, per_thread: int = QUAD
    ) -> int:
        """Return the number of blocks for a grid-stride loop over the rows.

        It is as many as run at once, since a partial second wave would leave most of the card idle. There are
        more waves only where a thread would otherwise get more than `MOST_ROWS_PER_THREAD`.
        """
        if (full := self._full_grids.get((kernel, shared_bytes))) is None:
            resident = self.device.resident_blocks(self.function(kernel), kernel.threads, shared_bytes)
            full = self._full_grids[kernel, shared_bytes] = resident * self.device.multiprocessors
        full = min(full, self.most_blocks)
        waves = -(-rows // (full * kernel.threads * MOST_ROWS_PER_THREAD))
        return max(min(-(-rows // (kernel.threads * per_thread)), full * waves), 1)

    def launch(
        self, kernel: Kernel, blocks: int, *arguments: Argument, shared_bytes: int = REDUCTION_BYTES
    ) -> None:
        self.device.launch(self.function(kernel), blocks, kernel.threads, shared_bytes, arguments)

    def reduce(
        self,
        kernel: Kernel,
        blocks: int,
        fields: int,
        *arguments: Argument,
        shared_bytes: int = REDUCTION_BYTES,
    ) -> np.ndarray:
        """Launch a kernel whose last argument is `partials`. Return their bits as int64 [field][block]."""
        partials = self.device.empty(fields * blocks, np.uint64)
        self.launch(kernel, blocks, *arguments, partials, shared_bytes=shared_bytes)
        return self.device.download(partials).view(np.int64).reshape(fields, blocks)


TRUTH_CHECK_FIELDS = 3


def checked_others(partials: np.ndarray) -> OtherLabels:
    """Read the fields that `TruthCheck` in reduce.cuh stores. Raise `BadRows` if they flag a bad row."""
    lows, highs = unflagged(partials[:TRUTH_CHECK_FIELDS])
    return OtherLabels(int(lows.min()), int(highs.max()))


def unflagged(partials: np.ndarray) -> np.ndarray:
    """Return the fields after the first. Raise `BadRows` if the first flags a bad row."""
    if partials[0].any():
        raise BadRows
    return partials[1:]


def summed(partials: np.ndarray) -> np.ndarray:
    """Return the total of each float64 field."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(partials.view(np.float64).sum(axis=-1))
