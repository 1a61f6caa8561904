"""Turn results into plain data, which can be compared between releases.

Of wording, only its presence is kept. A mapping may gain keys, and a table columns
after its old ones.
"""

import json
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

import sklearn_bop

WORDING = {"caveats", "notes", "warnings", "answer", "metric_title", "group_labels"}
VERSIONS = {"format_version", "sklearn_bop_version"}
# The first release lacks some of these classes and fields.
FIELDS = {
    "AttributeAudits": "by_attribute together",
    "Audit": "alpha approximate attributes bop bop_interval by_group epsilon metric "
    "harmed_excluded_groups min_group_size source verdict worst_group "
    "impact placebo sequential threshold",
    "EnvyAudit": "approximate by_pair verdict",
    "Impact": "gain gain_interval max_harm max_benefit certified_share refuted_share "
    "margin finding",
    "MinimaxBounds": "error_lower error_lower_sharp mse_lower mse_upper "
    "mse_upper_paper n_samples n_groups separation",
    "PlaceboResult": "n_placebos pvalue refutation_pvalue",
    "SamplePlan": "group n disagreement n_required gain epsilon alpha power "
    "sequential n_expected spread design_effect",
    "SimulationResult": "samples_per_group epsilon mse bias error_rate mse_interval "
    "bias_interval error_rate_interval bounds bop n_groups method n_simulations",
    "ThresholdTestResult": "statistic exceeds_threshold verdict pvalue "
    "refutation_pvalue epsilon alpha approximate",
}


def observe(thing):
    """Return the numbers and verdicts in a result, as built-in types."""
    if isinstance(thing, str | int | float | None) and type(thing) is not np.float64:
        return thing
    for name in FIELDS:
        if isinstance(thing, getattr(sklearn_bop, name, ())):
            return result(thing, name)
    if isinstance(thing, pd.DataFrame):
        return table(thing)
    if isinstance(thing, Mapping):
        if type(thing) is not dict:
            repr(thing)
            return table(thing)
        return {key: observe(value) for key, value in thing.items()}
    if isinstance(thing, np.ndarray | np.generic | pd.Series):
        return observe(thing.tolist())
    assert isinstance(thing, list | tuple | range), f"cannot observe {thing!r}"
    return [observe(item) for item in thing]


def watch(call, *arguments):
    """Return a call's result, and a dict that has a key if it raised an AuditWarning.

    So a later release may warn where an earlier one did not, but not fall silent.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sklearn_bop.AuditWarning)
        made = call(*arguments)
    warned = any(issubclass(one.category, sklearn_bop.AuditWarning) for one in caught)
    return made, {"warns": True} if warned else {}


def result(thing, name):
    repr(thing), str(thing)  # These must work, in any words.
    seen = {
        field: (table if field.startswith("by_") else observe)(getattr(thing, field))
        for field in FIELDS[name].split()
        if hasattr(thing, field)
    }
    if name in ("Audit", "AttributeAudits"):
        seen["json"] = document(thing.to_json())
        seen |= circumstances(seen["json"])
    if name == "AttributeAudits":
        seen["audits"] = observe(dict(thing))
    if name in ("AttributeAudits", "EnvyAudit"):
        seen["frame"] = table(thing.to_frame())["columns"]
        assert thing.to_html()
        assert thing.to_markdown()
    return seen


def table(columns):
    """Keep the order of the columns too, so that new ones must come last."""
    names = list(columns)
    values = {name: observe(columns[name]) for name in names if name not in WORDING}
    return values | {"columns": dict(enumerate(names))}


def document(text):
    """Read the JSON of an audit, of several, or of a plan."""

    def without_wording(fields):
        for name in fields.keys() & (WORDING | VERSIONS):
            fields[name] = type(fields[name]).__name__
        return fields | circumstances(fields)

    return json.loads(text, object_hook=without_wording)


def circumstances(fields):
    """Pick from a document what `corrections.py` needs to know of its audits."""
    audit = next(iter(fields.get("audits", {}).values()), fields)
    if "format_version" not in audit or "source" not in audit:
        return {}
    return {"source": audit["source"], "margin asked": audit.get("margin")}
