"""The High School Longitudinal Study of 2009."""

import os
from pathlib import Path
from typing import Any

from sklearn_bop._extras import require
from sklearn_bop._warnings import warn
from sklearn_bop.datasets._table import bundle, parsing

_GROUPS = ["X1SEX", "X1RACE", "P1JOBNOW1", "X1FAMINCOME"]
_SCORE = "X1TXMSCR"
_FEATURES = """
    X1MTHID X1MTHUTI X1MTHEFF X1MTHINT X1PAR1EDU X1PAR2EDU X1PAR1OCC2 X1PAR2OCC2
    X1CONTROL X1REGION X1SCHOOLCLI X1COUPERTEA X1COUPERCOU X1COUPERPRI
    S1ENGCOMP S1MTHCOMP S1SCICOMP S1APCALC S1IBCALC
    P1JOBONET1_STEM1 P1JOBONET2_STEM1 P1MTHHWEFF P1SCIHWEFF P1ENGHWEFF P1MTHCOMP
    P1SCICOMP P1ENGCOMP P1CAMPMS P1CAMPOTH P1NOOUTSCH P1MUSEUM P1COMPUTER P1FIXED
    P1SCIFAIR P1SCIPROJ P1STEMDISC P1EDUASPIRE P1EDUEXPECT
""".split()  # noqa: SIM905
# The survey codes kinds of non-response as -7, -8 and -9.
_MISSING_UP_TO = -7
_REMEDY = (
    "Download the HSLS:09 public-use student file from NCES as CSV, with numeric "
    "codes, and pass its path."
)
_DESCRIPTION = """\
HSLS:09: ninth-graders in the United States in 2009. The target is 1 for a mathematics
score above the median. Source: NCES (Ingels et al., 2011)."""


def load_hsls(path: str | os.PathLike[str], *, return_X_y: bool = False) -> Any:
    r"""Load the paper's columns of the HSLS:09 student file. Needs pandas.

    Download the public-use student file from the National Center for Education
    Statistics (NCES) yourself. Of its thousands of columns only 43 are read. Every
    student is kept, and the codes for non-response (-7 and below) become NaN.

    The target is 1 if the mathematics score `X1TXMSCR` is above the file's median, 0
    if it is not, and NaN for a student with no score.

    Parameters
    ----------
    path : str or path-like
        The CSV file, which may be compressed. It must hold the score and the
        attributes `X1SEX`, `X1RACE`, `P1JOBNOW1` and `X1FAMINCOME`. If it lacks other
        columns of the paper, an `AuditWarning` names them.
    return_X_y : bool, default=False
        Whether to return `(data, target)` in place of a Bunch.

    Returns
    -------
    dataset : :class:`~sklearn.utils.Bunch` or tuple
        With `data` (a DataFrame of the four attributes and up to 38 features),
        `target`, `frame` (both, with the score), `feature_names`, `target_names`,
        `group_features` and `DESCR`.

    Examples
    --------
    A stand-in with only the essential columns, and so with a warning:

    >>> import pathlib, tempfile, warnings
    >>> from sklearn_bop.datasets import load_hsls
    >>> lines = ["X1SEX,X1RACE,P1JOBNOW1,X1FAMINCOME,X1TXMSCR"]
    >>> lines += ["1,8,1,3,31.5", "2,8,1,-9,52.0", "2,3,0,2,-8"]
    >>> with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
    ...     warnings.simplefilter("ignore")
    ...     path = pathlib.Path(folder, "students.csv")
    ...     _ = path.write_text("\n".join(lines))
    ...     X, y = load_hsls(path, return_X_y=True)
    >>> y.tolist()
    [0.0, 1.0, nan]
    """
    pd = require("pandas", extra="pandas", purpose="load_hsls")
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"path={str(path)!r} is not a file. {_REMEDY}")

    wanted = {*_GROUPS, *_FEATURES, _SCORE}
    with parsing(file, "the HSLS:09 student file", _REMEDY):
        header = {"nrows": 0, "encoding_errors": "replace"}
        separator = max(
            ",;\t", key=lambda s: pd.read_csv(file, sep=s, **header).shape[1]
        )
        frame = pd.read_csv(
            file,
            sep=separator,
            usecols=lambda name: name.strip().upper() in wanted,
            dtype=float,
            index_col=False,
            # Columns that we skip hold free text, in no stated encoding.
            encoding_errors="replace",
        ).rename(columns=lambda name: name.strip().upper())
        if lacking := [name for name in [*_GROUPS, _SCORE] if name not in frame]:
            raise ValueError(f"it lacks the columns {', '.join(lacking)}")
        # NCES codes every gap, so a row with nothing in it is no student.
        frame = frame.dropna(how="all").reset_index(drop=True)
        if frame.abs().eq(float("inf")).any(axis=None):
            raise ValueError("it holds an infinite number")
        frame = frame.where(frame > _MISSING_UP_TO)
        score = frame[_SCORE]
        if score.isna().all():
            raise ValueError(f"no row has a score in {_SCORE}")

    if lacking := [name for name in _FEATURES if name not in frame]:
        warn(
            f"{file.name} lacks {len(lacking)} of the paper's {len(_FEATURES)} "
            f"features ({', '.join(lacking)}), so it cannot give the paper's results."
        )
    features = [name for name in [*_GROUPS, *_FEATURES] if name in frame]
    above = (score > score.median()).astype(float).where(score.notna())
    return bundle(
        frame[[*features, _SCORE]].assign(above_median=above),
        features=features,
        target="above_median",
        group_features=_GROUPS,
        description=_DESCRIPTION,
        return_X_y=return_X_y,
    )
