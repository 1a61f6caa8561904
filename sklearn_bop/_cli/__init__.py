"""The command ``sklearn-bop``."""

from sklearn_bop._cli.run import launch, main

__all__ = ["launch", "main"]
