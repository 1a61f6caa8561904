"""Spans and cut-offs give in each engine what they give in memory."""

import numpy as np
import pytest

N = 400
rng = np.random.default_rng(0)
ROWS = {"y": rng.integers(2, size=N), "b": rng.random(N), "p": rng.random(N)}
ROWS |= {"g": rng.integers(3, size=N), "w": rng.integers(4, size=N)}
ROWS |= {"site": rng.integers(40, size=N), "q": 1 - ROWS["p"]}
SPAN = 0.1, 0.6


def test_a_span(agree):
    agree(ROWS, metric="net_benefit", threshold=SPAN)
    sampling = {"sample_weight": "w", "clusters": "site"}
    agree(ROWS, "y", "b", ["q", "p"], metric="net_benefit", threshold=SPAN, **sampling)


def test_an_error_rate_over_a_span_keeps_a_group_without_cases(agree):
    rows = ROWS | {"y": ROWS["y"] * (ROWS["g"] > 0)}
    found = agree(rows, metric="false_negative_rate", threshold=SPAN, sample_weight="w")
    assert found.sums.n[0] == 0


def test_bad_rows_for_a_span(refuse):
    refuse("risks", ROWS | {"b": ROWS["y"]}, threshold=SPAN)
    refuse("probabilities", ROWS | {"b": 2 * ROWS["b"]}, threshold=SPAN)
    rate = {"metric": "false_positive_rate", "threshold": SPAN, "sample_weight": "w"}
    refuse("no negative rows", ROWS | {"y": np.ones(N, dtype=int)}, **rate)


@pytest.mark.parametrize("scoring", [{}, {"metric": "net_benefit", "threshold": 0.3}])
def test_a_cut_off(agree, refuse, scoring):
    rows = ROWS | {"b": ROWS["b"].round(1).astype(np.float32), "y": ROWS["w"]}
    agree(rows, cutoff="<=0.3", **scoring)
    refuse("missing", rows | {"p": [None, *ROWS["p"][1:]]}, cutoff=">0.3", **scoring)
