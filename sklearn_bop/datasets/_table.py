"""Turn a file of delimited text into what a loader returns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from sklearn.utils import Bunch


@contextmanager
def parsing(path: Path, expected: str, remedy: str) -> Iterator[None]:
    """Blame the file, by name, for what goes wrong while it is parsed."""
    try:
        yield
    except (ValueError, BadZipFile) as error:
        reason = str(error).strip().rstrip(".")
        raise ValueError(
            f"{path} does not look like {expected}: {reason}. {remedy}"
        ) from error


def check_labels(labels: Any, allowed: Sequence[object]) -> None:
    """Refuse a file with no rows, or with a row that is cut short or mislabelled."""
    if labels.empty:
        raise ValueError("it has no rows")
    other = labels[~labels.isin(allowed)]
    if len(other):
        raise ValueError(
            f"row {other.index[0] + 1} has {labels.name} {other.tolist()[0]!r}, "
            f"which is not one of {list(allowed)}"
        )


def bundle(
    frame: Any,
    *,
    features: Sequence[str],
    target: str,
    group_features: Sequence[str],
    description: str,
    return_X_y: bool,
) -> Any:
    """Return `(X, y)`, or a Bunch laid out like those of scikit-learn."""
    X, y = frame[list(features)].copy(), frame[target].copy()
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        frame=frame,
        feature_names=list(features),
        target_names=[target],
        group_features=list(group_features),
        DESCR=description,
    )
