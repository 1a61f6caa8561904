"""What users stored with any release opens whole, and gives the same numbers."""

import pickle

import pytest
import skops.io
from sklearn.base import clone

import sklearn_bop

from .models import MODELS, RESULTS_OF_MODELS
from .record import RELEASES, cases_of, observe, use, use_rows
from .results import RESULTS

pytestmark = [pytest.mark.release, pytest.mark.filterwarnings("ignore::UserWarning")]

# Results whose bounds were too narrow, and are corrected as they open. Their sums and
# estimates must stay. Each has its entry in CHANGELOG.md.
WIDENED = ["few clusters"]
BOUNDS = {"bop_interval", "gain_low", "gain_high", "status", "verdict", "impact"}
# Saved again, a model from before 0.3 forgets its training rows, for their privacy.
SOURCES = {"training rows", "source"}


def every_case(*tables):
    return [(commit, name) for commit in RELEASES for name in cases_of(commit, *tables)]


def assert_kept(old, new, place=""):
    """Find all of `old` in `new`, which may have gained keys."""
    __tracebackhide__ = True
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            assert key in new, f"{place}/{key} is gone"
            assert_kept(old[key], new[key], f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for i, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{place}[{i}]")
    elif isinstance(old, float):
        assert new == pytest.approx(old, rel=1e-7, abs=1e-10, nan_ok=True), place
    else:
        assert new == old, place


def without(keys, seen):
    if isinstance(seen, list):
        return [without(keys, item) for item in seen]
    if isinstance(seen, dict):
        return {key: without(keys, seen[key]) for key in seen.keys() - keys}
    return seen


@pytest.mark.parametrize(("release", "name"), every_case(RESULTS, RESULTS_OF_MODELS))
def test_result(stored_by, release, name):
    old = stored_by(release)["results"][name]
    seen = without(BOUNDS, old["seen"]) if name in WIDENED else old["seen"]
    result = pickle.loads(old["pickle"])
    assert_kept(seen, observe(result), "pickle")
    assert_kept(seen, observe(pickle.loads(pickle.dumps(result))), "stored again")
    if "json" in old:
        kind, text = old["json"]
        assert_kept(seen, observe(getattr(sklearn_bop, kind).from_json(text)), "json")


@pytest.mark.parametrize(("release", "name"), every_case(MODELS))
def test_model(stored_by, release, name):
    old, case = stored_by(release)["models"][name], cases_of(release, MODELS)[name]
    model = pickle.loads(old["pickle"])
    if "from rows" in old:
        assert_kept(old["from rows"], use_rows(model, case), "from rows")
    assert_kept(old["seen"], use(model, case), "pickle")
    again = use(pickle.loads(pickle.dumps(model)), case)
    assert_kept(without(SOURCES, old["seen"]), again, "stored again")
    assert repr(clone(model)) == repr(model)
    if saved := old.get("skops"):
        model = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
        assert_kept(old["seen"], use(model, case), "skops")
