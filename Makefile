PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q
# These drive an arm or a camera by the clock. They often wait, but must not be kept waiting, so
# they get a process of their own and all else gives way to it.
REAL_TIME := $(patsubst %,tests/test_%.py,capture deploy drivers feed gripper_driver guard obstacles)

# Otherwise each process that a test starts would compile torch and SciPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest pytest-real-time pytest-rest bench figures

demo: .venv/installed
	$(BIN)/sim2real demo --out out/demo.gif --overwrite

test: .venv/installed-dev
	$(MAKE) -j2 pytest-rest pytest-real-time lint

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice $(BIN)/mypy

pytest: .venv/installed-dev
	$(MAKE) -j2 pytest-rest pytest-real-time

pytest-real-time: .venv/installed-dev
	$(PYTEST) $(REAL_TIME)

pytest-rest: .venv/installed-dev
	nice env $(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder $(REAL_TIME:%=--ignore %)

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
