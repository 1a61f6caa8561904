"""Optional dependencies, imported when first used."""

from importlib import import_module
from typing import Any


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}, which is part of the extra "
            f'sklearn-bop[{extra}]. In a clone of sklearn-bop, run: pip install ".'
            f'[{extra}]"'
        ) from error
