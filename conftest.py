"""Settings and fixtures shared by the tests and the docstring examples."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest

# Both are read at import. The first lets scikit-learn run its array API check.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# Besides the docstrings, these run code that users copy.
EXAMPLES = ("tests/test_docs.py", "tests/benchmarks/", "tests/cli/test_manual.py")

# These test our own logic and wording, which no other library's version changes. All
# other tests get the marker `libraries`, and also run on the oldest and newest ones.
OWN_LOGIC = (
    "tests/audit/test_anytime.py",
    "tests/cli/test_gate.py",
    "tests/cli/test_output.py",
    "tests/cli/test_placebos.py",
    "tests/estimators/test_attributes.py",
    "tests/estimators/test_envy.py",
    "tests/estimators/test_placebos.py",
    "tests/release/",
    "tests/report/test_advice.py",
    "tests/report/test_names.py",
    "tests/report/test_figures.py",
    "tests/report/test_wording.py",
    "tests/results/",
    "tests/stats/test_impact.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--strict-examples",
        action="store_true",
        help="fail an example that uses something deprecated",
    )


def pytest_itemcollected(item):
    if not item.nodeid.startswith(OWN_LOGIC):
        item.add_marker("libraries")


def pytest_collection_modifyitems(config, items):
    # These need packages that only some environments have.
    for marker in "dcurves", "survival":
        if marker not in config.getoption("markexpr"):
            left_out = [item for item in items if item.get_closest_marker(marker)]
            items[:] = [item for item in items if item not in left_out]
            config.hook.pytest_deselected(items=left_out)
    if config.getoption("--strict-examples"):
        strict = pytest.mark.filterwarnings(
            "error::DeprecationWarning", "error::FutureWarning"
        )
        for item in items:
            if isinstance(item, pytest.DoctestItem) or item.nodeid.startswith(EXAMPLES):
                item.add_marker(strict)


@pytest.fixture(scope="session", autouse=True)
def remember_gaffke_bounds():
    """Solve each small case once: tests report on the same few audits many times over.

    Every report needs a dozen of these bounds, which depend on their arguments alone.
    """
    from sklearn_bop._stats import gaffke

    solve = gaffke.lower_bound

    @lru_cache(maxsize=4096)
    def solve_once(*arrays):
        return solve(*(np.frombuffer(data).reshape(shape) for data, shape in arrays))

    def lower_bound(counts, values, alpha):
        arrays = [np.asarray(a, dtype=np.float64) for a in (counts, values, alpha)]
        if arrays[0].size > 1000:
            return solve(counts, values, alpha)
        return solve_once(*((a.tobytes(), a.shape) for a in arrays)).copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gaffke, "lower_bound", lower_bound)
        yield


@pytest.fixture(scope="session")
def shared_file():
    """Locate a file that is not in the repository, such as "data/adult.data"."""
    default = Path(__file__).resolve().parent.parent / "shared"
    folder = Path(os.environ.get("SKLEARN_BOP_SHARED", default))

    def locate(name):
        path = folder / name
        if not path.exists():
            reason = f"{name} is not in {folder}; set SKLEARN_BOP_SHARED to its folder"
            if os.environ.get("CI"):
                pytest.fail(reason)
            pytest.skip(reason)
        return path

    return locate
