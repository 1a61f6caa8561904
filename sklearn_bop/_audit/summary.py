"""Gather the one summary from which every report is written."""

from typing import TYPE_CHECKING, Any

from sklearn_bop._report.summary import Summary
from sklearn_bop._version import __version__

if TYPE_CHECKING:
    from sklearn_bop._audit.audit import Audit

_METHODS = {
    "counts": (
        "the exact McNemar test, with the melded interval of Fay and Lumbard (2021)"
    ),
    "moments": "a large-sample paired t interval",
    "ranks": "a large-sample interval with DeLong's paired variance",
}


def summarize(audit: "Audit") -> Summary:
    """Copy out of an audit all that a report shows."""
    found, provenance, columns = audit._findings, audit._provenance, audit.by_group
    tally, order = found.tally, found.order
    minimax = None
    if audit.verdict == "inconclusive" and tally.metric.kind == "counts":
        bounds = audit.minimax_bounds()
        minimax = bounds.separation, bounds.error_lower_sharp
    version = provenance.version
    if version != __version__:
        version = f"{__version__}, from rows read by {version}"
    return Summary(
        verdict=audit.verdict,
        approximate=audit.approximate,
        source=provenance.source,
        epsilon=audit.epsilon,
        alpha=audit.alpha,
        bop=audit.bop,
        bop_interval=audit.bop_interval,
        overall=tally.overall(),
        minimax=minimax,
        caveats=audit.caveats,
        metric=tally.metric.title,
        higher_is_better=tally.metric.higher_is_better,
        counted_rows=tally.metric.rows,
        max_gain=tally.max_gain,
        method=_METHODS[tally.metric.kind],
        settings=_settings(audit),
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
        passes=found.p_above[order] <= audit.alpha,
        obstacles=found.evidence.obstacles[order],
        harmed_excluded=found.harmed_excluded[order],
    )


def _settings(audit: "Audit") -> dict[str, Any]:
    tally = audit._findings.tally
    settings: dict[str, Any] = {
        "metric": audit.metric,
        "epsilon": audit.epsilon,
        "alpha": audit.alpha,
        "min_group_size": audit.min_group_size,
    }
    if tally.pos_label is not None:
        settings["pos_label"] = tally.pos_label
    if tally.bins:
        settings["group_bins"] = {name: list(e) for name, e in tally.bins.items()}
    return settings
