"""Count how often each action is recommended, where the right one is known.

    python benchmarks/actions.py [--runs 200]

The outcome follows a score, which the blind model knows but for each group's offset.
The personalized model adds offsets of its own, right or wrong. Every group's true gain
is measured on two million rows, and the wrong actions follow from those gains. The
table is that of docs/findings.md.
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sklearn_bop import audit_predictions

ACTIONS = "blind", "either", "personalized", "selective", "undecided"
KINDS = {
    "decisions": "accuracy",
    "probabilities": "brier",
    "regression": "squared_error",
}
SHARES = np.array([0.4, 0.3, 0.245, 0.03, 0.025])
ROWS, LOOKS = 10_000, 10


class Design(NamedTuple):
    """Each group's true offset, the personalized model's, and the right actions."""

    true: tuple
    used: tuple
    right: tuple


DESIGNS = {
    "A useless attribute": Design(
        (0,) * 5, (0.05, -0.05, 0.05, -0.15, 0.15), ("blind",)
    ),
    "2.5% need it": Design(
        (0, 0, 0, 0, 3), (0.02, -0.02, 0.02, 0.1, 3), ("personalized", "selective")
    ),
    "3% are harmed behind a gain": Design(
        (1, -1, 1, 0, -1), (1, -1, 1, 2.5, -1), ("selective",)
    ),
    "A plain gain": Design((1, -1, 1, -1, 1), (1, -1, 1, -1, 1), ("personalized",)),
}


def draw(design, kind, n, rng):
    group = rng.choice(len(SHARES), n, p=SHARES)
    blind = 1.5 * rng.normal(size=n)
    truth, personalized = (blind + np.take(x, group) for x in design[:2])
    if kind == "regression":
        return group, truth + 1.5 * rng.normal(size=n), blind, personalized
    y = 1 * (rng.random(n) < expit(truth))
    if kind == "decisions":
        return group, y, 1 * (blind > 0), 1 * (personalized > 0)
    return group, y, expit(blind), expit(personalized)


def audit(design, kind, n, rng, **settings):
    group, *rows = draw(design, kind, n, rng)
    return audit_predictions(
        *rows, group_features=group, metric=KINDS[kind], **settings
    )


def wrong_actions(design, kind):
    """Name the actions whose claims the true gains contradict."""
    impact = (truth := audit(design, kind, 2_000_000, np.random.default_rng(0))).impact
    gains = truth.by_group["gain"]
    shares = truth.by_group["n"] / truth.by_group["n"].sum()
    needed, wrong = gains.max() > impact.margin, set()
    if needed:
        wrong |= {"blind", "either"}
    if gains.min() < -impact.margin or (shares @ gains < 0 and not needed):
        wrong |= {"personalized", "either"}
    if design.true == (0,) * 5:
        wrong |= {"personalized", "either", "selective"}
    return wrong


def one_look(design, kind, rng):
    return audit(design, kind, ROWS, rng).recommendation.action


def every_look(design, kind, rng):
    """List the advice after each batch of a sequential audit."""
    total, actions = 0, []
    for _ in range(LOOKS):
        total += audit(design, kind, ROWS // 4, rng, sequential=True)
        actions.append(total.recommendation.action)
    return actions


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    header = ["Truth", "Audit of", *ACTIONS, "Right", "Wrong"]
    print(f"| {' | '.join(header)} |\n|---|---|{'--:|' * 7}")
    for name, design in DESIGNS.items():
        for kind in KINDS:
            wrong, rng = wrong_actions(design, kind), np.random.default_rng(1)
            tables = {kind: [[one_look(design, kind, rng)] for _ in range(runs)]}
            # A sequential audit needs a bounded loss.
            if kind != "regression":
                looks = [every_look(design, kind, rng) for _ in range(runs // 2)]
                tables[f"{kind}, {LOOKS} looks"] = looks
            for label, found in tables.items():
                last = Counter(actions[-1] for actions in found)
                counts = [last[action] for action in ACTIONS]
                counts.append(sum(last[action] for action in design.right))
                # With repeated looks, a run is wrong if any of its looks is.
                counts.append(sum(bool(wrong & set(actions)) for actions in found))
                cells = (f"{number / len(found):.0%}" for number in counts)
                print(f"| {name} | {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
