"""Take each release from git history, and keep what it stores in `build/release`."""

import hashlib
import io
import os
import pickle
import subprocess
import sys
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# What a release stores depends on these alone.
SCRIPTS = "models.py", "record.py", "results.py"
LIBRARIES = "numpy", "pandas", "polars", "scikit-learn", "scipy", "skops"


@pytest.fixture(scope="session")
def tree_of(tmp_path_factory):
    """Return a folder that holds a release's package and manual."""

    @cache
    def unpack(release):
        command = "git", "archive", "--format=zip", release
        archive = subprocess.run(
            [*command, "sklearn_bop", "README.md", "docs"],
            cwd=ROOT,
            capture_output=True,
        )
        if archive.returncode:
            pytest.exit(
                f"The release check needs commit {release}, which git cannot find "
                f"({archive.stderr.decode().strip()}). Run it in a full clone; "
                "`git fetch --unshallow` completes a shallow one.",
                returncode=1,
            )
        folder = tmp_path_factory.mktemp(release)
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
        return folder

    return unpack


@pytest.fixture(scope="session")
def stored_by(tree_of):
    """Return what `record.py` stored under a release."""
    scripts = [(HERE / name).read_text("utf-8") for name in SCRIPTS]
    inputs = repr([sys.version, *map(version, LIBRARIES), *scripts])
    folder = ROOT / "build/release" / hashlib.sha256(inputs.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)

    @cache
    def load(release):
        path = folder / f"{release}.pickle"
        if not path.exists():
            tree = tree_of(release)
            subprocess.run(
                [sys.executable, "-m", "tests.release.record", release, str(path)],
                cwd=tree,
                env=os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{ROOT}"},
                check=True,
            )
        return pickle.loads(path.read_bytes())

    return load
