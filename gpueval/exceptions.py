"""The errors and the warning that callers may catch."""

import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE_FOLDER = str(Path(__file__).parent)

INSTALL_CUDA = (
    'install the extra that matches the driver, as in pip install ".[cuda13]" (or cuda12) in a checkout'
)


class InputError(ValueError):
    """The data or an option cannot be evaluated. The message names the cause."""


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
    warnings.warn(message, category, stacklevel=level)
