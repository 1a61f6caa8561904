"""The UCI Adult census data."""

import os
from typing import Any

from sklearn_bop._extras import require
from sklearn_bop.datasets._download import RemoteFile, locate
from sklearn_bop.datasets._table import bundle, check_labels, parsing

_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult/"
# In the paper's order, on which its split depends.
_FILES = (
    RemoteFile(
        "adult.test",
        _URL + "adult.test",
        "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    ),
    RemoteFile(
        "adult.data",
        _URL + "adult.data",
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    ),
)
_FEATURES = {
    "age": int,
    "workclass": str,
    "fnlwgt": int,
    "education": str,
    "education-num": int,
    "marital-status": str,
    "occupation": str,
    "relationship": str,
    "race": str,
    "sex": str,
    "capital-gain": int,
    "capital-loss": int,
    "hours-per-week": int,
    "native-country": str,
}
_DESCRIPTION = """\
Adult: 48,842 people from the 1994 United States census. The target is 1 for a yearly
income over $50,000. Source: Becker and Kohavi, UCI Machine Learning Repository."""


def fetch_adult(
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
    timeout: float = 30.0,
) -> Any:
    """Load the Adult census data, downloading them if necessary. Needs pandas.

    All 48,842 rows are kept: those of `adult.test`, then those of `adult.data`. A `?`
    becomes a missing value. The target is 1 for a yearly income over $50,000.

    Parameters
    ----------
    data_home : str or path-like, default=None
        The folder of `adult.data` and `adult.test`, by default that of
        :func:`sklearn.datasets.get_data_home`. Files that you put there are read as
        they are. Downloads must match a checksum.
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
        With `data` (a DataFrame of 14 columns), `target`, `frame` (both together),
        `feature_names`, `target_names`, `group_features` (the paper's eight
        attributes) and `DESCR`.

    Examples
    --------
    >>> from sklearn_bop.datasets import fetch_adult
    >>> X, y = fetch_adult(return_X_y=True)  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (48842, 14)
    """
    pd = require("pandas", extra="pandas", purpose="fetch_adult")
    parts = []
    for remote in _FILES:
        path = locate(
            remote,
            data_home,
            download_if_missing=download_if_missing,
            n_retries=n_retries,
            delay=delay,
            timeout=timeout,
        )
        with parsing(path, "UCI's Adult file", "Delete it to download it afresh."):
            part = pd.read_csv(
                path,
                names=[*_FEATURES, "income"],
                dtype={**_FEATURES, "income": str},
                skipinitialspace=True,
                na_values="?",
                comment="|",
            )
            # Only adult.test ends its labels with a full stop.
            labels = part["income"].str.removesuffix(".")
            check_labels(labels, ["<=50K", ">50K"])
        parts.append(part.assign(income=(labels == ">50K").astype("int64")))
    return bundle(
        pd.concat(parts, ignore_index=True),
        features=list(_FEATURES),
        target="income",
        group_features=[name for name, kind in _FEATURES.items() if kind is str],
        description=_DESCRIPTION,
        return_X_y=return_X_y,
    )
