"""Regenerate the paper's Table 3, Figures 1 to 5 and both corollaries.

Usage: python benchmarks/reproduce_paper.py DATA_FOLDER [--hsls FILE] [--output FOLDER]

It prints the tables of README.md and saves its images.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from paper_protocols import audit_adult, audit_compas, audit_hsls

from sklearn_bop import max_attributes, minimax_bounds, simulate
from sklearn_bop.plot import LimitsDisplay, SimulationDisplay

# Groups, accuracy (personalized, blind), Table 3's BoP and its worst group.
PUBLISHED = {
    "Adult": (
        141,
        (0.799652, 0.718709),
        -0.10,
        "Private, HS-grad, Married-civ-spouse, Tech-support, Husband, White, Male, "
        "United-States",
    ),
    "COMPAS": (9, (0.676623, 0.682468), -0.09, "Asian, Male"),
    "HSLS": (87, (0.732064, 0.725362), -0.11, "1, 2, 1, 3"),
}
CURVE_SIZES = np.unique(np.geomspace(10, 1000, 23).round())
GRID_SIZES = [10, 20, 50, 100, 200, 500, 1000]
GRID_THRESHOLDS = [-0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2]
THRESHOLD = -0.15
EVERYONE = 8e9


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def table_3(audits):
    rows = []
    for name, audit in audits.items():
        n_groups, accuracies, bop, worst = PUBLISHED[name]
        table = audit.by_group
        ours = [
            np.average(table[model][table["n"] > 0], weights=table["n"][table["n"] > 0])
            for model in ("personalized", "blind")
        ]
        # The paper prints one resample of 1,000 rows per group; this is its law.
        resample = simulate(audit, 1000, method="exact")
        mean = audit.bop + resample.bias[0]
        sd = np.sqrt(resample.mse[0] - resample.bias[0] ** 2)
        wins, losses, n = (table[column][0] for column in ("wins", "losses", "n"))
        rows += [
            [name, "Groups", n_groups, len(table["n"])],
            [name, "Accuracy, personalized", accuracies[0], f"{ours[0]:.6f}"],
            [name, "Accuracy, blind", accuracies[1], f"{ours[1]:.6f}"],
            [name, "BoP of a resample", f"{bop:.2f}", f"{mean:.3f} ± {sd:.3f}"],
            [
                name,
                "BoP of the test half",
                "",
                f"{wins - losses}/{n} = {audit.bop:.4f}",
            ],
            [name, "Worst group", worst, ", ".join(map(str, audit.worst_group))],
            [name, "Verdict", "", audit.verdict],
        ]
    print_table(["Data", "Quantity", "Published", "Ours"], rows)


def panels(n_rows, n_columns, size=(4.6, 3.7)):
    figure = Figure((size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False)


def title(name, audit):
    n_groups = len(audit.by_group["n"])
    part = " subset" if n_groups != PUBLISHED[name][0] else ""
    return f"{name}{part}, {n_groups} groups"


def figure_1():
    figure, axes = panels(1, 2)
    rows = []
    for ax, n_groups in zip(axes.flat, (87, 9), strict=True):
        LimitsDisplay(n_groups=n_groups, separation=0.1).plot(ax, kind="rows")
        bounds = [
            minimax_bounds(n_samples=m * n_groups, n_groups=n_groups, separation=0.1)
            for m in range(1, 1000)
        ]
        rows.append(
            [
                n_groups,
                1 + sum(bound.error_lower > 0.5 for bound in bounds),
                1 + sum(bound.error_lower_sharp > 0.5 for bound in bounds),
            ]
        )
    print_table(["Groups", "Rows for Theorem 1 to reach 1/2", "The sharp bound"], rows)
    return figure


def figures_2_to_5(audits):
    errors, error_axes = panels(len(audits), 2)
    squared, mse_axes = panels(1, len(audits), size=(4.0, 4.2))
    rows = []
    for i, (name, audit) in enumerate(audits.items()):
        drawn = simulate(
            audit, CURVE_SIZES, epsilon=THRESHOLD, n_simulations=100, random_state=0
        )
        exact = simulate(audit, CURVE_SIZES, epsilon=THRESHOLD, method="exact")
        grid = simulate(audit, GRID_SIZES, epsilon=GRID_THRESHOLDS, method="exact")

        left, right = error_axes[i]
        SimulationDisplay(drawn).plot(left)
        left.plot(CURVE_SIZES, exact.error_rate, "k--", linewidth=1, label="Exact")
        left.legend(fontsize="small")
        SimulationDisplay(grid).plot(right, kind="heatmap")
        SimulationDisplay(drawn).plot(mse_axes[0, i], kind="mse")
        for ax in (left, right, mse_axes[0, i]):
            ax.set_title(title(name, audit))

        at = np.searchsorted(CURVE_SIZES, [10, 100, 1000])
        upper = [bound.mse_upper_paper for bound in exact.bounds]
        lower = [bound.mse_lower for bound in exact.bounds]
        rows.append(
            [
                title(name, audit),
                ", ".join(f"{rate:.3g}" for rate in exact.error_rate[at, 0]),
                ", ".join(f"{mse:.3g}" for mse in exact.mse[at]),
                f"{(exact.mse > upper).sum()} of {len(upper)}",
                f"{(exact.mse < lower).sum()} of {len(lower)}",
            ]
        )
    header = ["Data", "Error rate at m = 10, 100, 1000", "MSE there"]
    print_table([*header, "Sizes above upper bound", "Below lower bound"], rows)
    return errors, squared


def corollaries():
    figure, axes = panels(1, 3, size=(4.8, 3.9))
    curve, testing, estimating = axes.flat
    LimitsDisplay(n_samples=EVERYONE, separation=0.01).plot(curve)
    sizes = [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, EVERYONE]
    LimitsDisplay(n_samples=sizes).plot(testing, kind="heatmap")
    LimitsDisplay(n_samples=sizes, mse=[1e-4, 4e-4, 1 / 400, 1e-2]).plot(
        estimating, kind="heatmap"
    )
    testing.set_title("Corollary 1: testing")
    estimating.set_title("Corollary 2: estimating")

    def bound(k):
        return f"{minimax_bounds(n_samples=EVERYONE, n_groups=2**k).error_lower:.4f}"

    def limit(**target):
        return max_attributes(EVERYONE, **target)

    rows = [
        ["Theorem 1 at k = 18", 0.12, bound(18)],
        ["Theorem 1 at k = 19", 0.97, bound(19)],
        ["Largest k for testing, separation 0.01", 19, limit(separation=0.01)],
        ["The same by the sharp bound", "", limit(separation=0.01, sharp=True)],
        ["Largest k for estimating, MSE 1/400", 25, limit(mse=1 / 400)],
    ]
    print_table(["Quantity", "Published", "Ours"], rows)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder for Adult and COMPAS")
    parser.add_argument("--hsls", type=Path, help="the HSLS:09 student file")
    parser.add_argument("--output", type=Path, default=Path("build/paper"))
    args = parser.parse_args(arguments)

    start = time.perf_counter()
    audits = {"Adult": audit_adult(args.data), "COMPAS": audit_compas(args.data)}
    if args.hsls is None:
        print("HSLS is left out. To include it, pass its file with --hsls.\n")
    else:
        audits["HSLS"] = audit_hsls(args.hsls)
        if (found := len(audits["HSLS"].by_group["n"])) != PUBLISHED["HSLS"][0]:
            print(
                f"This HSLS file has {found} groups, not {PUBLISHED['HSLS'][0]}, so it "
                "cannot give the paper's numbers.\n"
            )

    table_3(audits)
    figures = {"bound": figure_1()}
    figures["error-rate"], figures["mse"] = figures_2_to_5(audits)
    figures["corollaries"] = corollaries()
    args.output.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(args.output / f"paper-{name}.png", dpi=100)
    print(f"Images are in {args.output}. Took {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    main()
