"""Run an audit in an environment that has only the required dependencies."""

import re
from importlib.resources import files
from importlib.util import find_spec

from sklearn.linear_model import LogisticRegression

import sklearn_bop
from sklearn_bop.datasets import make_personalization

assert not any(map(find_spec, ["matplotlib", "pandas", "polars"]))
assert "site-packages" in sklearn_bop.__file__
assert files("sklearn_bop").joinpath("py.typed").is_file()

train, test = (make_personalization(as_frame=False, random_state=s) for s in (0, 1))
auditor = sklearn_bop.PersonalizationAuditor(
    LogisticRegression(), group_features=[0, 1]
)
audit = auditor.fit(*train).audit(*test)
assert audit.verdict == "refuted"
assert all("REFUTED" in text for text in (audit.to_markdown(), audit.to_html()))
# The templates and the style sheet are package data, which a wheel can leave out.
assert re.search(r"<style[^>]*>[^<]*color:", audit.to_html())
assert "<svg" in audit.to_html()
assert sklearn_bop.Audit.from_json(audit.to_json()) == audit
assert len(sklearn_bop.plan_sample_size(audit, gain=0.1).n_required) == 6
try:
    audit.to_frame()
except ImportError as error:
    message = str(error)
assert "sklearn-bop[pandas]" in message
print(str(audit).splitlines()[0])
