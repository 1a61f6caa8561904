"""What the plots share."""

import pytest

from sklearn_bop import AuditWarning, audit_attributes, audit_envy
from sklearn_bop.plot import AttributesDisplay, EnvyDisplay


def test_audits_of_attributes_and_of_envy_on_training_rows_are_stamped(auditor, train):
    with pytest.warns(AuditWarning):
        audits = audit_attributes(auditor(), *train, *train)
    with pytest.warns(AuditWarning):
        envy = audit_envy(auditor().fit(*train), *train)
    for display in AttributesDisplay.from_audits(audits), EnvyDisplay.from_audit(envy):
        assert "VOID" in [text.get_text() for text in display.ax_.texts]
