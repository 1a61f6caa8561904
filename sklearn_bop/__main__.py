"""Run the command as ``python -m sklearn_bop``."""

from sklearn_bop._cli import launch

if __name__ == "__main__":
    raise SystemExit(launch())
