import csv
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble  # noqa: F401  Loads OpenMP, so that one_thread can limit it.
from threadpoolctl import threadpool_limits

from sklearn_bop import Audit, AuditCurve
from sklearn_bop._cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def audit(self):
        assert self.status == 0, self.err
        return Audit.from_json(self.out)

    @property
    def curve(self):
        assert self.status == 0, self.err
        return AuditCurve.from_json(self.out)

    @property
    def sizes(self):
        table = self.audit.by_group
        return dict(zip(table["group"], table["n"], strict=True))

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(self.out.splitlines()))

    @property
    def error(self):
        """The one message of a refusal."""
        assert (self.status, self.out) == (2, ""), self.err
        assert "Traceback" not in self.err
        assert self.err.count("sklearn-bop: error: ") == 1
        return self.err.partition("sklearn-bop: error: ")[2]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Boosting's threads spin for seconds on tiny data when the cores are busy."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    """Save text, bytes or a pandas frame, and return the path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif name.endswith(".parquet"):
            content.to_parquet(path, index=False)
        elif name.endswith(".feather"):
            content.to_feather(path)
        elif name.endswith(".xlsx"):
            content.to_excel(path, index=False)
        else:
            content.to_csv(path, index=False, sep="\t" if name.endswith("tsv") else ",")
        return path

    return save


@pytest.fixture
def audit(run):
    """Audit the columns y, old and new, by default as JSON."""

    def audit(path, *flags, groups="group", form="json"):
        return run(
            *[
                "audit",
                path,
                "--target",
                "y",
                "--blind",
                "old",
                "--personalized",
                "new",
            ],
            *["--groups", groups, *flags],
            *(["--format", form] if form else []),
        )

    return audit


@pytest.fixture
def train(run):
    """Train on the target y, and return the audit as JSON. Placebos take time."""

    def train(path, *flags, groups="group", placebos=0):
        flags += () if placebos is None else ("--placebos", placebos)
        return run(
            "audit",
            path,
            "--target",
            "y",
            "--groups",
            groups,
            "--format",
            "json",
            *flags,
        )

    return train


@pytest.fixture
def scored():
    """Predictions, with group names that careless readers change."""
    rng, n = np.random.default_rng(0), 120
    y = rng.integers(2, size=n)
    return pd.DataFrame(
        {
            "group": rng.choice(["NA", "None", "Zürich", "007"], n),
            "age": rng.uniform(18, 80, n).round(2),
            "y": y,
            "old": np.where(rng.random(n) < 0.6, y, 1 - y),
            "new": np.where(rng.random(n) < 0.8, y, 1 - y),
        }
    )


@pytest.fixture
def people():
    """Features of several kinds, where the group shifts the outcome."""
    rng, n = np.random.default_rng(0), 400
    group, x = rng.choice(["a", "b"], n), rng.normal(size=n).round(4)
    score = x + np.where(group == "a", 1.5, -1.5) + rng.normal(size=n)
    return pd.DataFrame(
        {
            "group": group,
            "x": x,
            "age": rng.integers(18, 80, n),
            "town": rng.choice(["north", "south", "east"], n),
            "y": (score > 0).astype(int),
        }
    )
