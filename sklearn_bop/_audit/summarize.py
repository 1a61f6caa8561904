"""Gather the one summary from which every report is written."""

from typing import Any

import numpy as np

from sklearn_bop._audit.alerts import list_alerts, placebos_as_good, rare_losses
from sklearn_bop._audit.caveats import list_limits
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.limits import minimax_bounds
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._report.labels import Labels
from sklearn_bop._report.summary import ErrorRate, Placebos, Summary
from sklearn_bop._version import __version__


def summarize(found: Findings, provenance: Provenance) -> Summary:
    """Copy out of an audit all that a report shows."""
    tally, order, columns = found.tally, found.order, found.columns()
    metric, question = tally.metric, found.question
    minimax = placebos = None
    if found.verdict == "inconclusive" and metric.right_or_wrong and tally.plain:
        bounds = minimax_bounds(group_sizes=tally.sums.n[found.included])
        minimax = bounds.separation, bounds.error_lower_sharp
    if tally.placebo_gains is not None:
        gains, beyond = tally.placebo_gains[order], columns["beyond_placebo"]
        placebos = Placebos(gains, beyond, placebos_as_good(found))
    rare_loss = np.zeros(len(order), dtype=bool)
    for flags in rare_losses(found).values():
        rare_loss |= flags[order]
    version = provenance.version
    if version != __version__:
        version = f"{__version__}, from rows read by {version}"
    return Summary(
        verdict=found.verdict,
        approximate=provenance.approximate(found.method),
        source=provenance.source,
        epsilon=question.epsilon,
        alpha=question.alpha,
        sequential=question.sequential,
        bop=found.bop,
        bop_interval=found.bop_interval,
        overall=tally.overall(),
        impact=found.impact,
        minimax=minimax,
        alerts=tuple(list_alerts(found, provenance)),
        caveats=tuple(list_limits(found, provenance)),
        metric=metric.title,
        higher_is_better=metric.higher_is_better,
        points=metric.kind == "counts" and not metric.needs_threshold,
        counted_rows=metric.rows,
        prediction=metric.prediction,
        weighted=tally.design.weighted,
        method=found.method.description,
        conditions=found.method.conditions,
        settings=_settings(found),
        version=version,
        compared=provenance.compared or tally.attributes,
        predictability=dict(provenance.predictability),
        labels=Labels(tally.attributes, columns["group"], tuple(tally.bins)),
        n=columns["n"],
        share=tally.shares[order],
        n_clusters=columns.get("n_clusters"),
        n_effective=columns.get("n_effective"),
        blind=columns["blind"],
        personalized=columns["personalized"],
        wins=columns.get("wins"),
        losses=columns.get("losses"),
        gain=columns["gain"],
        low=columns["gain_low"],
        high=columns["gain_high"],
        status=columns["status"],
        obstacles=found.method.obstacles[order],
        harmed=found.harmed[order],
        harmed_excluded=found.harmed_excluded[order],
        rare_loss=rare_loss,
        fallback=found.fallback[order],
        error_rates=_error_rates(found),
        placebos=placebos,
    )


def _error_rates(found: Findings) -> list[ErrorRate]:
    rates, order = [], found.order
    for errors in reversed(found.by_class):
        tally = errors.tally
        blind, personalized, _ = tally.scores
        groups = blind[order], personalized[order], errors.harmed[order]
        rates.append(ErrorRate(tally.metric.title, tally.overall(), *groups))
    return rates


def _settings(found: Findings) -> dict[str, Any]:
    tally, question = found.tally, found.question
    settings = {
        "metric": tally.metric.name,
        "epsilon": question.epsilon,
        "alpha": question.alpha,
        "min_group_size": question.min_group_size,
        "margin": question.margin,
        "sequential": question.sequential or None,
        "threshold": tally.threshold,
        "pos_label": tally.pos_label,
        "group_bins": {name: list(edges) for name, edges in tally.bins.items()} or None,
    }
    return {name: value for name, value in settings.items() if value is not None}
