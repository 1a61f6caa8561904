"""Gather the one summary from which every report is written."""

from typing import Any

from sklearn_bop._audit.caveats import list_caveats
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.limits import minimax_bounds
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._report.summary import Summary
from sklearn_bop._version import __version__


def summarize(found: Findings, provenance: Provenance) -> Summary:
    """Copy out of an audit all that a report shows."""
    tally, order, columns = found.tally, found.order, found.columns()
    minimax = None
    if found.verdict == "inconclusive" and tally.metric.kind == "counts":
        bounds = minimax_bounds(group_sizes=tally.sums.n[found.included])
        minimax = bounds.separation, bounds.error_lower_sharp
    version = provenance.version
    if version != __version__:
        version = f"{__version__}, from rows read by {version}"
    return Summary(
        verdict=found.verdict,
        approximate=provenance.in_doubt or found.method.approximate,
        source=provenance.source,
        epsilon=found.question.epsilon,
        alpha=found.question.alpha,
        bop=found.bop,
        bop_interval=found.bop_interval,
        overall=tally.overall(),
        minimax=minimax,
        caveats=tuple(list_caveats(found, provenance)),
        metric=tally.metric.title,
        higher_is_better=tally.metric.higher_is_better,
        counted_rows=tally.metric.rows,
        max_gain=tally.max_gain,
        method=found.method.description,
        conditions=found.method.conditions,
        settings=_settings(found),
        version=version,
        attributes=tally.attributes,
        binned=tuple(tally.bins),
        groups=columns["group"],
        n=columns["n"],
        blind=columns["blind"],
        personalized=columns["personalized"],
        wins=columns.get("wins"),
        losses=columns.get("losses"),
        gain=columns["gain"],
        low=columns["gain_low"],
        high=columns["gain_high"],
        status=columns["status"],
        passes=found.p_above[order] <= found.question.alpha,
        obstacles=found.method.obstacles[order],
        harmed_excluded=found.harmed_excluded[order],
    )


def _settings(found: Findings) -> dict[str, Any]:
    tally = found.tally
    settings: dict[str, Any] = {
        "metric": tally.metric.name,
        "epsilon": found.question.epsilon,
        "alpha": found.question.alpha,
        "min_group_size": found.question.min_group_size,
    }
    if tally.pos_label is not None:
        settings["pos_label"] = tally.pos_label
    if tally.bins:
        settings["group_bins"] = {name: list(e) for name, e in tally.bins.items()}
    return settings
