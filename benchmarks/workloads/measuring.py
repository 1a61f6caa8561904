"""Time two functions side by side, and word the result."""

import gc
import tracemalloc
from statistics import median
from time import perf_counter
from typing import NamedTuple


class Settings(NamedTuple):
    folder: str | None


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    theirs: str
    result: str
    target: str
    met: bool


def seconds(function):
    gc.collect()
    start = perf_counter()
    function()
    return perf_counter() - start


def side_by_side(ours, theirs, *, check, repeats):
    """Check the answers, which also warms both sides up; return the median times.

    The sides take turns, so that a slow spell of the machine falls on both.
    """
    check(ours(), theirs())
    times = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    return tuple(map(median, zip(*times, strict=True)))


def allocated(function):
    """Return the most bytes that Python and NumPy held at once for the call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(time):
    return f"{time:.3g} s" if time >= 0.9995 else f"{1000 * time:.3g} ms"


def size(count):
    return f"{count / 1e6:,.0f} MB" if count >= 1e7 else f"{count / 1e6:.1f} MB"


def faster(work, peer, times, target):
    ours, theirs = times
    ratio = theirs / ours
    result = f"{ratio:,.0f}x faster" if ratio >= 10 else f"{ratio:.2f}x faster"
    cells = work, duration(ours), peer, duration(theirs), result
    return Row(*cells, f"{target}x faster", ratio >= target)


def at_most(work, peer, values, target, unit=duration):
    ours, theirs = values
    cells = work, unit(ours), peer, unit(theirs), f"{ours / theirs:.2f}x"
    return Row(*cells, f"at most {target}x", ours <= target * theirs)
