PYTHON ?= python3
BIN := .venv/bin
TESTS := not slow

.PHONY: demo test test-all lint docs tables wheel

demo: .venv/installed
	$(BIN)/prl demo --out runs/demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -q -m "$(TESTS)"

test-all:
	$(MAKE) test TESTS=

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

tables: .venv/installed-dev
	$(BIN)/python docs/scripts/fill.py

wheel: .venv/installed
	.ci/wheel

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "prl_keras needs Python 3.11 or newer.")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
