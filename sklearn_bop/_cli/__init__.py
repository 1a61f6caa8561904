"""The command ``sklearn-bop``."""

from sklearn_bop._cli.run import main

__all__ = ["main"]
