"""What `+` refuses, warns of and drops."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sklearn_bop import Audit, AuditWarning, PlaceboResult, audit_predictions
from sklearn_bop._tally.parts import Placebos


def batch(seed, n=400, **settings):
    y, blind, own, g = np.random.default_rng(seed).integers(2, size=(4, n))
    return audit_predictions(y, blind, own, group_features={"g": g}, **settings)


def test_sequential_and_fixed_audits_do_not_mix():
    with pytest.raises(ValueError, match="sequential audit and one of a fixed size"):
        batch(0, sequential=True) + batch(1)


def test_weighted_and_unweighted_audits_do_not_mix():
    with pytest.raises(ValueError, match="use of sample_weight"):
        batch(0, sample_weight=np.arange(400)) + batch(1)


def test_a_batch_that_is_added_twice_is_noticed_after_storage():
    total = sum(batch(seed, sequential=True) for seed in range(5))
    with pytest.warns(AuditWarning, match="added twice"):
        again = Audit.from_json(total.to_json()) + batch(2, sequential=True)
    stored = json.loads(Audit.from_json(again.to_json()).to_json())
    assert stored["caveat_codes"].count("repeated_batch") == 1


def test_small_batches_that_agree_by_chance_are_not():
    batches = [batch(seed, n=3, sequential=True) for seed in range(60)]
    assert len(set(batches)) < len(batches)
    assert not sum(batches).caveats


def with_placebos(audit, gains):
    found = audit._results
    # The gains are listed by the groups' values, and results hold the worst first.
    tally = found.tally.sorted().having(Placebos(np.array(gains, dtype=float)))
    return Audit(replace(found, tally=tally.worst_first()))


def test_placebos_are_compared_by_their_extremes(from_counts):
    # Times the square root of the size, the real gains are 2 and 1.
    real = from_counts({"a": (100, 20, 0), "b": (400, 20, 0)}, alpha=0.25)
    audit = with_placebos(real, [[0.15, 0, 0], [0.04, 0, -0.3]])
    assert audit.placebo == PlaceboResult(3, 0.25, 1.0)
    assert audit.by_group["beyond_placebo"].tolist() == [False, True]
    assert with_placebos(real, [[0.1, 0, 0], [0.05, 0, 0]]).placebo.pvalue == 0.5
    assert Audit.from_json(audit.to_json()) == audit != real
    assert json.loads(audit.to_json())["placebo"]["pvalue"] == 0.25
    for derived in (audit.by("a"), audit + real):
        assert derived.placebo is None
        assert "placebos_dropped" in json.loads(derived.to_json())["caveat_codes"]
    failed = with_placebos(real, [[0.1, 0, 0], [0.05, 0, 0]])
    for derived in (failed.by("a"), failed + real):
        assert "failed_placebos" in json.loads(derived.to_json())["caveat_codes"]


def test_regrouping_says_what_the_model_reads(from_counts):
    audit = from_counts({("x", 0): (50, 9, 0), ("x", 1): (50, 9, 0)})
    assert json.loads(audit.by("b").to_json())["compared"] == ["a", "b"]
    assert "which reads 'a', 'b'" in " ".join(repr(audit.attribute_subsets()).split())
