PYTHON ?= python3
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
else
BIN := .venv/bin
endif

# Compiling every installed module takes most of pip's time. Python instead compiles the few that
# are imported, and must be allowed to keep them.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs coverage gpu

demo: .venv/installed
	$(BIN)/fbeta tune examples/digits.csv
	$(BIN)/fbeta decide examples/digits.csv

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A warning, such as that of a broken link, fails the build. Open build/html/index.html.
docs: .venv/installed-docs
	rm -rf build/html docs/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/html

# Coverage cannot see inside compiled kernels, so they run as Python here.
coverage: .venv/installed-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q -n auto --cov

# On a machine with a CUDA card: check the kernels against the host, and then time them.
gpu: .venv/installed-gpu
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch finds no CUDA card'"
	$(BIN)/pytest -q tests/cuda
	$(BIN)/python benchmarks/gpu.py

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/installed .venv/installed-docs

.venv/installed-docs: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --editable ".[docs]"
	touch $@ .venv/installed

.venv/installed-gpu: .venv/installed-dev
	$(INSTALL) rankseg
	touch $@
