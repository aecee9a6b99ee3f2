PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install starters constraints

demo: .venv/.base
	$(BIN)/msofa demo

# The two test processes fill two cores, so more threads in each would only wait for each other.
test: .venv/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.base

# Fits the shipped models again. DATA is the folder that holds the four open downloads.
DATA ?= ../shared/data
starters: .venv/.base
	for kind in msofa plus; do \
		$(BIN)/msofa fit $(addprefix $(DATA)/,challenge-2012 mimic-iv-demo mimic-iii-demo eicu-demo) \
			--kind $$kind --outcome hospital --out coefficients/starters/$$kind.json || exit; \
	done

# Pins every dependency anew, for all supported Pythons. Needs uv.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate -q -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/.base
