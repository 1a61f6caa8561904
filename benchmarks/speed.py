"""Measure speed and memory against peers, and print the figures of README.md.

Usage: python benchmarks/speed.py [FOLDER] [--only ROW ...]

FOLDER holds adult.data and adult.test. Missing files are downloaded into it.
"""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from workloads import (
    audits,
    censoring,
    command,
    curves,
    estimators,
    metrics,
    plans,
    sampling,
    scale,
    shuffles,
    tallies,
)
from workloads.measuring import Settings

ROWS = {
    "metricframe": tallies.against_metricframe,
    "pandas": tallies.against_pandas,
    "polars": tallies.against_polars,
    "numpy": tallies.without_pandas,
    "adult": audits.against_bootstrap,
    "by-group": audits.against_binomtest,
    "plan": plans.at_a_threshold,
    "jobs": audits.with_two_jobs,
    "fit": estimators.against_fitting_by_hand,
    "splits": estimators.with_more_splits,
    "placebos": estimators.against_placebos_by_hand,
    "shuffles": shuffles.against_twenty_predictions,
    "averaged": estimators.against_each_value,
    "each-attribute": estimators.against_each_attributes_fits,
    "review": estimators.against_a_reviews_fits,
    "scorer": estimators.against_predicting,
    "rows": scale.with_more_rows,
    "groups": scale.with_more_groups,
    "attributes": scale.with_twenty_attributes,
    "parquet": scale.from_parquet,
    "weights": sampling.with_weights,
    "clusters": sampling.with_clusters,
    "clustered-parquet": sampling.clusters_from_parquet,
    "auc": metrics.by_auc,
    "classes": metrics.with_more_classes,
    "subsets": metrics.of_subsets,
    "impact": metrics.of_impact,
    "curve": curves.against_one_audit,
    "span": curves.span_against_brier,
    "dcurves": curves.against_dcurves,
    "censored": censoring.against_scikit_survival,
    "censored-rows": censoring.with_more_rows,
    "command": command.against_a_polars_script,
    "wide-csv": command.training_on_a_wide_file,
}
PACKAGES = ["numpy", "scipy", "scikit-learn", "narwhals"]
PACKAGES += ["pandas", "polars", "duckdb", "fairlearn"]


def describe_machine():
    processor, listing = platform.processor(), Path("/proc/cpuinfo")
    if listing.exists():
        lines = listing.read_text().splitlines()
        names = (line.partition(": ")[2] for line in lines if "model name" in line)
        processor = next(names, processor)
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"Measured on {os.cpu_count()} cores of {processor or platform.machine()}, "
        f"{platform.system()}, Python {platform.python_version()}, {packages}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", nargs="?", help="the data folder (default: ~/scikit_learn_data)"
    )
    parser.add_argument(
        "--only", nargs="+", choices=ROWS, metavar="ROW", help=f"of: {', '.join(ROWS)}"
    )
    args = parser.parse_args()
    settings, all_met = Settings(args.folder), True
    print(describe_machine(), end="\n\n")
    print("| Work | Measured | Against | Measured | Result | Target | Met |")
    print("|---|--:|---|--:|---|---|---|", flush=True)
    for name in args.only or ROWS:
        for row in ROWS[name](settings):
            print("|", " | ".join([*row[:-1], "yes" if row.met else "**no**"]), "|")
            sys.stdout.flush()
            all_met &= row.met
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
