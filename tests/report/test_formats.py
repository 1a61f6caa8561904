"""The layout of each format."""

import csv
import math
import re
import subprocess
import sys
from itertools import pairwise

import pytest

GROUPS = {"young": (1000, 200, 50), "old": (500, 20, 100), "rare": (3, 1, 0)}


def test_the_first_screen_is_short_and_holds_no_code(counted, read):
    audit = counted(GROUPS, ["age"], source="held_out")
    text, advice = read(audit), audit.recommendation
    first = re.split("Gain by group|Group Rows", text)[0]
    assert len(first.split()) <= 150
    assert not re.search(r"\w[=_]\w|\w\(", first)
    assert first.index(advice.reason) < first.index("old") < first.index("REFUTED")
    assert advice.next_step.startswith(re.search(r"Next:? (.*?\.)", first)[1])


def test_html_folds_the_method_away(counted, parse_html):
    html = counted(GROUPS).to_html()
    unfolded = parse_html(re.sub("<details>.*?</details>", "", html, flags=re.DOTALL))
    assert "McNemar" in html
    assert "McNemar" not in unfolded.text
    assert html.index("<dt>Next") < html.index("<figure>") < html.index("<table")


def test_printed_audit(counted):
    audit = counted(GROUPS, ["age"], source="held_out")
    _, _, table, *_ = str(audit).split("\n\n")
    words = " ".join(str(audit).split())
    low, high = (1000 * bound for bound in audit.bop_interval)
    interval = f"{math.floor(low) / 10} to {math.ceil(high) / 10}"
    assert f"is -16.0 points on 500 rows (90% interval {interval})" in words
    assert [line.split()[:3] for line in table.splitlines()] == [
        ["Group", "Rows", "Share"],
        ["old", "500", "33%"],
        ["young", "1,000", "67%"],
        ["(1", "small", "group)"],
    ]


def test_the_groups_that_do_not_fit_are_summed_up(counted, parse_markdown):
    large = {f"large {i}": (1000 + i, 60, 50) for i in range(27)}
    small = {f"small {i}": (10, i % 4, 1) for i in range(100)}
    rows = parse_markdown(counted(large | small).to_markdown()).rows
    assert [row[0] for row in rows[1:-2]] == [f"large {i}" for i in range(26, 1, -1)]
    assert [" ".join(row).split() for row in rows[-2:]] == [
        [
            "(2",
            "other",
            "groups)",
            "2,001",
            "7.1%",
            "94.0%",
            "95.0%",
            "120",
            "100",
            "+1.0",
        ],
        [
            "(100",
            "small",
            "groups)",
            "1,000",
            "3.5%",
            "85.0%",
            "90.0%",
            "150",
            "100",
            "+5.0",
            "too",
            "small",
        ],
    ]


def test_a_title_stays_text(counted, parse_markdown, parse_html):
    audit, title = counted(GROUPS), "Q3 </title><b>*x* $1 & $2"
    assert parse_markdown(audit.to_markdown(title)).text.startswith(
        f"{title} PERSONALIZE"
    )
    html = audit.to_html(title=title)
    assert "<title>Q3 &lt;/title&gt;&lt;b&gt;*x* $1 &amp; $2: PERSONALIZE" in html
    assert parse_html(html).text.count(title) == 2
    with pytest.raises(ValueError, match="title must be some text, but got 3"):
        audit.to_html(title=3)


def test_tables_agree_with_by_group(counted, parse_markdown, parse_html):
    audit = counted(GROUPS | {"rare": (11, 1, 0)})
    rows, expected = parse_markdown(audit.to_markdown()).rows, audit.by_group
    assert parse_html(audit.to_html()).rows == rows
    printed = [line.split() for line in str(audit).splitlines()]
    assert len(rows) == 4
    for row in rows[1:]:
        assert row[:5] + row[7:] in printed
        name, *cells, status = row
        i = expected["group"].index((name,))
        n, _, blind, personalized, wins, losses, gain, low, high = (
            float(re.sub("[,%]", "", cell)) for cell in cells
        )
        assert ((name,), status) == (expected["group"][i], expected["status"][i])
        assert [n, wins, losses] == [expected[k][i] for k in ("n", "wins", "losses")]
        assert [blind, personalized, gain] == pytest.approx(
            [100 * expected[k][i] for k in ("blind", "personalized", "gain")], abs=0.05
        )
        assert 0 <= 100 * expected["gain_low"][i] - low < 0.1
        assert 0 <= high - 100 * expected["gain_high"][i] < 0.1


def test_adult_fits_a_terminal(counted, shared_file):
    with shared_file("reference/adult-counts.csv").open() as file:
        header, *rows = csv.reader(file)
    audit = counted({tuple(r[:8]): tuple(map(int, r[8:])) for r in rows}, header[:8])
    lines = str(audit).splitlines()
    assert max(map(len, lines)) <= 88
    table_ends = max(i for i, line in enumerate(lines) if line.endswith("too small"))
    assert table_ends < 40
    assert len(lines) <= 70
    largest = audit.group_labels[audit.by_group["n"].argmax()]
    assert largest in " ".join(str(audit).split())
    assert "Not named: 136 groups" in " ".join(str(audit).split())


def test_wide_characters_and_long_words_fit_a_terminal(counted):
    groups = {("東" * 58, "x" * 500): (100, 0, 50), ("京", "y"): (10**9, 10**8, 0)}
    for line in str(counted(groups, ["a" * 300, "b"])).splitlines():
        assert len(line) + line.count("東") + line.count("京") <= 88


