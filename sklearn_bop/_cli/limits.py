"""Refuse a file that passes one of the limits on size."""

from sklearn_bop import _limits
from sklearn_bop._cli.console import InputError


def check_bytes(size: int) -> None:
    """Refuse a file that is too large to load."""
    if size > _limits.TEXT_BYTES:
        raise InputError(
            "The file, once unpacked, is larger than the limit of "
            f"{_limits.TEXT_BYTES:,} bytes. Save it as Parquet, which has no such "
            "limit."
        )


def check_width(n_columns: int) -> None:
    """Refuse a table with too many columns."""
    if n_columns > _limits.COLUMNS:
        raise InputError(
            f"The file has {n_columns:,} columns, and the limit is "
            f"{_limits.COLUMNS:,}. Save only the columns that the audit needs."
        )


def check_cells(n_rows: int, n_columns: int) -> None:
    """Refuse to hold too many cells in memory."""
    if n_rows * n_columns > _limits.CELLS:
        raise InputError(
            f"{n_rows:,} rows of {n_columns:,} columns pass the limit of "
            f"{_limits.CELLS:,} cells in memory. Use fewer rows or columns. Only "
            "predictions saved as Parquet have no such limit, unless roc_auc or a "
            "capacity ranks them."
        )
