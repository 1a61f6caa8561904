"""How often the bounds on a span of thresholds miss a known gain.

Each group is an independent run. Its true gain comes from ten million rows.
"""

import argparse

import numpy as np
from scipy.special import expit

from sklearn_bop import audit_predictions

SPANS = [(0.05, 0.3), (0.18, 0.22), (0.01, 0.9)]
# How far the blind model's logit is off: by a constant, and by noise.
ERRORS = {"shifted": (0.5, 0.0), "noisy": (0.0, 0.5), "nearly the same": (0.05, 0.0)}


def audit(rng, n_groups, n, span, error):
    logit = rng.normal(-1.8, 1, n_groups * n)
    risk = expit(logit)
    blind = expit(logit + rng.normal(*error, len(logit)))
    y, groups = rng.random(len(risk)) < risk, np.arange(len(risk)) // n
    return audit_predictions(y, blind, risk, group_features=groups, threshold=span)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    print("| Span | Blind model | Rows | Judged | Low too high | High too low |")
    print("|---|---|--:|--:|--:|--:|")
    for span in SPANS:
        for name, error in ERRORS.items():
            truth = np.mean([audit(rng, 1, 10**6, span, error).bop for _ in range(10)])
            for n in (400, 2000):
                groups = audit(rng, runs, n, span, error)._results.groups
                low, high = (groups.method.bounds(0.05, end) for end in (True, False))
                shares = groups.judged, low > truth, high < truth
                cells = " | ".join(f"{share.mean():.1%}" for share in shares)
                print(
                    f"| {span[0]} to {span[1]} | {name} | {n:,} | {cells} |", flush=True
                )


if __name__ == "__main__":
    main()
