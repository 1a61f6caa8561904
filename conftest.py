"""Settings and fixtures shared by the tests and the docstring examples."""

import os
from pathlib import Path

import pytest

# Both are read at import. The first lets scikit-learn run its array API check.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# Besides the docstrings, these run code that users copy.
EXAMPLES = ("tests/test_docs.py", "tests/benchmarks/", "tests/cli/test_manual.py")


def pytest_addoption(parser):
    parser.addoption(
        "--strict-examples",
        action="store_true",
        help="fail an example that uses something deprecated",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--strict-examples"):
        strict = pytest.mark.filterwarnings(
            "error::DeprecationWarning", "error::FutureWarning"
        )
        for item in items:
            if isinstance(item, pytest.DoctestItem) or item.nodeid.startswith(EXAMPLES):
                item.add_marker(strict)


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
