"""Plans beyond one look at wins and losses, checked by auditing the planned rows.

Fresh samples are the groups of one audit, whose lower bounds need no correction.
`benchmarks/planned_audits.py` covers more cases.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom, norm

from sklearn_bop import audit_predictions, plan_sample_size
from sklearn_bop._stats.sequential import CountBets


def decisions(rng, n):
    """Negatives gain 4 points and positives, 30% of the rows, gain 14."""
    y, luck = (rng.random(n) < 0.3).astype(int), rng.random(n)
    win, loss = luck < np.where(y, 0.19, 0.12), luck > np.where(y, 0.95, 0.92)
    return {"y_true": y, "y_blind": y ^ win, "y_personalized": y ^ loss}


def weighted(rng, n):
    return decisions(rng, n) | {"sample_weight": rng.lognormal(0, 0.7, n)}


def tripled(rng, n):
    person = np.arange(n) // 3
    return {k: v[person] for k, v in decisions(rng, n).items()} | {"clusters": person}


def regression(rng, n):
    effect = 0.3 * rng.normal(size=n)
    y = effect + rng.normal(size=n)
    return {"y_true": y, "y_blind": 0 * y, "y_personalized": effect}


def weighted_regression(rng, n):
    return regression(rng, n) | {"sample_weight": rng.lognormal(0, 0.7, n)}


def risks(rng, n, mean=0.4, step=0.15):
    risk = mean + step * rng.choice([-1, 1], n)
    y = (rng.random(n) < risk).astype(int)
    return {"y_true": y, "y_blind": np.full(n, mean), "y_personalized": risk}


def audit(draw, n, groups=1, seed=0, **settings):
    rows = draw(np.random.default_rng(seed), n * groups)
    group = np.arange(n * groups) // n
    return audit_predictions(**rows, group_features=group, **settings)


def words(plan):
    return " ".join(str(plan).split())


NET_BENEFIT = {"metric": "net_benefit", "threshold": 0.2}


@pytest.mark.parametrize(
    ("draw", "gain", "settings"),
    [
        (decisions, 0.049, NET_BENEFIT),
        (decisions, 0.09, {"metric": "balanced_accuracy"}),
        (regression, 0.09, {"metric": "squared_error", "epsilon": 0.02}),
        (risks, 0.0225, {"metric": "brier"}),
        (weighted, 0.07, {}),
        (tripled, 0.07, {}),
        (tripled, 0.049, NET_BENEFIT),
        (weighted_regression, 0.09, {"metric": "squared_error", "epsilon": 0.02}),
    ],
)
def test_a_large_pilot_gives_about_the_power_asked(draw, gain, settings):
    plan = plan_sample_size(audit(draw, 30_000, **settings), gain=gain)
    fresh = audit(draw, int(plan.n_required[0]), 500, seed=1, **settings)
    passed = np.asarray(fresh.by_group["gain_low"]) > plan.epsilon
    # Three standard errors below, and as many above a cautious 83%.
    assert 0.746 < passed.mean() < 0.88
    assert "probability about 80%" in words(plan)


@pytest.mark.parametrize(
    ("draw", "gain", "settings"),
    [
        (decisions, 0.07, {}),
        (decisions, 0.049, NET_BENEFIT),
        (decisions, 0.09, {"metric": "balanced_accuracy"}),
        (risks, 0.0225, {"metric": "brier"}),
    ],
)
def test_sequential_plans_count_the_rows_held(draw, gain, settings):
    def rows(n, runs):
        held = draw(np.random.default_rng(0), 3000)
        # With the models swapped in half of them, the rows held show no gain.
        blind, own = held["y_blind"][:1500], held["y_personalized"][:1500]
        blind[:], own[:] = own.copy(), blind.copy()
        fresh = draw(np.random.default_rng(1), n * runs)
        both = {k: np.r_[np.tile(held[k], runs), fresh[k]] for k in held}
        run = np.r_[np.arange(runs).repeat(3000), np.arange(runs).repeat(n)]
        return audit_predictions(
            **both, group_features=run, sequential=True, **settings
        )

    plan = plan_sample_size(rows(0, 1), gain=gain)
    assert plan.sequential
    assert "The rows held count" in words(plan)
    total = rows(int(plan.n_required[0]), 200)
    assert 0.715 < np.mean(total._results.groups.p_above <= 0.05) < 0.92


def test_held_rows_help_or_hinder_only_a_sequential_audit(audit_of):
    def plan(wins, losses, **settings):
        held = audit_of([(400, wins, losses)], **settings)
        return plan_sample_size(held, gain=0.05, disagreement=0.2, sequential=True)

    afresh = plan_sample_size(gain=0.05, disagreement=0.2, n_groups=1, sequential=True)
    ahead, behind = plan(50, 30, sequential=True), plan(30, 50, sequential=True)
    assert ahead.n_required < afresh.n_required < behind.n_required
    assert ahead.n_expected < afresh.n_expected < behind.n_expected
    assert plan(50, 30).n_required == afresh.n_required
    assert "do not count" in words(plan(50, 30))

    done = plan(80, 0, sequential=True)
    assert done.n_required == done.n_expected == 0
    assert "No more rows" in words(done)

    once = plan_sample_size(
        audit_of([(400, 50, 30)], sequential=True),
        gain=0.05,
        disagreement=0.2,
        sequential=False,
    )
    assert (once.n_required, once.n_expected) == (527, None)


@pytest.mark.parametrize("d", [1, 5])
def test_sequential_plans_foretell_the_stop(d):
    plan = plan_sample_size(gain=0.05, disagreement=0.2, n_groups=d, sequential=True)
    batch = int(plan.n_required[0]) // 20
    draws = np.random.default_rng(0).multinomial(
        batch, [0.075, 0.8, 0.125], (80, 600, d)
    )
    evidence = CountBets(draws.cumsum(axis=0).reshape(-1, 3), np.array([-1.0, 0, 1]))
    certified = (evidence.pvalue_above(0) <= 0.05).reshape(80, 600, d).all(axis=2)
    assert certified.any(axis=0).all()
    assert certified[19].mean() == pytest.approx(0.8, abs=0.05)
    stop = batch * (certified.argmax(axis=0) + 1).mean()
    assert 0.85 < stop / plan.n_expected[0] < 1.05
    assert f"stop after about {d * plan.n_expected[0]:,}" in words(plan)


def test_a_loss_needs_the_rows_of_the_normal_formula():
    plan = plan_sample_size(audit(regression, 10**5, metric="squared_error"), gain=0.01)
    # A row gains e^2 + 2 e z, with e of variance 0.09 and z of variance 1.
    spread = np.sqrt(2 * 0.09**2 + 4 * 0.09)
    assert plan.disagreement is None
    assert plan.spread == pytest.approx(spread, rel=0.02)
    expected = (plan.spread * (norm.ppf(0.95) + norm.ppf(0.8)) / 0.01) ** 2
    assert plan.n_required == pytest.approx(expected, rel=1e-3)
    assert "truly gains 0.01, an audit" in words(plan)


def test_plans_for_losses_reach_the_floors():
    pilot = audit(regression, 500, metric="squared_error")
    assert plan_sample_size(pilot, gain=5).n_required == 300
    rare = audit(lambda rng, n: risks(rng, n, 0.02, 0.01), 10**5, metric="brier")
    (n,) = plan_sample_size(rare, gain=0.01).n_required
    assert 0.8 < binom.sf(49, n, 0.02) < 0.95


def test_a_tiny_group_borrows_the_spread_of_the_others():
    rows = regression(np.random.default_rng(0), 2001)
    group = np.arange(2001) == 0
    pilot = audit_predictions(**rows, group_features=group, metric="squared_error")
    plan = plan_sample_size(pilot, gain=0.05)
    assert plan.spread[plan.n == 1] > plan.spread[plan.n == 2000]


def test_copies_of_rows_scale_the_plan_and_it_says_so():
    plan = plan_sample_size(audit(tripled, 30_000), gain=0.05, disagreement=0.2)
    assert plan.design_effect == pytest.approx(3, rel=0.01)
    assert plan.n_required == pytest.approx(3 * 527, rel=0.03)
    assert "scaled by the design effect" in words(plan)
    assert plan_sample_size(audit(decisions, 99), gain=0.2).design_effect is None


def test_one_class_against_the_rest_is_planned_as_two_classes():
    y, blind, own = np.random.default_rng(0).integers(3, size=(3, 300))
    settings = {"group_features": np.arange(300) % 2, "metric": "false_negative_rate"}
    many = audit_predictions(y, blind, own, pos_label=2, **settings)
    two = audit_predictions(y == 2, blind == 2, own == 2, **settings)
    plans = [plan_sample_size(each, gain=0.3) for each in (many, two)]
    assert_array_equal(plans[0].n_required, plans[1].n_required)
    assert "positive rows only" in words(plans[0])


def same_model(rng, n):
    rows = regression(rng, n)
    return rows | {"y_personalized": rows["y_blind"]}


@pytest.mark.parametrize(
    ("draw", "settings", "arguments", "message"),
    [
        (risks, {"metric": "roc_auc"}, {}, "no plan for metric='roc_auc'"),
        (weighted, {"metric": "balanced_accuracy"}, {}, "with weights or clusters"),
        (weighted, {}, {"sequential": True}, "independent, unweighted rows"),
        (risks, {"metric": "log_loss"}, {"sequential": True}, "known range"),
        (risks, {"metric": "brier"}, {"disagreement": 0.2}, "applies to accuracy"),
        (decisions, NET_BENEFIT, {"disagreement": 0.2}, "applies to accuracy"),
        (same_model, {"metric": "squared_error"}, {}, "no spread to plan from"),
    ],
)
def test_refusals(draw, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        plan_sample_size(audit(draw, 400, **settings), gain=0.1, **arguments)


def test_a_few_clusters_are_taken_at_their_worst():
    def in_eights(rng, n):
        return decisions(rng, n) | {"clusters": np.arange(n) % 8}

    pilot = audit(in_eights, 400)
    plan = plan_sample_size(pilot, gain=0.1)
    assert plan.design_effect == pytest.approx(50)
    assert f"1 group with very few clusters ({pilot.group_labels[0]})" in words(plan)


@pytest.mark.parametrize("settings", [NET_BENEFIT, {"metric": "log_loss"}])
def test_groups_of_a_few_weighted_rows_get_a_plan(settings):
    rng = np.random.default_rng(0)
    pilot = audit_predictions(
        **risks(rng, 300, 0.25),
        group_features=rng.geometric(0.2, 300),
        sample_weight=rng.lognormal(size=300),
        clusters=rng.integers(40, size=300),
        **settings,
    )
    plan = plan_sample_size(pilot, gain=0.05)
    assert plan.n.min() == 1
    assert (plan.n_required > plan.n).all()


def test_a_group_without_disagreements_borrows_the_design_effect():
    rows, quiet = decisions(np.random.default_rng(0), 8000), np.arange(8000) < 2000
    rows["y_personalized"][quiet] = rows["y_blind"][quiet]
    pilot = audit_predictions(
        **rows, group_features=quiet, clusters=np.arange(8000) // 40
    )
    # The rows are independent, though 40 share each cluster.
    assert (plan_sample_size(pilot, gain=0.05).design_effect < 2).all()
