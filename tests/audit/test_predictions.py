"""The rules for input, and what must never change an audit."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_bop import AuditWarning, audit_predictions, bop_score

Y, BLIND, OWN = [1, 0, 1, 0, 1, 1], [0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1]
SEX = ["F", "F", "M", "M", None, None]
FRAME = pd.DataFrame({"y": Y, "blind": BLIND, "own": OWN, "sex": SEX})


def audit(y=Y, blind=BLIND, own=OWN, group_features=SEX, **rest):
    return audit_predictions(y, blind, own, group_features=group_features, **rest)


def sizes(result):
    return dict(zip(result.by_group["group"], result.by_group["n"], strict=True))


label = st.integers(0, 2)
rows = st.lists(
    st.tuples(
        label,
        label,
        label,
        st.sampled_from(["a", "b", None]),
        st.sampled_from([1, 2, None]),
    ),
    min_size=2,
    max_size=30,
)
seeded = settings(derandomize=True, max_examples=30, deadline=None, database=None)


def audit_rows(table, labels=(0, 1, 2)):
    y, blind, own, text, number = map(list, zip(*table, strict=True))
    return audit(y, blind, own, {"text": text, "number": number}, labels=labels)


@seeded
@given(rows, st.data())
def test_order_batches_and_relabelling_change_nothing(table, data):
    expected = audit_rows(table)
    assert audit_rows(data.draw(st.permutations(table))).to_json() == expected.to_json()
    cut = data.draw(st.integers(1, len(table) - 1))
    assert audit_rows(table[:cut]) + audit_rows(table[cut:]) == expected
    names = data.draw(st.permutations(["x", "y", "z"]))
    renamed = [(*(names[v] for v in row[:3]), *row[3:]) for row in table]
    assert audit_rows(renamed, names) == expected
    other = {"a": None, "b": "a", None: "b"}
    regrouped = audit_rows([(*row[:3], other[row[3]], row[4]) for row in table])
    assert regrouped.bop_interval == pytest.approx(expected.bop_interval)
    assert regrouped.threshold_test() == expected.threshold_test()


@seeded
@given(rows)
def test_the_container_changes_nothing(table):
    names = ["y", "blind", "own", "text", "number"]
    columns = dict(zip(names, map(list, zip(*table, strict=True)), strict=True))
    frame, expected = pd.DataFrame(columns), audit_rows(table).to_json()
    for data in (
        frame,
        frame.convert_dtypes(),
        frame.astype("category"),
        frame.astype(object),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"text": pl.Categorical, "number": pl.Float32}),
        pa.table(columns),
        {name: np.array(values) for name, values in columns.items()},
    ):
        named = audit(*names[:3], names[3:], data=data, labels=[0, 1, 2])
        assert named.to_json() == expected
        attributes = {name: data[name] for name in names[3:]}
        direct = audit(
            *(data[name] for name in names[:3]), attributes, labels=[0, 1, 2]
        )
        assert direct.to_json() == expected


@pytest.mark.parametrize(
    ("attributes", "names"),
    [
        (FRAME[["sex"]], ("sex",)),
        (FRAME["sex"], ("sex",)),
        ([FRAME["sex"], FRAME["y"]], ("sex", "y")),
        (pl.Series("sex", SEX), ("sex",)),
        (pa.table({"sex": SEX}), ("sex",)),
        (pa.array(SEX), ("x0",)),
        (list(zip(SEX, Y, strict=True)), ("x0", "x1")),
        (pd.Categorical(SEX, categories=["F", "M", "unused"]), ("x0",)),
    ],
)
def test_attribute_names_are_kept(attributes, names):
    result = audit(group_features=attributes)
    assert result.attributes == names
    assert sizes(result.by(names[0])) == {("F",): 2, ("M",): 2, (None,): 2}


def test_every_kind_of_missing_value_is_one_group():
    cells = [None, np.nan, pd.NA, pd.NaT, float("nan"), "nan"]
    assert sizes(audit(group_features=cells)) == {(None,): 5, ("nan",): 1}
    masked = np.ma.array([1, 1, 1, 1, 2, 2], mask=[0, 0, 0, 1, 1, 1])
    assert sizes(audit(group_features=masked)) == {(1,): 3, (None,): 3}
    floats = pl.Series([np.nan, None, 0.0, -0.0, 0.5, 0.5])
    assert sizes(audit(group_features=floats)) == {(None,): 2, (0,): 2, (0.5,): 2}


def test_other_values_have_one_spelling():
    days = [datetime.date(2020, 1, 1 + i % 2) for i in range(6)]
    expected = {("2020-01-01",): 3, ("2020-01-02",): 3}
    for column in (
        days,
        pd.to_datetime(days),
        np.array(days, "M8[ns]"),
        pl.Series(days),
    ):
        assert sizes(audit(group_features=column)) == expected
    assert sizes(audit(group_features=[Decimal("1.0"), 1, 1.0] * 2)) == {(1,): 6}
    big = np.array([2**64 - 1, 2**64 - 2] * 3, dtype=np.uint64)
    assert set(sizes(audit(group_features=big))) == {(2**64 - 1,), (2**64 - 2,)}


def test_keys_are_never_joined_or_cut():
    long = "x" * 500
    first = ["a-b", "a", long + "1", long + "2", 1, "1"]
    result = audit(group_features={"p": first, "q": ["c", "b-c", 0, 0, 0, 0]})
    assert list(result.by_group["n"]) == [1] * 6


def test_many_attributes_do_not_overflow_the_key():
    attributes = np.random.default_rng(0).integers(0, 100, (600, 20))
    attributes[300:, 1:] = attributes[:300, 1:]
    y = np.arange(600) % 2
    assert set(sizes(audit(y, y, y, attributes))) == set(
        map(tuple, attributes.tolist())
    )


@pytest.mark.parametrize(
    ("pair", "pos_label"),
    [
        ((3, 7), 7),
        (("no", "yes"), "yes"),
        ((False, True), None),
        ((-1, 1), None),
        ((1, 0), 0),
    ],
)
def test_any_two_labels(pair, pos_label):
    recoded = [[pair[v] for v in values] for values in (Y, BLIND, OWN)]
    assert audit(*recoded) == audit()
    for metric in ("false_positive_rate", "false_negative_rate"):
        found = audit(*recoded, metric=metric, pos_label=pos_label).to_frame()
        pd.testing.assert_frame_equal(found, audit(metric=metric).to_frame())


def test_a_lone_class_admits_one_other_and_labels_admit_more():
    assert audit([1] * 6).bop == -1
    assert audit(own=[2] * 6, labels=[0, 1, 2]).bop == -0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": [None, *Y[1:]]}, "y_true has missing"),
        ({"blind": np.r_[np.nan, BLIND[1:]]}, "y_blind has missing"),
        ({"own": pd.array([pd.NA, *OWN[1:]])}, "y_personalized has missing"),
        ({"own": OWN[1:]}, "y_personalized has 5"),
        ({"group_features": SEX[1:]}, r"group_features\['x0'\] has 5"),
        ({"y": [], "blind": [], "own": [], "group_features": {"a": []}}, "no rows"),
        ({"group_features": {}}, "group_features is empty"),
        ({"own": np.eye(6)}, "y_personalized has 6 columns"),
        ({"own": np.add(OWN, 1)}, "y_personalized holds 2"),
        ({"own": list(map(str, OWN))}, "holds '0', '1'"),
        ({"own": np.linspace(0.1, 0.9, 6)}, "look like probabilities"),
        ({"y": ["yes"] * 6, "blind": ["yes"] * 6, "own": ["Yes"] * 6}, "holds 'Yes'"),
        ({"y": [1] * 6, "own": [2] * 6}, "holds 2"),
        ({"y": [1] * 6, "blind": [0.5] * 6}, "look like probabilities"),
        ({"y": np.linspace(0, 1, 6)}, "continuous"),
        ({"labels": [0, 2]}, "does not list"),
        ({"labels": [0, 1, 1]}, "each class once"),
        ({"pos_label": "1"}, "pos_label='1' is not"),
        ({"y": [0, 1, 2] * 2, "metric": "false_positive_rate"}, "needs two classes"),
        (
            {
                "y": [1, 2] * 3,
                "blind": [1] * 6,
                "own": [2] * 6,
                "metric": "false_negative_rate",
            },
            "pos_label",
        ),
        ({"min_group_size": 3}, "excludes every group"),
        ({"min_group_size": -1}, "min_group_size"),
        *(({"alpha": a}, "alpha") for a in (0, 0.5, 0.95, np.nan)),
        *(({"epsilon": e}, "epsilon") for e in (1, -1, 5, np.nan, np.inf)),
        ({"group_bins": {"x0": [1]}}, "must hold numbers"),
        ({"group_bins": {"age": [1]}}, "not a column of group_features"),
        *(
            ({"group_bins": {"x0": e}}, "increasing edges")
            for e in (3, [], [2, 1], [1, np.inf], ["a"])
        ),
    ],
)
def test_bad_values(changes, message):
    with pytest.raises(ValueError, match=message):
        audit(**changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": "y"}, "pass the frame as data="),
        ({"alpha": "0.05"}, "alpha must be a number"),
        ({"data": np.eye(6)}, "data must be a data frame"),
        ({"data": FRAME}, "y_true must name a column"),
        ({"group_features": [{}] * 6}, "cannot name a group"),
        ({"group_features": None}, "one entry per row"),
    ],
)
def test_bad_types(changes, message):
    with pytest.raises(TypeError, match=message):
        audit(**changes)


def test_indexes_in_different_orders_are_refused():
    shuffled = FRAME.iloc[::-1]
    with pytest.raises(ValueError, match="y_true and y_blind hold the same labels"):
        audit(FRAME["y"], shuffled["blind"])
    with pytest.raises(ValueError, match="mix people up"):
        audit(FRAME["y"], group_features=shuffled[["sex"]])
    assert audit(FRAME["y"], FRAME["blind"].set_axis(range(10, 16))) == audit()


def test_column_names():
    names = "y", "blind", "own"
    with pytest.raises(ValueError, match=r"'Sex', which is not .* Did you mean 'sex'"):
        audit(*names, ["Sex"], data=FRAME)
    with pytest.raises(ValueError, match="'sex' more than once"):
        audit(*names, ["sex", "sex"], data=FRAME)
    with pytest.raises(ValueError, match="ambiguous"):
        audit(*names, "sex", data=FRAME[[*names, "sex", "sex"]])
    unused_twice = FRAME.assign(z=0)[[*names, "sex", "z", "z"]]
    assert audit(*names, "sex", data=unused_twice) == audit(*names, "sex", data=FRAME)


def test_one_row_and_no_disagreement_give_wide_intervals():
    table = audit(own=BLIND, group_features=list("abbbbb")).by_group
    assert list(table["n"]) == [5, 1]
    assert table["gain_low"] == pytest.approx([0.05 ** (1 / 5) - 1, -0.95])
    assert table["gain_high"] == pytest.approx([1 - 0.025 ** (1 / 5), 0.975])


def test_bins():
    ages = {"age": [29.9, 30, 49, 50, None, np.inf]}
    result = audit(group_features=ages, group_bins={"age": [30, 50]})
    assert sizes(result) == {("< 30",): 1, ("[30, 50)",): 2, (">= 50",): 2, (None,): 1}
    with pytest.warns(AuditWarning, match="every value in one group"):
        audit(group_features=ages, group_bins={0: [0.5]})
    y = [0, 1] * 30
    for measurement in (np.linspace(0, 1, 60), np.arange(18, 78)):
        with pytest.warns(AuditWarning, match="looks continuous"):
            audit(y, y, y, measurement)


def test_bop_score_leaves_the_data_alone():
    frame = FRAME.copy()
    assert bop_score("y", "blind", "own", group_features="sex", data=frame) == 0
    assert (
        bop_score(Y, BLIND, OWN, group_features=list("aabccc"), min_group_size=2) == 0.5
    )
    pd.testing.assert_frame_equal(frame, FRAME)
