"""The rows behind every case. They come from no code of the package."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

GROUPS = ["sex", "site"]
FEATURES = ["x0", "x1"]


@cache
def people(seed, n=2400):
    """Attributes, features, outcomes of each kind, and two models' predictions.

    From seed 2 on, the personalized predictions harm the men of the south.
    """
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], n)
    site = rng.choice(["north", "south", "west"], n, p=[0.55, 0.43, 0.02])
    age = rng.integers(18, 90, n)
    x0, x1 = rng.normal(size=(2, n)).round(4)
    effect = np.where(sex == "F", 1.2, -1.2) + 0.4 * (site == "south")
    blind = x0 - 0.5 * x1
    truth = blind + effect
    harmed = (sex == "M") & (site == "south") & (seed >= 2)
    personalized = np.where(harmed, blind - effect, truth)
    rows = {"sex": sex, "site": site, "age": age, "x0": x0, "x1": x1}
    rows["y"] = (rng.random(n) < expit(truth)).astype(int)
    rows["answer"] = np.where(rows["y"], "yes", "no")
    rows["amount"] = truth + rng.normal(size=n)
    rows["grade"] = np.array(list("abc"))[np.digitize(rows["amount"], [-1, 1])]
    for name, score in [("old", blind), ("new", personalized)]:
        rows[name] = (score > 0).astype(int)
        rows[f"{name}_answer"] = np.where(score > 0, "yes", "no")
        rows[f"{name}_grade"] = np.array(list("abc"))[np.digitize(score, [-1, 1])]
        rows[f"{name}_amount"] = score
        rows[f"{name}_p"] = expit(score)
        shares = softmax(np.outer([-1, 0, 1], score), axis=0)
        rows |= {f"{name}_{c}": p for c, p in zip("abc", shares, strict=True)}
    rows["female"] = (sex == "F").astype(int)
    rows["insurer"] = np.where(rng.random(n) < 0.2, None, rng.choice(["A", "é|<b>"], n))
    rows["children"] = np.where(rng.random(n) < 0.1, np.nan, rng.integers(0, 2, n))
    rows["weight"] = rng.uniform(0.5, 3, n).round(2)
    rows["ward"] = rng.integers(0, n // 8, n)
    rows["coin"], rows["die"] = rng.choice(["H", "T"], n), rng.choice(list("ijk"), n)
    rows["rare"] = (rng.random(n) < expit(truth - 3.5)).astype(int)
    return pd.DataFrame(rows)


def pinball(y_true, y_pred):
    return np.maximum(0.9 * (y_true - y_pred), 0.1 * (y_pred - y_true))
