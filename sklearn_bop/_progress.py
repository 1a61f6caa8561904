"""Show on standard error how far long work has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(
    step: str, shown: bool, total: int | None = None
) -> Iterator[Callable[[], object]]:
    """Name a step while it runs, with a bar if it has a `total` number of parts.

    It yields a function to call after each part.
    """
    if not shown:
        yield lambda: None
        return
    from tqdm import tqdm

    layout = "{desc}..." if total is None else None
    with tqdm(desc=step, total=total, bar_format=layout, leave=False) as bar:
        yield bar.update
