import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bop._stats import clustered, gaffke, impact, melded
from sklearn_bop._stats.clustered import Spread

RIGHT_OR_WRONG = np.array([-1.0, 0, 1])
NET_BENEFIT = np.array([-1, -0.25, 0, 0.25, 1])


def summarize(gain, weight, cluster, group, values=RIGHT_OR_WRONG):
    """Return the groups' Spread, rates and gains, straight from the definitions."""
    sums, rates, gains = [], [], []
    for code in range(group.max() + 1):
        x, w, c = (a[group == code] for a in (gain, weight, cluster))
        w = w / w.sum()
        h, r = np.bincount(c, w), np.bincount(c, w * (x - w @ x))
        powers = [(a**k).sum() for a in (h, r) for k in (2, 3)]
        sums.append([len(x), 1 / (w @ w), w @ (x - w @ x) ** 2, *powers])
        rates.append([w[x == value].sum() for value in values])
        gains.append(w @ x)
    return Spread(*np.array(sums).T), np.array(rates), np.array(gains)


def pooling(gain, weight, cluster, group):
    """Return what the bounds on harm need to know of all rows together."""
    cells = np.zeros((cluster.max() + 1, group.max() + 1))
    np.add.at(cells, (cluster, group), gain * weight / weight.sum())
    larger = np.maximum(cells.clip(min=0).sum(axis=1), -cells.clip(max=0).sum(axis=1))
    return {
        "shares": np.bincount(group, weight) / weight.sum(),
        "whole": summarize(gain, weight, cluster, 0 * group)[0],
        "envelope": larger @ larger,
        "alpha": 0.05,
    }


