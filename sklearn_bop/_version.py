"""The version, which the build and the reports both read."""

__version__ = "0.2.0"
