"""Count how often a blend of tree models serves someone, where the truth is known.

    python benchmarks/shuffle_rates.py [--runs 100]

Mixing in any second forest helps, so only the shuffles keep a blend from serving people
on noise. The tables of people are those of `designs/models.py`.
"""

import argparse
import warnings

import numpy as np
from designs.models import cases, forest
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from sklearn_bop import AuditWarning, PersonalizationAuditor, SelectivePersonalizer


def tree(rng):
    seed = rng.integers(2**31)
    return DecisionTreeClassifier(min_samples_leaf=5, max_features=3, random_state=seed)


def serves_someone(rng, model, attribute, frozen):
    auditor = PersonalizationAuditor(model(rng), group_features=0, metric="brier")
    if frozen:
        auditor = FrozenEstimator(auditor.fit(*cases(rng, attribute, 2000)))
    blend = SelectivePersonalizer(auditor, rule="blend", cv=None if frozen else 3)
    return bool(blend.fit(*cases(rng, attribute, 3000)).personalized_groups_)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", AuditWarning)
    print("| Attribute | Forest, held out | Tree, out of fold |\n|---|--:|--:|")
    for attribute in "coin", "follows age", "matters", "few need it":
        cells = []
        for model, frozen in (forest, True), (tree, False):
            rng = np.random.default_rng(1)
            found = [serves_someone(rng, model, attribute, frozen) for _ in range(runs)]
            cells.append(f"{sum(found)} of {runs}")
        print(f"| {attribute} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