def draw(values, n=3000, groups=60, plain=False):
    """Groups of 2 to hundreds of rows, from all ties to none."""
    rng = np.random.default_rng(0)
    group = np.r_[np.arange(2 * groups) // 2, (groups * rng.random(n) ** 4).astype(int)]
    chances = rng.dirichlet(np.full(len(values), 0.4), groups)[group].cumsum(axis=1)
    gain = values[(rng.random((len(group), 1)) > chances[:, :-1]).sum(axis=1)]
    if plain:
        return gain, np.full(len(gain), 0.3), np.arange(len(gain)), group
    return gain, rng.lognormal(size=len(gain)), rng.integers(200, size=len(gain)), group


@pytest.mark.parametrize("values", [RIGHT_OR_WRONG, NET_BENEFIT])
def test_plain_rows_give_the_results_of_independent_rows(values):
    rows = draw(values, plain=True)
    spread, rates, _ = summarize(*rows, values)
    counts = (rates * spread.n[:, None]).round()
    if len(values) == 3:
        method, given = melded, (spread.n, counts[:, 2], counts[:, 0])
        harm = impact.max_harm_of_counts(*given, 0.05)
    else:
        method, given = gaffke, (counts, values)
        harm = impact.max_harm_of_values(*given, 0.05)
    assert_array_equal(spread.effective_size, spread.n)
    for epsilon in (-0.1, 0.0, 0.1):
        p = clustered.pvalue_above(spread, rates, values, epsilon)
        assert_allclose(p, method.pvalue_above(*given, epsilon), rtol=1e-8)
    low = clustered.lower_bound(spread, rates, values, 0.05)
    assert_allclose(low, method.lower_bound(*given, 0.05), atol=1e-9)
    assert_allclose(clustered.max_harm(spread, rates, values, **pooling(*rows)), harm)


def test_plain_rows_give_the_harm_of_independent_losses():
    gain, *design = draw(NET_BENEFIT, plain=True)
    gain = gain - np.random.default_rng(0).lognormal(size=len(gain)) ** 2 / 7
    spread, _, mean = summarize(gain, *design)
    deviations = gain - mean[design[2]]
    moments = (np.bincount(design[2], deviations**k) for k in (2, 3))
    assert_allclose(
        clustered.max_harm_of_losses(spread, mean, mean - 1, **pooling(gain, *design)),
        impact.max_harm_of_moments(spread.n, mean, *moments, 0.05),
    )


@pytest.mark.parametrize("alpha", [0.05, 1e-3, 1e-6])
@pytest.mark.parametrize("values", [RIGHT_OR_WRONG, NET_BENEFIT])
def test_bounds_and_pvalues_agree(values, alpha):
    spread, rates, gain = summarize(*draw(values), values)
    low = clustered.lower_bound(spread, rates, values, alpha)
    assert (low <= gain + 1e-12).all()
    assert (low > -0.5).any()
    for epsilon in (-0.99, -0.5, -0.1, 0.0, 0.2):
        p = clustered.pvalue_above(spread, rates, values, epsilon)
        assert_array_equal(p <= alpha, low >= epsilon)
    best = low.argmax()
    assert_allclose(
        clustered.pvalue_above(spread, rates, values, low[best])[best], alpha, rtol=1e-3
    )


def test_one_cluster_and_no_rows_are_not_judged():
    one = [1000, 1000, 0.09, 1, 1, 0, 0]
    spread = Spread(*np.array([one, [0] * 7], dtype=float).T)
    rates = np.array([[0, 0.1, 0.9], [0, 0, 0]])
    assert not spread.judged.any()
    assert_array_equal(spread.effective_size, [1, 0])
    assert_array_equal(clustered.pvalue_above(spread, rates, RIGHT_OR_WRONG, -0.9), 1)
    assert_array_equal(clustered.lower_bound(spread, rates, RIGHT_OR_WRONG, 0.05), -1)


def test_copies_of_a_row_add_no_evidence():
    gain = np.repeat([1.0, -1, 0], [30, 10, 160]).repeat(7)
    cluster = np.arange(len(gain)) // 7
    spread, rates, _ = summarize(gain, np.ones(len(gain)), cluster, 0 * cluster)
    assert_allclose(spread.effective_size, 200, rtol=0.01)
    (low,) = clustered.lower_bound(spread, rates, RIGHT_OR_WRONG, 0.05)
    assert -0.002 < low - melded.lower_bound(200, 30, 10, 0.05)[0] < 0


@pytest.mark.parametrize("wins", [0, 1])
def test_bounds_do_not_collapse_without_disagreements(wins):
    # One cluster in 40 could be all losses, and 40 clusters would often miss it.
    cluster = np.arange(4000) // 100
    rows = (np.arange(4000) < wins) * 1.0, np.ones(4000), cluster, np.arange(4000) % 4
    whole, rates, _ = summarize(*rows[:3], 0 * cluster)
    assert clustered.lower_bound(whole, rates, RIGHT_OR_WRONG, 0.05) < -1 / 40
    spread, rates, _ = summarize(*rows)
    assert clustered.max_harm(spread, rates, RIGHT_OR_WRONG, **pooling(*rows)) > 1 / 40


@pytest.mark.parametrize("weighted", [False, True])
def test_standard_error_against_statsmodels(weighted):
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(0)
    cluster = np.arange(2000) % 100
    gain = rng.normal(size=100)[cluster] + rng.normal(size=2000)
    weight = rng.lognormal(size=2000) if weighted else np.ones(2000)
    spread, _, mean = summarize(gain, weight, cluster, 0 * cluster)
    fit = sm.WLS(gain, np.ones(2000), weight).fit(
        cov_type="cluster", cov_kwds={"groups": cluster}
    )
    assert_allclose(mean, fit.params)
    # Its correction, C / (C - 1), is ours for equal clusters and smaller otherwise.
    assert_allclose(np.sqrt(spread.r2 * 100 / 99), fit.bse)
    assert_allclose(spread.standard_error, fit.bse, rtol=0.005 if weighted else 1e-10)


def test_variance_is_unbiased_for_unequal_clusters_of_like_rows():
    # All 2^5 outcomes of a coin flip in each cluster.
    sizes = np.array([1, 2, 3, 9, 20])
    cluster = np.tile(np.arange(5).repeat(sizes), 32)
    outcome = np.arange(32).repeat(35)
    gain = (outcome >> cluster & 1) * 1.0
    spread, _, mean = summarize(gain, np.ones(len(gain)), cluster, outcome)
    assert_allclose((spread.standard_error**2).mean(), mean.var())


@pytest.mark.parametrize("n_clusters", [3, 5, 7])
def test_a_few_large_clusters_with_skewed_effects_keep_the_level(n_clusters):
    rng, runs, size = np.random.default_rng(0), 1000, 2000
    effect = 0.05 * (1 - rng.exponential(size=(runs, n_clusters))).clip(-7)
    chances = np.stack([0.2 - effect / 2, 0.6 + 0 * effect, 0.2 + effect / 2], axis=-1)
    counts = rng.multinomial(size, chances)
    rates, gains = counts.mean(axis=1) / size, counts @ RIGHT_OR_WRONG / size
    residuals = (gains - gains.mean(axis=1, keepdims=True)) / n_clusters
    n, share = np.full(runs, size * n_clusters * 1.0), np.full(runs, 1 / n_clusters)
    variance = 1 - rates[:, 1] - gains.mean(axis=1) ** 2
    powers = ((residuals**k).sum(axis=1) for k in (2, 3))
    spread = Spread(n, n, variance, share, share**2, *powers)
    wrong = clustered.pvalue_above(spread, rates, RIGHT_OR_WRONG, 0) <= 0.05
    assert wrong.mean() <= 0.05
