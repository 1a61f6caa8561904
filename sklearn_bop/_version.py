"""The version, which the build and the reports both read."""

__version__ = "0.3.0"
