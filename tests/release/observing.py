"""Turn results into plain data, and compare today's with the release's.

Wording is left out. A mapping may gain keys, and a table columns after its old ones.
"""

import json
import math
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

import sklearn_bop

WORDING = {"caveats", "notes", "metric_title", "group_labels"}
VERSIONS = {"format_version", "sklearn_bop_version"}
FIELDS = {
    "Audit": "alpha approximate attributes bop bop_interval epsilon metric "
    "harmed_excluded_groups min_group_size source verdict worst_group",
    "MinimaxBounds": "error_lower error_lower_sharp mse_lower mse_upper "
    "mse_upper_paper n_samples n_groups separation",
    "SamplePlan": "group n disagreement n_required gain epsilon alpha power",
    "SimulationResult": "samples_per_group epsilon mse bias error_rate mse_interval "
    "bias_interval error_rate_interval bounds bop n_groups method n_simulations",
    "ThresholdTestResult": "statistic exceeds_threshold verdict pvalue "
    "refutation_pvalue epsilon alpha approximate",
}


def observe(thing):
    """Return the numbers and verdicts in a result, as built-in types."""
    for name, fields in FIELDS.items():
        if isinstance(thing, getattr(sklearn_bop, name)):
            repr(thing), str(thing)  # These must work, in any words.
            seen = {field: observe(getattr(thing, field)) for field in fields.split()}
            if name == "Audit":
                seen["by_group"] = table(thing.by_group)
                seen["json"] = document(thing.to_json())
            return seen
    if isinstance(thing, pd.DataFrame):
        return table(thing)
    if isinstance(thing, Mapping):
        if type(thing) is not dict:
            repr(thing)
            return table(thing)
        return {key: observe(value) for key, value in thing.items()}
    if isinstance(thing, np.ndarray | np.generic | pd.Series):
        return observe(thing.tolist())
    if isinstance(thing, list | tuple | range):
        return [observe(item) for item in thing]
    assert isinstance(thing, str | int | float | None), f"cannot observe {thing!r}"
    return thing


def table(columns):
    """Key each column by its position too, so that new ones must come last."""
    return {
        (position, name): observe(columns[name])
        for position, name in enumerate(columns)
        if name not in WORDING
    }


def document(text):
    fields = json.loads(text)
    return {key: fields[key] for key in fields if key not in WORDING | VERSIONS}


def differences(old, new, where=""):
    """Yield a line for each part of `old` that `new` lacks or has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{where}[{key!r}]")
            else:
                yield f"{where}[{key!r}] is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for i, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{i}]")
    elif not same_value(old, new):
        yield f"{where} was {old!r:.200}, and is {new!r:.200}"


def same_value(old, new):
    if isinstance(old, float) and isinstance(new, float):
        close = math.isclose(old, new, rel_tol=1e-7, abs_tol=1e-10)
        return close or (math.isnan(old) and math.isnan(new))
    return old == new and isinstance(old, bool) == isinstance(new, bool)


def assert_kept(old, new, corrected=None):
    """Fail on any difference, but for those whose place matches `corrected`."""
    __tracebackhide__ = True
    found = list(differences(old, new))
    if corrected:
        found = [line for line in found if not re.match(corrected, line)]
    if found:
        lines = [f"{len(found)} differences from the release:", *found[:15]]
        raise AssertionError("\n".join(lines))
