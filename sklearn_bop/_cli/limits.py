"""The largest input that the command accepts. docs/command.md lists the same."""

from sklearn_bop._cli.console import InputError

TEXT_BYTES = 2 * 10**9
"""A CSV or TSV file, or the sheets of a workbook, once unpacked."""

CELLS = 500_000_000
"""Rows times columns held in memory, with text one-hot encoded when training."""

SHEET_CELLS = 100_000_000
"""The rectangle that a sheet's cells span, which its reader allocates whole."""

IDS = 2_000_000
"""About how many ids of a file on disk are searched for people with several rows."""

COLUMNS = 20_000
GROUPS = 100_000
CLASSES = 1_000
CURVE_VALUES = 1_000


def check_bytes(size: int) -> None:
    """Refuse a file that is too large to load."""
    if size > TEXT_BYTES:
        raise InputError(
            f"The file, once unpacked, is larger than the limit of {TEXT_BYTES:,} "
            "bytes. Save it as Parquet, which has no such limit."
        )


def check_width(n_columns: int) -> None:
    """Refuse a table with too many columns."""
    if n_columns > COLUMNS:
        raise InputError(
            f"The file has {n_columns:,} columns, and the limit is {COLUMNS:,}. Save "
            "only the columns that the audit needs."
        )


def check_cells(n_rows: int, n_columns: int) -> None:
    """Refuse to hold too many cells in memory."""
    if n_rows * n_columns > CELLS:
        raise InputError(
            f"{n_rows:,} rows of {n_columns:,} columns pass the limit of {CELLS:,} "
            "cells in memory. Use fewer rows or columns. Only predictions saved as "
            "Parquet have no such limit, unless roc_auc or a capacity ranks them."
        )
