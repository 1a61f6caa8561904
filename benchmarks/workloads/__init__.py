"""The rows of the speed benchmark. Run them with benchmarks/speed.py."""
