"""Draw the gain plot that the README shows.

Usage: python examples/gain_plot.py [PATH]
"""

import argparse

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from sklearn_bop import PersonalizationAuditor
from sklearn_bop.datasets import make_personalization
from sklearn_bop.plot import GainDisplay

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Draw the README's gain plot.")
    parser.add_argument(
        "path", nargs="?", default="gain.png", help="the image to write"
    )
    path = parser.parse_args().path

    X, y = make_personalization(random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.5, random_state=0
    )
    auditor = PersonalizationAuditor(
        LogisticRegression(), group_features=["sex", "age_group"]
    ).fit(X_train, y_train)
    display = GainDisplay.from_estimator(auditor, X_test, y_test)
    display.figure_.savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.15)
