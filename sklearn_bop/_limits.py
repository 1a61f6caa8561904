"""Every limit on size, for the library and the command alike.

Each lies above what users really bring, and is checked before the work starts.
"""

# What is audited

GROUPS = 100_000
"""The groups in a file, or in a plan that the command makes."""

CLASSES = 1_000
"""The classes that are found in a file or a lazy frame, without being listed."""

BIN_EDGES = 1_000
"""The edges that cut one attribute into bands."""

CLUSTER_COLUMNS = 10
"""The columns of clusters, every pair of which is compared."""

CURVE_VALUES = 1_000
"""The thresholds or capacities of a curve."""

CURVE_CELLS = 1_000_000
"""A curve's values times its groups."""

SUBSETS = 10_000
"""The subsets of attributes in one table."""

ENVY_GROUPS = 50
"""The groups in an audit of envy, which compares every pair."""

NAME_LENGTH = 60
"""The characters in the name of an outcome, a decision or a level."""

# What is trained

PLACEBOS = 1_000
"""The models that are trained on shuffled attributes."""

FOLDS = 10_000
"""The folds of an audit, with repeats. Past 10, folds times rows count as `CELLS`."""

FEATURE_VALUES = 100
"""The columns that a text feature is encoded as. Its rarer values are pooled."""

AVERAGED_VALUES = 256
"""The values of the hidden attributes over which a frozen model is averaged."""

# What is read from a file

TEXT_BYTES = 2 * 10**9
"""A CSV or TSV file, or the sheets of a workbook, once unpacked."""

CELLS = 500_000_000
"""Rows times columns held in memory, with text one-hot encoded when training."""

SHEET_CELLS = 100_000_000
"""The rectangle that a sheet's cells span, which its reader allocates whole."""

COLUMNS = 20_000
"""The columns of a file."""

IDS = 2_000_000
"""About how many ids of a file on disk are searched for people with several rows."""
