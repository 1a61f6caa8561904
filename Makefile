# Each target installs what it needs into .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One thread per test process: the suite runs a process per core.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/python -m pytest
# The markers of the tests that `make test` runs, and of those for other versions.
SELECT = not slow and not release
LIBRARIES = libraries and not slow

.PHONY: demo test test-release test-slow test-oldest test-newest test-survival lint docs clean
.PRECIOUS: $(VENV)/.group-%

demo: $(VENV)/.package
	@mkdir -p build
	@$(BIN)/sklearn-bop demo --html build/demo.html

test: $(VENV)/.group-test
	$(PYTEST) -n auto --maxprocesses 4 --dist loadfile -m "$(SELECT)"

# What each release stored still opens, and the last one's examples still run.
test-release: $(VENV)/.group-test
	$(PYTEST) -m release tests/release

# Long simulations and property tests, a Dask cluster, and Spark (Java 17 or later).
test-slow: $(VENV)/.group-test $(VENV)/.group-spark
	$(PYTEST) -m slow --strict-examples

# dcurves holds pandas back to version 2, so only this environment has it.
test-oldest:
	PIP_CONSTRAINT=$(CURDIR)/.ci/oldest.txt $(MAKE) .venv-oldest/.group-dcurves test \
		VENV=.venv-oldest SELECT="($(LIBRARIES)) or dcurves"

# An example that uses something deprecated fails here. Delete .venv-newest to upgrade it.
NEWEST_PYTHON ?= $(shell .ci/newest-python)
test-newest:
	PYTEST_ADDOPTS=--strict-examples $(MAKE) test \
		VENV=.venv-newest SELECT="$(LIBRARIES)" PYTHON="$(NEWEST_PYTHON)"

# scikit-survival pins scikit-learn and lifelines pins pandas, so they get an environment.
test-survival:
	$(MAKE) .venv-survival/.group-survival VENV=.venv-survival
	OMP_NUM_THREADS=1 .venv-survival/bin/python -m pytest -m survival \
		tests/estimators/test_survival_libraries.py

lint: $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.group-docs
	$(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build

clean:
	rm -rf .venv .venv-oldest .venv-newest .venv-survival build docs/_build docs/generated

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[cli,plot]"
	@touch $@

$(VENV)/.group-%: $(VENV)/.package
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@
