# Each target sets up what it needs in .venv. All it takes is Python 3.11 or later.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-fast lint docs benchmarks clean

demo: .venv/installed
	mkdir -p out
	$(BIN)/jaccal impute data/yrbss.csv -o out/yrbss.csv --report out/yrbss.html

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-fast: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not slow" \
		--ignore tests/flows --ignore tests/jobs --ignore tests/releases

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs out/site

# DATA is the folder that docs/benchmarks.md describes. With QUICK=1, it needs none.
benchmarks: .venv/installed-benchmarks
	$(BIN)/python benchmarks/run.py $(DATA) $(if $(QUICK),--quick) $(if $(ONLY),--only $(ONLY))

clean:
	rm -rf .venv out build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dask,postgres,s3,sftp,dev]'
	touch $@ .venv/installed

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
