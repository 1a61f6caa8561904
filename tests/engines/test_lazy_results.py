"""A lazy frame gives the tally that pandas gives."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from sklearn_bop import AuditWarning, audit_predictions, bop_score

N = 240


def draw(values, seed, kind=None):
    picks = np.random.default_rng(seed).integers(len(values), size=N)
    return pa.array([values[i] for i in picks], kind)


def labelled(values=(0, 1), **columns):
    drawn = {name: draw(values, seed) for seed, name in enumerate("ybp")}
    return drawn | {"g": draw(["a", "b", None], 3)} | columns


def measured(**columns):
    y, b, p = np.random.default_rng(0).random((3, N))
    return labelled(y=y, b=b, p=p) | columns


def test_the_public_functions_take_a_lazy_frame(lazy):
    table = pa.table(labelled(h=draw([1, 2], 4)))
    options = {"group_features": ["g", "h"], "min_group_size": 5}
    expected = audit_predictions("y", "b", "p", data=table.to_pandas(), **options)
    found = audit_predictions("y", "b", "p", data=lazy(table), **options)
    assert found.to_json() == expected.to_json()
    assert bop_score("y", "b", "p", data=lazy(table), **options) == expected.bop


@pytest.mark.parametrize("metric", ["false_positive_rate", "false_negative_rate"])
def test_rates(agree, metric):
    columns = labelled(["ill", "well"])
    # Each of these groups has one class, so no data for one of the rates.
    columns["h"] = columns["y"]
    found = agree(columns, metric=metric, pos_label="ill", group_features=["g", "h"])
    assert (found.sums.n == 0).sum() == 3


def test_rate_whose_positive_class_is_absent(agree):
    found = agree(labelled([0]), metric="false_negative_rate")
    assert not found.sums.n.any()


@pytest.mark.parametrize("metric", ["log_loss", "brier"])
def test_binary_probabilities(agree, metric):
    columns = measured(y=draw(["no", "yes"], 0))
    columns["b"][:8] = [0, 1] * 4
    agree(columns, metric=metric, pos_label="no")


@pytest.mark.parametrize("metric", ["log_loss", "brier"])
def test_multiclass_probabilities_by_name_and_by_order(agree, metric):
    b, p = np.random.default_rng(0).dirichlet([1, 1, 1, 1], (2, N)).transpose(0, 2, 1)
    named, ordered = ["cat", "ant", "dog", "bee"], ["p0", "p1", "p2", "p3"]
    columns = labelled(y=draw(named[:3], 0))
    columns |= zip(named + ordered, [*b, *p.astype(np.float32)], strict=True)
    labels = ["dog", "cat", "bee", "ant"]
    found = agree(columns, "y", named, ordered, metric=metric, labels=labels)
    assert found.classes == ("ant", "bee", "cat", "dog")


@pytest.mark.parametrize("metric", ["squared_error", "absolute_error"])
def test_integers_do_not_overflow(agree, metric):
    wide = [-(2**63), 2**63 - 1, 0]
    narrow = draw([-128, 127], 2, pa.int8())
    agree(labelled(y=draw(wide, 0), b=draw(wide, 1), p=narrow), metric=metric)
    agree(labelled(y=narrow, b=narrow[::-1], p=draw([True, False], 1)), metric=metric)


def test_counts_do_not_overflow_the_type_of_the_labels(agree):
    ones = np.ones(70_000, np.int8)
    found = agree({"y": ones, "b": 0 * ones, "p": ones, "g": ones})
    assert found.sums.wins.tolist() == [70_000]


DAYS = [dt.date(2020, 1, 1), dt.date(1999, 12, 31)]
TIMES = [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, 12, 30, 0, 5)]
ATTRIBUTES = {
    "text": draw(["", "None", "nan", "A", "a", "a ", "é", None], 4),
    "float": draw([0.0, -0.0, 1.5, np.inf, np.nan, None], 5),
    "float32": draw([0.1, 2.0, None], 6, pa.float32()),
    "integer": draw([2**53, 2**53 + 1, -1, None], 7),
    "boolean": draw([True, False, None], 8),
    "category": draw(["x", "y", None], 9).dictionary_encode(),
    "date": draw([*DAYS, None], 10),
    "time": draw([*TIMES, None], 11),
    "zoned": draw([*TIMES, None], 12, pa.timestamp("us", "UTC")),
    "duration": draw([dt.timedelta(days=1), dt.timedelta(seconds=5), None], 13),
    "decimal": draw([Decimal("1.50"), Decimal("2.00"), None], 14),
    "bytes": draw([b"a", b"\xff", None], 15),
    "empty": draw([None], 16, pa.string()),
}


@pytest.mark.parametrize("kind", ATTRIBUTES)
def test_types_of_attribute(agree, kind):
    found = agree(labelled(g=ATTRIBUTES[kind]))
    assert found.groups.count((None,)) == 1


def test_types_of_attribute_when_gains_need_centring(agree, fetched):
    columns = {name: pa.concat_arrays([v] * 4) for name, v in ATTRIBUTES.items()}
    y, b, p = np.random.default_rng(0).random((3, 4 * N))
    columns |= {"y": y, "b": b + 1e8, "p": p}
    agree(columns, metric="absolute_error", group_features=list(ATTRIBUTES))
    assert len(fetched) == 2


def test_twenty_attributes_of_a_hundred_values(agree):
    wide = {f"a{i}": draw(range(100), i).cast(pa.string()) for i in range(20)}
    assert len(agree(labelled(**wide), group_features=list(wide)).groups) == N


def test_bins(agree):
    columns = labelled(
        age=draw([-np.inf, 29.999, 30, 49.5, 50, np.inf, np.nan, None], 4),
        kids=draw([0, 1, 2, None], 5),
        unknown=draw([None], 6, pa.string()),
        share=draw([Decimal("0.29"), Decimal("0.30"), Decimal("0.70"), None], 7),
    )
    bins = {"share": [0.3, 0.7], "age": [30, 50], "kids": [0.5], "unknown": [1]}
    found = agree(columns, group_features=list(bins), group_bins=bins)
    assert {key[1] for key in found.groups} == {"< 30", "[30, 50)", ">= 50", None}


def test_odd_attributes_are_warned_of(lazy, tally):
    frame = lazy(pa.table(labelled(g=np.linspace(0, 1, N))))
    with pytest.warns(AuditWarning, match="looks continuous"):
        tally(frame)


LABELS = {
    "numbers of three types": (
        draw([0, 1], 0, pa.int8()),
        draw([True, False], 1),
        draw([0.0, -0.0, 1.0], 2, pa.float32()),
    ),
    "categories in different orders": (
        draw(["a", "b", "c"], 0).dictionary_encode(),
        draw(["c", "a", "b"], 0).dictionary_encode(),
        draw(["b", "c"], 2),
    ),
    "integers that are one float": (
        draw([2**53, 2**53 + 1], 0),
        draw([2.0**53], 1),
        draw([Decimal(2**53), Decimal(2**53 + 1)], 2),
    ),
    "dates and their text": (
        draw(DAYS, 0),
        draw([str(day) for day in DAYS], 1),
        draw(TIMES[:1], 2),
    ),
    "text that reads as syntax": tuple(
        draw(["it's", '"', "y", "a\\b", "NULL"], seed) for seed in range(3)
    ),
    "many classes": (np.arange(N), draw(range(N), 1), np.arange(N) // 2 * 2.0),
    "one true class": (draw(["a"], 0), draw(["a", "b"], 1), draw(["b"], 2)),
}


@pytest.mark.parametrize("case", LABELS)
def test_types_of_label(agree, case):
    agree(labelled(**dict(zip("ybp", LABELS[case], strict=True))))


def test_fractions_are_classes_when_listed(agree):
    agree(labelled([0.5, 1.0, 1.5]), labels=[2, 1.5, 1, 0.5])


@pytest.mark.parametrize(
    "names",
    [
        ["a.b", "a b", 'say "x"', "back`tick", "it's"],
        ["*", "^.*$", "select", "#1", "été"],
        ["y_blind", "y_true", "key0", "n", "gain"],
        ["c4", "c3", "first", "rows", "centre"],
    ],
    ids=["punctuation", "patterns", "our temporaries", "more temporaries"],
)
def test_odd_column_names(agree, names):
    values = measured(h=draw([1, 2], 4)).values()
    columns = dict(zip(names, values, strict=True))
    agree(columns, *names[:3], group_features=names[3:], metric="squared_error")


def test_one_column_in_several_roles(agree):
    agree(labelled(), "y", "b", "b", group_features=["y", "b"])
    options = {"group_features": ["y"], "group_bins": {"y": [0.5]}}
    agree(measured(), "y", "b", "y", metric="squared_error", **options)


def test_a_large_common_offset_in_the_values(agree, fetched):
    columns = measured()
    agree(columns | {c: columns[c] + 1e9 for c in "ybp"}, metric="squared_error")
    # The gains take one reading, and the variance of the outcomes another.
    assert len(fetched) == 2


def test_a_large_offset_in_the_gains_that_differs_by_group(agree):
    group = np.arange(N) % 4
    noise = np.random.default_rng(0).exponential(size=N)
    b = np.array([0, 1e3, 1e9, 1e12])[group] + noise
    columns = {"y": np.zeros(N), "b": b, "p": np.zeros(N), "g": group}
    found = agree(columns, metric="absolute_error")
    expected = [noise[group == k].var() * N / 4 for k in range(4)]
    # At 1e12, floats are 1e-4 apart.
    np.testing.assert_allclose(found.sums.squares, expected, rtol=1e-3)


def test_constant_gains_have_no_spread(agree):
    columns = measured(y=np.zeros(N), b=np.full(N, 0.7), p=np.full(N, 0.1))
    found = agree(columns, metric="squared_error")
    assert not found.sums.squares.any()


def test_gains_that_differ_only_by_rounding_are_not_judged(lazy):
    p = np.random.default_rng(0).random(5000)
    table = pa.table({"y": 0 * p, "b": p + 0.1, "p": p, "g": 0 * p})
    options = {"group_features": "g", "metric": "absolute_error"}
    audit = audit_predictions("y", "b", "p", data=lazy(table), **options)
    assert audit.bop == pytest.approx(0.1)
    assert audit.verdict == "inconclusive"
