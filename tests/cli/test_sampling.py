"""--clusters and --weights."""

import numpy as np
import pytest
from sklearn.pipeline import Pipeline

from sklearn_bop import PersonalizationAuditor, audit_predictions
from sklearn_bop._cli import predictions

BOTH = "--clusters", "site,person", "--weights", "w"


def sampled(rows):
    index = np.arange(len(rows))
    return rows.assign(site=index % 2, person=index // 8, w=index % 5 / 2)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("clusters", ["site,person", "group,person"])
def test_predictions_equal_the_library(name, clusters, scored, save, audit):
    rows = sampled(scored).assign(group=["a", "b", "c"] * 40)
    expected = audit_predictions(
        *("y", "old", "new"),
        data=rows,
        group_features=["group"],
        clusters=clusters.split(","),
        sample_weight="w",
    ).by_group
    result = audit(save(rows, name), "--clusters", clusters, "--weights", "w")
    table = result.audit.by_group
    assert table["group"] == expected["group"]
    for column in ("gain", "gain_low", "gain_high", "n_clusters", "n_effective"):
        np.testing.assert_allclose(table[column], expected[column])


def test_parquet_stays_on_disk(scored, save, audit, monkeypatch):
    kinds = []

    def spy(*columns, data, **settings):
        kinds.append(type(data).__name__)
        return audit_predictions(*columns, data=data, **settings)

    monkeypatch.setattr(predictions, "audit_predictions", spy)
    assert audit(save(sampled(scored), "a.parquet"), *BOTH).status == 0
    assert kinds == ["LazyFrame"]


def test_an_id_is_one_however_it_is_padded_or_typed(scored, save, audit):
    rows = sampled(scored)
    forms = ["{}", "{}.0", " {} ", "{}"] * 30
    untidy = rows.assign(person=list(map(str.format, forms, rows["person"])))
    assert audit(save(untidy), *BOTH).json == audit(save(rows), *BOTH).json


@pytest.mark.parametrize(
    ("column", "cell"),
    [("w", "-1"), ("w", ""), ("w", "inf"), ("w", "x"), ("person", ""), ("site", "NA")],
)
def test_a_bad_cell_is_located(column, cell, scored, save, audit, train):
    rows = sampled(scored).astype(str)
    rows.loc[7, column] = cell
    for result in audit(save(rows), *BOTH), train(save(rows), *BOTH):
        assert f"Column {column!r}" in result.error
        assert "in line 9" in result.error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weights y", "in --target and --weights"),
        ("--weights w --clusters w", "in --weights and --clusters"),
        ("--clusters site --features x,site", "in --features and --clusters"),
        ("--weights w --categorical w", "not a feature"),
        ("--clusters site", "Use more clusters"),
        ("--clusters site --cv 3", "a cluster for each fold"),
    ],
)
def test_refusals(flags, message, people, save, train):
    assert message in train(save(sampled(people)), *flags.split()).error


@pytest.mark.parametrize("flags", [(), ("--cv", 2)])
def test_training_keeps_clusters_whole(flags, people, save, train, monkeypatch):
    rows, trained, fit = sampled(people), [], Pipeline.fit

    def spy(self, X, y, **settings):
        trained.append(X)
        return fit(self, X, y, **settings)

    monkeypatch.setattr(Pipeline, "fit", spy)
    result = train(save(rows), *BOTH, *flags)
    assert set(trained[-1]) == {"group", "x", "age", "town"}
    seen = rows.index.isin(trained[-1].index)
    shares = rows.assign(seen=seen).groupby(["site", "person"])["seen"].mean()
    assert shares.value_counts().to_dict() == {0: 50, 1: 50}
    assert "n_clusters" in result.audit.by_group
    assert "warning" not in result.err


def test_weights_weigh_the_audit_alone(people, save, train, monkeypatch):
    rows, calls, audit = sampled(people), [], PersonalizationAuditor.audit

    def spy(self, X, y, **settings):
        calls.append((X, self.predict_proba(X), self.predict(X) == y))
        return audit(self, X, y, **settings)

    monkeypatch.setattr(PersonalizationAuditor, "audit", spy)
    table = train(save(rows), "--weights", "w").audit.by_group
    train(save(rows), "--ignore", "w")
    (X, risks, right), (_, unweighted, _) = calls
    np.testing.assert_array_equal(risks, unweighted)
    for (group,), score in zip(table["group"], table["personalized"], strict=True):
        weights = rows["w"][X.index] * (X["group"] == group)
        assert score == pytest.approx(np.average(right, weights=weights))


@pytest.mark.parametrize("name", ["patient_nbr", "Customer No", "MRN"])
def test_repeated_people_need_clusters(name, scored, save, audit, train):
    path = save(scored.assign(**{name: np.arange(120) // 2}))
    for command in audit, train:
        assert "--clusters" in command(path).err
        assert "--clusters" not in command(path, "--clusters", name).err
