"""The largest input that the command accepts. docs/command.md lists the same."""

TEXT_BYTES = 2 * 10**9
"""A CSV or TSV file, or the sheets of a workbook, once unpacked."""

CELLS = 500_000_000
"""Rows times columns held in memory, with text one-hot encoded when training."""

SHEET_CELLS = 100_000_000
"""The rectangle that a sheet's cells span, which its reader allocates whole."""

COLUMNS = 20_000
GROUPS = 100_000
CLASSES = 1_000
