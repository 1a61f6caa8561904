import numpy as np

from sklearn_bop._stats.multiplicity import hochberg, holm


def test_steps_down_and_up():
    # In order, these meet the cut-offs 0.0125, 0.0167, 0.025 and 0.05.
    p = np.array([0.5, 0.024, 0.001, 0.02])
    assert holm(p, 0.05).tolist() == [False, False, True, False]
    assert hochberg(p, 0.05).tolist() == [False, True, True, True]


def test_statuses_agree_with_the_overall_tests():
    rng = np.random.default_rng(0)
    for _ in range(500):
        p = np.round(rng.random(rng.integers(1, 6)) * 0.08, 3)
        assert holm(p, 0.05).any() == (len(p) * p.min() <= 0.05)
        assert hochberg(p, 0.05).all() == (p.max() <= 0.05)
        assert (hochberg(p, 0.05) >= holm(p, 0.05)).all()
