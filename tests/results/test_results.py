"""The verdict's guarantee, by simulation with a known truth."""

import numpy as np
import pytest
from scipy import stats

from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally


def simulated(sizes, gains, epsilon, runs, disagreement=0.3):
    rng = np.random.default_rng(0)
    groups = [(i,) for i in range(len(sizes))]
    for _ in range(runs):
        r = rng.binomial(sizes, disagreement)
        wins = rng.binomial(r, (1 + gains / disagreement) / 2)
        sums = Counts(sizes, wins, wins, r - wins)
        tally = Tally(METRICS["accuracy"], ("g",), {}, groups, sums)
        yield Results.of(tally, Question(epsilon=epsilon), Provenance()).groups


def assert_rate_at_most_alpha(flags):
    test = stats.binomtest(sum(flags), len(flags), 0.05, alternative="greater")
    assert test.pvalue > 0.001


CASES = [
    (1, 0.0, 2000),
    (5, 0.0, 2000),
    (200, 0.0, 1000),
    (1, -0.03, 600),
    (12, 0.04, 400),
]


@pytest.mark.parametrize(("d", "epsilon", "runs"), CASES)
def test_wrong_refutations_are_rare(d, epsilon, runs):
    # The hardest case: every group sits on the threshold.
    sizes = np.geomspace(20_000, 30, d).astype(np.int64)
    found = simulated(sizes, np.full(d, epsilon), epsilon, runs)
    wrong = [f.verdict == "refuted" for f in found]
    assert_rate_at_most_alpha(wrong)
    assert any(wrong)


@pytest.mark.parametrize(("d", "epsilon", "runs"), CASES)
def test_wrong_certificates_are_rare(d, epsilon, runs):
    # The hardest case: one group sits on the threshold, and the rest clearly pass.
    sizes = np.geomspace(20_000, 500, d).astype(np.int64)
    gains = np.r_[epsilon, np.full(d - 1, 0.25)]
    wrong = [f.verdict == "certified" for f in simulated(sizes, gains, epsilon, runs)]
    assert_rate_at_most_alpha(wrong)
    assert any(wrong)


@pytest.mark.parametrize("d", [1, 20, 200])
def test_real_gains_are_certified_and_real_harm_refuted(d):
    sizes, gains = np.geomspace(900, 9000, d).astype(np.int64), np.full(d, 0.1)
    assert {f.verdict for f in simulated(sizes, gains, 0.0, 30)} == {"certified"}
    gains[0] = -0.14
    assert {f.verdict for f in simulated(sizes, gains, 0.0, 30)} == {"refuted"}


@pytest.mark.parametrize("epsilon", [-0.05, 0.0, 0.05])
def test_bars_and_statuses_tell_the_same_verdict(epsilon):
    verdicts = set()
    for shift in (-0.1, 0.1):
        gains = epsilon + shift + np.array([0, 0.05, 0.1])
        for f in simulated(np.array([200, 90, 60]), gains, epsilon, 40):
            verdicts.add(f.verdict)
            certified, refuted = f.verdict == "certified", f.verdict == "refuted"
            assert certified == (f.low > epsilon).all() == all(f.status == "certified")
            assert refuted == (f.high < epsilon).any() == any(f.status == "refuted")
    assert len(verdicts) == 3
