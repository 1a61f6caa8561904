"""Unpack each released package from git history, and record what it does."""

import hashlib
import io
import os
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path

import pytest

from .releases import RELEASES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def unpack(release, folder):
    archive = subprocess.run(
        ["git", "archive", "--format=zip", release, "sklearn_bop"],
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
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder


@pytest.fixture(scope="session")
def released_trees(tmp_path_factory):
    """For each release, a folder that holds the package as released."""
    return {name: unpack(name, tmp_path_factory.mktemp(name)) for name in RELEASES}


@pytest.fixture(scope="session")
def released(released_trees):
    """What `record.py` saw under each release, kept until its inputs change."""
    libraries = sorted({f"{each.name} {each.version}" for each in distributions()})
    scripts = [
        path.read_text("utf-8")
        for path in sorted(HERE.glob("*.py"))
        if not path.name.startswith(("test_", "corrections"))
    ]
    key = hashlib.sha256(repr([sys.version, libraries, scripts]).encode()).hexdigest()
    folder = ROOT / "build" / "release" / key[:16]
    folder.mkdir(parents=True, exist_ok=True)

    def record(release):
        path, tree = folder / f"{release}.pickle", released_trees[release]
        if not path.exists():
            subprocess.run(
                [sys.executable, "-m", "tests.release.record", release, str(path)],
                cwd=tree,
                env=os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{ROOT}"},
                check=True,
            )
        return pickle.loads(path.read_bytes())

    with ThreadPoolExecutor() as pool:
        return dict(zip(RELEASES, pool.map(record, RELEASES), strict=True))
