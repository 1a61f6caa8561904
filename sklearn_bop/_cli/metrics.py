"""What each metric needs from a file."""

RATES = ("false_positive_rate", "false_negative_rate")
OF_LABELS = ("accuracy", *RATES)
OF_PROBABILITIES = ("log_loss", "brier", "roc_auc")
OF_QUANTITIES = ("squared_error", "absolute_error")
ALL = (*OF_LABELS, *OF_PROBABILITIES, *OF_QUANTITIES)

NEEDS_ROWS = ("roc_auc",)
"""These rank the rows, so a lazy engine cannot sum them."""
