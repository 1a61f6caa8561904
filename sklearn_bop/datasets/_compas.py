"""ProPublica's COMPAS recidivism data."""

import os
from typing import Any

from sklearn_bop._extras import require
from sklearn_bop.datasets._download import RemoteFile, locate
from sklearn_bop.datasets._table import bundle, check_labels, parsing

_FILE = RemoteFile(
    "compas-scores-two-years.csv",
    "https://raw.githubusercontent.com/propublica/compas-analysis/master/"
    "compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
)
_FEATURES = {
    "race": str,
    "sex": str,
    "age": int,
    "juv_fel_count": int,
    "juv_misd_count": int,
    "juv_other_count": int,
    "priors_count": int,
    "c_charge_degree": str,
    "days_b_screening_arrest": float,
}
_OUTCOMES = {"decile_score": int, "two_year_recid": int, "is_recid": int}
_JAIL = {"c_jail_in": str, "c_jail_out": str}
_DESCRIPTION = """\
COMPAS: 7,214 defendants in Broward County, Florida. The target is 1 for a new charge,
which reflects policing as well as conduct. Source: ProPublica (Angwin et al., 2016)."""


def fetch_compas(
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
    timeout: float = 30.0,
) -> Any:
    """Load the COMPAS recidivism data, downloading them if necessary. Needs pandas.

    All 7,214 rows are kept; the paper uses those with `days_b_screening_arrest`
    between -30 and 30. The target is `is_recid`, as in the paper. The feature
    `length_of_stay` is the whole days from `c_jail_in` to `c_jail_out`. Names, birth
    dates and case numbers are not loaded.

    Parameters
    ----------
    data_home : str or path-like, default=None
        The folder of `compas-scores-two-years.csv`, by default that of
        :func:`sklearn.datasets.get_data_home`. A file that you put there is read as
        it is. A download must match a checksum.
    download_if_missing : bool, default=True
        Whether to download what is missing, rather than raise `FileNotFoundError`.
    return_X_y : bool, default=False
        Whether to return `(data, target)` in place of a Bunch.
    n_retries : int, default=3
        How often to repeat a download that fails.
    delay : float, default=1.0
        The seconds between attempts.
    timeout : float, default=30.0
        The seconds for which the server may be silent before an attempt fails. While
        a download runs, this is the default timeout of the process's new sockets.

    Returns
    -------
    dataset : :class:`~sklearn.utils.Bunch` or tuple
        With `data` (a DataFrame of 10 columns), `target`, `frame` (both, with
        COMPAS's own `decile_score` and the other label, `two_year_recid`),
        `feature_names`, `target_names`, `group_features` (race and sex) and `DESCR`.

    Examples
    --------
    >>> from sklearn_bop.datasets import fetch_compas
    >>> X, y = fetch_compas(return_X_y=True)  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (7214, 10)
    """
    pd = require("pandas", extra="pandas", purpose="fetch_compas")
    path = locate(
        _FILE,
        data_home,
        download_if_missing=download_if_missing,
        n_retries=n_retries,
        delay=delay,
        timeout=timeout,
    )
    types = _FEATURES | _OUTCOMES | _JAIL
    with parsing(path, "ProPublica's COMPAS file", "Delete it to download it afresh."):
        frame = pd.read_csv(path, usecols=list(types), dtype=types)
        check_labels(frame["is_recid"], [0, 1])
        start, end = (pd.to_datetime(frame[name], format="ISO8601") for name in _JAIL)
    frame["length_of_stay"] = (end - start).dt.days
    features = [*_FEATURES, "length_of_stay"]
    return bundle(
        frame[[*features, *_OUTCOMES]].copy(),
        features=features,
        target="is_recid",
        group_features=["race", "sex"],
        description=_DESCRIPTION,
        return_X_y=return_X_y,
    )
