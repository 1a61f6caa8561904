"""The package's one warning class."""

import inspect
import os
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class AuditWarning(UserWarning):
    """Something in the data or the set-up may make an audit misleading.

    Examples
    --------
    Turn every such warning into an error, for instance in a release gate:

    >>> import warnings
    >>> from sklearn_bop import AuditWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", AuditWarning)
    """


def warn(message: str) -> None:
    """Raise an `AuditWarning` that points at the first caller outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AuditWarning, stacklevel=level)
