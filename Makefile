# Each target sets up what it needs in .venv. Name another interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench

demo: .venv/.core
	$(BIN)/epistore demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="windows cameras"` runs some of them.
bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) -e .
	touch $@

.venv/.dev: .venv/.core
	$(PIP) torch==2.13.0
	$(PIP) -e '.[all,dev]'
	touch $@
