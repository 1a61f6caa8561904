"""Count how often each action is recommended, where the right one is known.

    python benchmarks/actions.py [--runs 200] [offsets advice sampling models ...]

In the table "offsets", the outcome follows a score, which the blind model knows but for
each group's offset. The personalized model adds offsets of its own, right or wrong.
Every group's true gain is measured on two million rows, and the wrong actions follow
from those gains. Each other table is a module of `designs`.
"""

import argparse
import pkgutil
import warnings
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sklearn_bop import AuditWarning, audit_predictions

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


def print_row(name, looks, right, wrong):
    """Print the last advice of each run. A run is wrong if any of its looks is."""
    last = Counter(actions[-1] for actions in looks)
    counts = [last[action] for action in ACTIONS]
    counts.append(sum(last[action] for action in right))
    counts.append(sum(not set(wrong).isdisjoint(actions) for actions in looks))
    cells = (f"{number / len(looks):.0%}" for number in counts)
    print(f"| {name} | {len(looks)} | {' | '.join(cells)} |", flush=True)


def print_offsets(runs):
    for name, design in DESIGNS.items():
        for kind in KINDS:
            wrong, rng = wrong_actions(design, kind), np.random.default_rng(1)
            looks = [[one_look(design, kind, rng)] for _ in range(runs)]
            print_row(f"{name}; {kind}", looks, design.right, wrong)
            # A sequential audit needs a bounded loss.
            if kind != "regression":
                looks = [every_look(design, kind, rng) for _ in range(runs // 2)]
                print_row(f"{name}; {kind}, {LOOKS} looks", looks, design.right, wrong)


def print_designs(module, runs):
    for name, draw_audit, right, wrong in import_module(f"designs.{module}").DESIGNS:
        rng = np.random.default_rng(1)
        looks = [[draw_audit(rng).recommendation.action] for _ in range(runs)]
        print_row(name, looks, right, wrong)


def main():
    folder = Path(__file__).with_name("designs")
    modules = [module.name for module in pkgutil.iter_modules([str(folder)])]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("tables", nargs="*", default=["offsets", *modules])
    args = parser.parse_args()
    warnings.simplefilter("ignore", AuditWarning)
    header = ["Truth", "Runs", *ACTIONS, "Right", "Wrong"]
    for table in args.tables:
        print(f"\n{table}\n\n| {' | '.join(header)} |\n|---|{'--:|' * 8}")
        if table == "offsets":
            print_offsets(args.runs)
        else:
            print_designs(table, args.runs)


if __name__ == "__main__":
    main()
