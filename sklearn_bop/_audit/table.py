"""The table of groups."""

from typing import Any

import numpy as np

from sklearn_bop._audit.findings import Findings
from sklearn_bop._extras import require
from sklearn_bop._tally.sums import Counts


def group_columns(findings: Findings) -> dict[str, Any]:
    """Return fresh columns, worst gain first."""
    tally = findings.tally
    blind, personalized, gain = findings.scores
    columns: dict[str, Any] = {"n": tally.sums.n}
    columns |= {"blind": blind, "personalized": personalized}
    if isinstance(tally.sums, Counts):
        columns |= {"wins": tally.sums.wins, "losses": tally.sums.losses}
    columns |= {"gain": gain, "gain_low": findings.low, "gain_high": findings.high}
    columns["status"] = findings.status
    groups = findings.keys(np.ones(len(gain), dtype=bool))
    return {"group": list(groups)} | {k: v[findings.order] for k, v in columns.items()}


def group_frame(findings: Findings) -> Any:
    """Return the same columns in pandas."""
    pandas = require("pandas", extra="pandas", purpose="Audit.to_frame")
    return pandas.DataFrame(group_columns(findings))
