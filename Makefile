# Each target installs what it needs into .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One thread per test process: the suite runs a process per core.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/python -m pytest

.PHONY: demo test test-release test-slow test-oldest test-newest lint docs clean
.PRECIOUS: $(VENV)/.group-%

demo: $(VENV)/.package
	@mkdir -p build
	@$(BIN)/sklearn-bop demo --html build/demo.html

test: $(VENV)/.group-test
	$(PYTEST) -n auto --maxprocesses 4 --dist loadfile -m "not slow and not release"

# Names, stored objects and results against the release, which comes from git history.
test-release: $(VENV)/.group-test $(VENV)/.group-release
	$(PYTEST) -m release tests/release

# Spark, which needs Java 17 or later, and a Dask cluster.
test-slow: $(VENV)/.group-test $(VENV)/.group-spark
	$(PYTEST) -m slow

test-oldest:
	PIP_CONSTRAINT=$(CURDIR)/.ci/oldest.txt $(MAKE) test VENV=.venv-oldest

# An example that uses something deprecated fails here. Delete .venv-newest to upgrade it.
NEWEST_PYTHON ?= $(shell .ci/newest-python)
test-newest:
	PYTEST_ADDOPTS=--strict-examples $(MAKE) test VENV=.venv-newest PYTHON="$(NEWEST_PYTHON)"

lint: $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.group-docs
	$(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build

clean:
	rm -rf .venv .venv-oldest .venv-newest build docs/_build docs/generated

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[cli,plot]"
	@touch $@

$(VENV)/.group-%: $(VENV)/.package
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@
