"""No behaviour depends on the words of a caveat."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator

from sklearn_bop import SelectivePersonalizer, audit_attributes
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import main
from sklearn_bop._cli.gate import meets

REQUIREMENTS = "certified not-refuted negligible helps-on-average personalized blind"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")


def outcome(audit):
    """Return all that a program can act on."""
    advice, copy = audit.recommendation, pickle.loads(pickle.dumps(audit))
    return {
        "codes": json.loads(copy.to_json())["caveat_codes"],
        "advice": (advice.action, advice.needing, advice.harmed, advice.blockers),
        "stored": (copy == audit, copy.recommendation.action),
        "verdict": (audit.verdict, audit.approximate),
        "gates": [meets(audit, name) for name in REQUIREMENTS.split()],
    }


@pytest.fixture
def behaviour(auditor, train, test, counted, decided, amended, tmp_path):
    """Return a function that meets caveats of every severity and origin."""
    rows = pd.DataFrame({"patient_id": np.arange(400) // 20, "sex": "F", "y": 1})
    rows.assign(old=0, new=1).to_csv(tmp_path / "stacked.csv", index=False)
    command = [str(tmp_path / "stacked.csv"), "--target", "y", "--groups", "sex"]
    command += ["--blind", "old", "--personalized", "new", "--require", "certified"]

    def observe():
        plain = auditor(random_state=0).fit(*train)
        clustered = auditor(random_state=0).fit(*train, clusters=np.arange(1500) // 3)
        suspect, gains = clustered.audit(*test), counted({"a": (1000, 200, 50)})
        audits = [
            plain.audit(*train),
            suspect,
            suspect.overrule("clusters_left_out"),
            suspect + plain.audit(*test),
            plain.audit(*test).by("sex"),
            amended(gains, np.full((1, 19), 0.2)),
            counted({"a": (1000, 200, 50), "few": (30, 0, 25)}, min_group_size=50),
            counted({"a": (1000, 50, 50)}, margin=0.05),
            decided(
                {"a": {(1, 1, 0): 38, (1, 0, 0): 62, (0, 1, 0): 172, (0, 0, 0): 728}}
            ),
        ]
        selective = [
            SelectivePersonalizer(FrozenEstimator(twins)).fit(*test)
            for twins in (plain, clustered)
        ]
        table = audit_attributes(auditor(random_state=0), *train, *train).by_attribute
        return {
            "audits": list(map(outcome, audits)),
            "served": [model.personalized_groups_ for model in selective],
            "attributes": table["action"].tolist(),
            "statuses": [
                main(["audit", *command, *flags])
                for flags in ([], ["--overrule", "repeated_ids"])
            ],
        }

    return observe


def test_rewording_every_caveat_changes_no_behaviour(behaviour, monkeypatch):
    expected, make, reworded = behaviour(), Caveat.__init__, set()
    assert expected["statuses"] == [1, 0]
    assert expected["served"][0] != expected["served"][1] == []

    def reword(self, code, severity, text, brief="", remedy=""):
        reworded.add(code)
        make(self, code, severity, "Some words.", "a few words", "Do something.")

    monkeypatch.setattr(Caveat, "__init__", reword)
    assert behaviour() == expected
    assert len(reworded) >= 10