def test_reports_record_method_settings_and_version(
    counted, parse_markdown, parse_html
):
    audit = counted(GROUPS, alpha=0.01, epsilon=-0.02, sklearn_bop_version="0.0.1")
    for page in parse_markdown(audit.to_markdown()), parse_html(audit.to_html()):
        assert "exact McNemar test" in page.text
        assert (
            "metric='accuracy', epsilon=-0.02, alpha=0.01, min_group_size=0"
            in page.text
        )
        assert re.search(r"sklearn-bop \S+, from rows read by 0\.0\.1\.$", page.text)


def test_page_loads_nothing_and_runs_nothing(counted, parse_html):
    html = counted(GROUPS | {"Zoë": (9, 0, 0)}).to_html()
    page = parse_html(html)
    assert html.startswith("<!DOCTYPE html>")
    assert html.isascii()
    assert "Zoë" in page.text
    assert not page.tags & {"script", "link", "img", "iframe", "object", "a"}
    assert not re.search(r"url\(|@import|https?:|href|src=", html)


def test_notebook_styles_do_not_leak(counted, parse_html):
    page = parse_html(counted(GROUPS)._repr_html_())
    assert not page.tags & {"html", "head", "body"}
    assert not any("id" in attributes for _, attributes in page.elements)
    rules = re.findall(r"([^{}]+)\{", page.css)
    selectors = [s.strip() for rule in rules for s in rule.split(",")]
    outside = [s for s in selectors if not s.startswith(".sklearn-bop-report")]
    assert len(selectors) > 1
    assert [s.split()[0] for s in outside] == ["@container", "@media"]


def _lines(page, kind):
    return [
        (float(a["x1"][:-1]), float(a["x2"][:-1]))
        for tag, a in page.elements
        if tag == "line" and a.get("class") == kind
    ]


def test_chart_draws_bounds_to_scale(counted, parse_html):
    audit = counted({"a": (1000, 200, 50), "b": (500, 20, 100)}, epsilon=0.05)
    page, table = parse_html(audit.to_html()), audit.by_group
    zero, threshold = (
        _lines(page, "bop-zero")[0][0],
        _lines(page, "bop-threshold")[0][0],
    )
    drawn = [
        0.05 * (x - zero) / (threshold - zero)
        for b in _lines(page, "bop-bar")
        for x in b
    ]
    bounds = [table[k][i] for i in (0, 1) for k in ("gain_low", "gain_high")]
    assert drawn == pytest.approx(bounds, abs=1e-3)
    shapes = {a["d"] for _, a in page.elements if a.get("class") == "bop-mark"}
    assert len(shapes) == 2


def test_chart_gives_each_group_the_height_of_its_share(counted, parse_html):
    small = dict.fromkeys(range(50), (10, 1, 0))
    page = parse_html(
        counted(small | {"a": (1000, 200, 50), "b": (500, 20, 100)}).to_html()
    )
    blocks = [
        [float(a[key][:-1]) for key in ("y", "height", "width")]
        for _, a in page.elements
        if a.get("class") == "bop-block"
    ]
    assert [block[:2] for block in blocks] == [[0, 25], [25, 50], [75, 25]]
    widths = [16 * block[2] / blocks[0][2] for block in blocks]
    assert widths == pytest.approx([16, 15, 10], abs=0.02)


def test_chart_runs_an_unbounded_bar_off_both_ends(regression, parse_html):
    page = parse_html(regression({"big": 2000, "small": 15}).to_html())
    assert (0, 100) in _lines(page, "bop-bar")
    arrows = [t for t, a in page.elements if t == "path" and a["class"] == "bop-bar"]
    assert len(arrows) == 2


def test_chart_draws_each_shift_to_scale(decided, parse_html):
    cells = {(1, 1, 1): 10, (1, 0, 1): 30, (1, 0, 0): 10, (0, 0, 0): 50}
    page = parse_html(decided({"a": cells}).to_html())
    ((blind, personalized),) = _lines(page, "bop-move")
    zero, placed = _lines(page, "bop-zero")[-1][0], page.elements
    (observed,) = [
        float(parent["x"][:-1])
        for (_, parent), (_, child) in pairwise(placed)
        if child.get("class") == "bop-observed"
    ]
    drawn = [(x - zero) / (observed - zero) for x in (blind, personalized)]
    assert drawn == pytest.approx([0.1 / 0.5, 0.4 / 0.5], abs=1e-3)


def test_reports_stay_small_with_ten_thousand_groups(counted):
    audit = counted(dict.fromkeys(range(9999), (20, 3, 2)) | {"old": (900, 0, 90)})
    html = audit.to_html()
    assert len(str(audit).splitlines()) < 60
    assert len(audit.to_markdown().splitlines()) < 100
    assert len(audit._repr_html_()) < len(html) < 400_000
    assert "All 10,000 groups" in html
    assert "9,999 groups (99.6% of people) too small to judge" in html
    large = counted({i: (200, i % 9, 2) for i in range(10_000)}).to_html()
    assert len(large) < 400_000
    assert "Not named: 9,000 groups (9,000 inconclusive)" in large


def test_reports_need_no_optional_package():
    script = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "pandas", "skops"]))
from sklearn_bop import audit_predictions
audit = audit_predictions([1, 0], [1, 1], [1, 0], group_features=["a", "b"])
print(audit, audit.to_markdown())
assert "jinja2" not in sys.modules
print(audit.to_html())
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert result.stdout.count("UNDECIDED") == 4, result.stderr
