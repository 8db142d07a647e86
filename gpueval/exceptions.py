"""The errors and the warning that callers may catch."""

import sys
import warnings
from pathlib import Path
from types import FrameType

from gpueval.wording import Message, Option, Row

_PACKAGE_FOLDER = str(Path(__file__).parent)

INSTALL_CUDA = (
    'install the extra that matches the driver, as in pip install ".[cuda13]" (or cuda12) in a checkout'
)


class InputError(ValueError):
    """The data or an option cannot be evaluated. The message names the cause, and so do three fields.

    Attributes:
        column: The input at fault, as the message names it, such as "y_true" or "model 'a'".
        row: The first row at fault, counted from 0.
        option: The option that is at fault, or that would settle the matter, such as "pos_label".

    Each is None where it does not apply.

    >>> import gpueval as ge
    >>> try:
    ...     ge.errors([1, 2, 3], [1, float("nan"), 3])
    ... except ge.InputError as error:
    ...     print(error.column, error.row, error.option)
    y_pred 1 missing
    """

    def __init__(
        self, *parts: str | Row | Option, column: str | None = None, option: str | None = None
    ) -> None:
        message = Message(*parts)
        super().__init__(message)
        self.column: str | None = column
        self.row: int | None = next(
            (int(part.number) for part in message.parts if isinstance(part, Row)), None
        )
        self.option: str | None = option or next(
            (part.name for part in message.parts if isinstance(part, Option)), None
        )


class DiskError(InputError, OSError):
    """A file cannot be read or written."""


class BackendUnavailable(RuntimeError):
    """The requested back end cannot run here. The message gives the cause and the cure."""


class BackendMismatch(RuntimeError):
    """The CPU and the GPU gave different results."""


class UndefinedMetricWarning(UserWarning):
    """A metric has no value on these rows, such as recall without a positive."""


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into the package, however deep we are."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message), stacklevel=level)


def with_prefix(prefix: str, error: InputError) -> InputError:
    """Return the same error, fields and all, with some words before its message."""
    return InputError(prefix, Message.of(error), column=error.column, option=error.option)
