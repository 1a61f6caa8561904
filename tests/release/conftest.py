"""Unpack the released package from git history, and record what it does."""

import hashlib
import io
import os
import pickle
import subprocess
import sys
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest

RELEASE = "36241df"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@pytest.fixture(scope="session")
def released_tree(tmp_path_factory):
    """A folder that holds the package as released."""
    archive = subprocess.run(
        ["git", "archive", "--format=zip", RELEASE, "sklearn_bop"],
        cwd=ROOT,
        capture_output=True,
    )
    if archive.returncode:
        pytest.exit(
            f"The release check needs commit {RELEASE}, which git cannot find "
            f"({archive.stderr.decode().strip()}). Run it in a full clone; "
            "`git fetch --unshallow` completes a shallow one.",
            returncode=1,
        )
    folder = tmp_path_factory.mktemp("release")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder


@pytest.fixture(scope="session")
def released(released_tree, pytestconfig):
    """What `record.py` saw under the release, cached until its inputs change."""
    libraries = sorted(f"{each.name} {each.version}" for each in distributions())
    scripts = [path.read_text("utf-8") for path in sorted(HERE.glob("*.py"))]
    key = hashlib.sha256(repr([sys.version, libraries, scripts]).encode()).hexdigest()
    record = pytestconfig.cache.mkdir("release") / f"{key[:16]}.pickle"
    if not record.exists():
        path = os.pathsep.join([str(released_tree), str(ROOT)])
        subprocess.run(
            [sys.executable, "-m", "tests.release.record", str(record)],
            cwd=released_tree,
            env=os.environ | {"PYTHONPATH": path},
            check=True,
        )
    return pickle.loads(record.read_bytes())
