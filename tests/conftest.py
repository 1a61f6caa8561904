import pytest
from sklearn.linear_model import LogisticRegression

from sklearn_bop import PersonalizationAuditor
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
