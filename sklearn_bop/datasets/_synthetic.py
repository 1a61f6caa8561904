"""Synthetic data in which personalization helps most groups and harms one."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from sklearn_bop._extras import require

_SEXES = np.array(["female", "male"], dtype=object)
_AGE_GROUPS = np.array(["18-39", "40-64", "65+"], dtype=object)
_WEIGHTS = np.array([1.2, -0.9, 0.6])
# Indexed by sex and age group. Being male and being old each lower the log-odds, but
# not together, so a model without interactions pushes old men far too low.
_SHIFTS = np.array([[1.8, 1.8, -2.8], [0.4, -2.8, 0.2]])
_SHARES = np.array([[0.25, 0.2, 0.2], [0.0, 0.22, 0.13]])
_SMALL_GROUP, _SMALL_SIZE = (1, 0), 20


def make_personalization(
    n_samples: int = 20_000,
    *,
    as_frame: bool = True,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Any, Any]:
    """Generate a binary task on which personalization helps most groups, not all.

    At the default size, a logistic regression that is fitted on half of the rows and
    audited on the other half has this effect on the six groups:

    ========== ============== ======== ===========================================
    `sex`      `age_group`    Rows     Effect of reading the attributes
    ========== ============== ======== ===========================================
    female (0) 18-39 (0)      25%      gains
    female (0) 40-64 (1)      20%      gains
    female (0) 65+ (2)        20%      gains
    male (1)   18-39 (0)      20 rows  too few rows to tell
    male (1)   40-64 (1)      22%      gains
    male (1)   65+ (2)        13%      harmed: the two effects do not add up here
    ========== ============== ======== ===========================================

    A model that learns interactions, such as a forest, need not harm any group.

    Parameters
    ----------
    n_samples : int, default=20_000
        The number of rows, at least 30. The smallest group does not grow with it: it
        has 20 rows, or a tenth of the rows if that is fewer.
    as_frame : bool, default=True
        Whether to return pandas objects, with the attributes as text. Otherwise `X`
        is an array of floats, with the attributes as the codes in the table.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same rows in every call, whatever `as_frame` is.

    Returns
    -------
    X : DataFrame or ndarray of shape (n_samples, 5)
        The attributes `sex` (column 0) and `age_group` (column 1), then the standard
        normal features `x0`, `x1` and `x2`.
    y : Series or ndarray of shape (n_samples,)
        The labels, 0 or 1.

    Examples
    --------
    >>> from sklearn_bop.datasets import make_personalization
    >>> X, y = make_personalization(random_state=0)
    >>> list(X.columns)
    ['sex', 'age_group', 'x0', 'x1', 'x2']
    >>> len(X.query("sex == 'male' and age_group == '18-39'"))
    20
    """
    if not isinstance(n_samples, Integral) or n_samples < 30:
        raise ValueError(
            f"n_samples must be an integer of at least 30, got {n_samples!r}."
        )
    rng = check_random_state(random_state)

    small = min(_SMALL_SIZE, n_samples // 10)
    edges = np.round(np.cumsum(_SHARES) * (n_samples - small)).astype(int)
    sizes = np.diff(edges, prepend=0).reshape(_SHARES.shape)
    sizes[_SMALL_GROUP] = small
    group = rng.permutation(np.repeat(np.arange(sizes.size), sizes.ravel()))
    sex, age_group = np.unravel_index(group, sizes.shape)

    features = rng.standard_normal((n_samples, len(_WEIGHTS)))
    chance = expit(features @ _WEIGHTS + _SHIFTS[sex, age_group])
    y = (rng.uniform(size=n_samples) < chance).astype(np.int64)
    if not as_frame:
        return np.column_stack([sex, age_group, features]), y

    pd = require("pandas", extra="pandas", purpose="as_frame=True")
    columns = {"sex": _SEXES[sex], "age_group": _AGE_GROUPS[age_group]}
    columns |= {f"x{i}": column for i, column in enumerate(features.T)}
    return pd.DataFrame(columns), pd.Series(y, name="outcome")
