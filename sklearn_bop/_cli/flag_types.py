"""Convert and check the value of a single flag."""

import argparse
import codecs
import csv
import math
import re
from collections.abc import Callable
from itertools import pairwise


def names(text: str) -> list[str]:
    """Split a comma list, in which double quotes protect a comma."""
    try:
        items = [
            item.strip() for item in next(csv.reader([text], skipinitialspace=True))
        ]
    except csv.Error:
        items = [item.strip() for item in text.split(",")]
    if not items or not all(items):
        raise argparse.ArgumentTypeError(
            f"{text!r} has an empty item. Write a list as a,b,c, without spaces."
        )
    return items


def number(text: str) -> float:
    """Read a finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"expected a number like 0.02, got {text!r}.")
    return value


def between(low: float, high: float) -> Callable[[str], float]:
    """Make a reader of numbers strictly between two bounds."""

    def read(text: str) -> float:
        if not low < (value := number(text)) < high:
            raise argparse.ArgumentTypeError(
                f"expected a number above {low} and below {high}, got {text!r}."
            )
        return value

    return read


def whole(low: int, high: int = 2**32 - 1) -> Callable[[str], int]:
    """Make a reader of whole numbers from `low` to `high`."""

    def read(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            value = low - 1
        if not low <= value <= high:
            limit = f"at most {high:,}" if value > high else f"at least {low}"
            raise argparse.ArgumentTypeError(
                f"expected a whole number of {limit}, got {text!r}."
            )
        return value

    return read


def bins(text: str) -> tuple[str, list[float]]:
    """Read ``age=30,50``."""
    name, _, cuts = text.rpartition("=")
    if not name.strip() or re.search(r"=[-\d.]+,", name):
        raise argparse.ArgumentTypeError(
            f"expected a column and its edges, like age=30,50, got {text!r}. Give "
            "--bins once for each column."
        )
    edges = [number(cut) for cut in cuts.split(",")]
    if any(low >= high for low, high in pairwise(edges)):
        raise argparse.ArgumentTypeError(f"the edges in {text!r} must increase.")
    return name.strip(), edges


def encoding(text: str) -> str:
    """Check the name of a text encoding."""
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an encoding. Examples: utf-8, cp1251, shift_jis."
        ) from None
    return codecs.lookup(text).name
