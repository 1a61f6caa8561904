"""Names stay text, and stay apart, in every format."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bop import audit_predictions
from sklearn_bop._report.formats import escape
from sklearn_bop._results.labels import Labels
from sklearn_bop._text import printable

HOSTILE = [
    "a|b",
    "a\\|b",
    "<script>alert(1)</script>",
    "</style><img src=x onerror=alert(1)>",
    "line\nbreak\r",
    "$x$ and $$y$$",
    "=SUM(A1)",
    "\x1b[31mred\x9b\x07",
    "\u202eevil",
    "[link](https://example.org)",
    "**bold** _it_ `code` ~~gone~~",
    "&amp;",
    "# heading",
    "1. item",
    "- item",
    "\ud800",
]


@pytest.mark.parametrize("name", HOSTILE, ids=ascii)
def test_hostile_names_stay_text(counted, parse_markdown, parse_html, name):
    def build(name):
        groups = {name: (100, 0, 50), "few": (30, 0, 30), None: (100, 50, 0)}
        return counted(groups, [name], min_group_size=50, sklearn_bop_version=name)

    audit, tame = build(name), build("tame")
    label = audit.group_labels[1]
    for parse, write in (parse_markdown, "to_markdown"), (parse_html, "to_html"):
        page, expected = parse(getattr(audit, write)()), parse(getattr(tame, write)())
        assert [t for t, _ in page.elements if t != "span"] == [
            t for t, _ in expected.elements
        ]
        few, harmed, missing = audit.group_labels
        assert [row[0] for row in page.rows[1:]] == [harmed, few, missing]
        assert f"{label}; few (" in page.text
    assert label in " ".join(str(audit).split())
    assert str(audit).replace("\n", "").isprintable()


def test_a_custom_metrics_name_stays_text(regression, read):
    def loss(y_true, y_pred):
        return abs(y_true - y_pred)

    loss.__name__ = "<b>`x`\x1b"
    audit = regression({"a": 200}, metric=loss)
    assert audit.metric_title == "mean loss (<b>`x`\\x1b)"
    assert audit.metric_title in read(audit)


@given(
    text=st.text(r"a1 .)-+=_*`~[]()<>&#!|\$:@w", min_size=1).map(str.strip).filter(bool)
)
def test_markdown_escaping_round_trips(parse_markdown, text):
    page = parse_markdown(f"- {escape(text)}")
    assert page.text == " ".join(text.split())
    assert [tag for tag, _ in page.elements] == ["ul", "li"]


def test_markdown_disarms_what_hosts_add_to_it():
    shown = escape("$x$ www.a.org http://a :smile: {{ x }} age_group")
    assert shown == r"\$x\$ www\.a.org http\://a \:smile: &#123;&#123; x }} age_group"


@pytest.mark.parametrize(
    "values",
    [
        [1, "1", '"1"', 1.5, "1.5"],
        [True, "True"],
        [None, "(missing)", "g=(missing)", "None"],
        [None, "g=(missing)"],
        ["", " ", "  ", "a", "a ", " a", "a b", "a  b", "a\tb", "a\xa0b"],
        ["a\nb", "a\\nb", '"a\\nb"'],
        ["a", "a\u200b", "a\ufe0f"],
        ["\xe9", "e\u0301"],
        ["x" * 200 + end for end in "ab"],
        ["x" * 200 + middle + "y" * 200 for middle in "abc"],
        ["x" * 99 + a + "y" * 99 + b + "z" * 99 for a in "ab" for b in "ab"],
        ["x" * n for n in (200, 201, 202)],
    ],
)
def test_values_that_would_look_alike_do_not(counted, values):
    labels = counted(dict.fromkeys(values, (1, 0, 0))).group_labels
    looks = {" ".join(unicodedata.normalize("NFKC", x).split()) for x in labels}
    assert len(looks) == len(values)
    assert all(0 < len(label) < 70 for label in labels)


VALUES = st.one_of(st.none(), st.integers(0, 1), st.text('a1, "\\=\n', max_size=4))


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, unique=True))
def test_distinct_groups_get_distinct_names(groups):
    labels = Labels(["a", "b"], groups)
    names = {labels[i] for i in range(len(groups))}
    assert len(names) == len(groups)
    assert all(name == printable(name) for name in names)


def test_a_value_that_does_not_speak_for_itself_gets_its_attribute():
    features = {
        "sex": ["F", None],
        "age": [20, 40],
        "smoker": [0, 1],
        "insured": ["yes", "no"],
    }
    audit = audit_predictions(
        [1, 1], [1, 0], [1, 1], group_features=features, group_bins={"age": [30, 50]}
    )
    assert audit.group_labels == (
        "F, age < 30, smoker=0, insured=yes",
        "sex=(missing), age in [30, 50), smoker=1, insured=no",
    )
