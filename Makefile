PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest bench figures

demo: .venv/installed
	$(BIN)/sim2real demo --out out/demo.gif --overwrite

test: .venv/installed-dev
	$(MAKE) -j2 lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.commands

figures: .venv/installed-dev
	$(BIN)/python -m benchmarks.headline out/figures $(PARTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
