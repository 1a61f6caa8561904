import json
import re
import warnings
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sklearn.linear_model import LogisticRegression

from sklearn_bop import Audit, AuditWarning, PersonalizationAuditor, audit_predictions
from sklearn_bop._tally.parts import Placebos
from sklearn_bop.datasets import make_personalization


@pytest.fixture(scope="session")
def train():
    return make_personalization(1500, random_state=0)


@pytest.fixture(scope="session")
def test():
    return make_personalization(1500, random_state=1)


@pytest.fixture(scope="session")
def auditor():
    """Make an auditor of the synthetic data's two attributes."""

    def make(model=None, group_features=("sex", "age_group"), **settings):
        model = LogisticRegression() if model is None else model
        return PersonalizationAuditor(model, group_features=group_features, **settings)

    return make


@pytest.fixture(scope="session")
def counted():
    """Audit {value or tuple: (rows, wins, losses)}, with any provenance."""

    def build(groups, attributes=("g",), source="predictions", fallback=(), **settings):
        template = audit_predictions([1], [1], [1], group_features=["a"])
        document = json.loads(template.to_json())
        document.update(attributes=list(attributes), source=source, **settings)
        document.update(class_pair=None, selective=bool(fallback))
        document["groups"] = [
            {
                "group": list(key) if isinstance(key, tuple) else [key],
                "fallback": key in fallback,
                "sums": {"n": n, "wins": wins, "losses": losses, "blind_errors": wins},
            }
            for key, (n, wins, losses) in groups.items()
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The JSON records", AuditWarning)
            return Audit.from_json(json.dumps(document))

    return build


@pytest.fixture(scope="session")
def regression():
    """Audit groups of these sizes, whose error the personalized model halves."""

    def build(sizes, scale=1.0, metric="squared_error", **settings):
        groups = np.repeat(list(sizes), list(sizes.values()))
        errors = scale * np.linspace(1, 2, len(groups))
        return audit_predictions(
            0 * errors,
            errors,
            errors / 2,
            group_features=groups,
            metric=metric,
            **settings,
        )

    return build


@pytest.fixture(scope="session")
def decided():
    """Audit {group: {(truth, blind, personalized): rows}}."""

    def build(groups, **settings):
        rows = [
            (group, *kind)
            for group, cells in groups.items()
            for kind, n in cells.items()
            for _ in range(n)
        ]
        names, *columns = map(list, zip(*rows, strict=True))
        return audit_predictions(*columns, group_features={"g": names}, **settings)

    return build


@pytest.fixture(scope="session")
def amended():
    """Give an audit placebo gains, a row for each group, or another provenance."""

    def amend(audit, placebos=None, **origin):
        results = audit._results
        tally = results.tally
        if placebos is not None:
            tally = tally.having(Placebos(np.array(placebos, dtype=float)))
        provenance = replace(results.provenance, **origin)
        return Audit(replace(results, tally=tally, provenance=provenance))

    return amend


@pytest.fixture(scope="session")
def codes():
    """List the codes of an audit's caveats, as its JSON has them."""
    return lambda audit: json.loads(audit.to_json())["caveat_codes"]


class Page(HTMLParser):
    """What a browser makes of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.rows, self.css, self._text, self._open = [], [], "", [], []
        self.feed(html)
        assert not self._open

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag != "meta":
            self._open.append(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag
        if tag not in ("span", "strong", "bdi", "b", "code"):
            self._text.append(" ")

    def handle_data(self, data):
        if "style" in self._open:
            self.css += re.sub(r"/\*.*?\*/", "", data)
            return
        self._text.append(data)
        if {"td", "th"} & set(self._open):
            self.rows[-1][-1] += data

    @property
    def text(self):
        return " ".join("".join(self._text).split())

    @property
    def tags(self):
        return {tag for tag, _ in self.elements}


def _from_markdown(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Page(parser.render(text))


@pytest.fixture(scope="session")
def parse_html():
    return Page


@pytest.fixture(scope="session")
def parse_markdown():
    return _from_markdown


@pytest.fixture(params=["text", "markdown", "html", "notebook"])
def read(request):
    """Return the words that a reader sees, in each format in turn."""
    return {
        "text": lambda audit: " ".join(str(audit).split()),
        "markdown": lambda audit: _from_markdown(audit.to_markdown()).text,
        "html": lambda audit: Page(audit.to_html()).text,
        "notebook": lambda audit: Page(audit._repr_html_()).text,
    }[request.param]
