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

# The instruction sets that NumPy would use on this processor, beyond those that it always needs.
WIDER_INSTRUCTIONS = $(shell $(BIN)/python -c \
	"import numpy; print(*numpy.show_config('dicts')['SIMD Extensions'].get('found', []))")
# OpenBLAS picks its kernels by the processor too. Beyond x86 it ignores this name.
PLAIN_PROCESSOR = NPY_DISABLE_CPU_FEATURES="$(WIDER_INSTRUCTIONS)" NUMBA_CPU_NAME=generic \
	OPENBLAS_CORETYPE=Nehalem
OLDEST ?= build/oldest
OLDEST_BIN := $(OLDEST)/$(notdir $(BIN))

.PHONY: demo quick test portable oldest lint docs coverage gpu spark

demo: .venv/installed
	@echo "The F1 that each approach gets on held-out rows of a random forest's scores."
	@echo "fbeta tune gives 'empirical' or 'plugin', from labels. fbeta decide needs none."
	$(BIN)/fbeta evaluate examples/digits.csv

# While editing: the contracts, the kernels against their twins, and what users have stored.
QUICK := tests/contracts tests/decide/test_exactness.py tests/tune/test_exactness.py \
	tests/calibrate tests/rule tests/released tests/test_architecture.py tests/test_public_interface.py

quick: .venv/installed-dev
	$(BIN)/pytest -q -x -n auto $(QUICK)

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

# Recorded digits must also hold on a processor without this one's wider instructions.
portable: .venv/installed-dev
	$(PLAIN_PROCESSOR) $(BIN)/pytest -q -n auto -m digits
	$(PLAIN_PROCESSOR) $(BIN)/pytest -q -n auto -p tests.conftest src

# The tests again, on the oldest version that pyproject.toml admits of each package that it names.
oldest: $(OLDEST)/installed
	$(OLDEST_BIN)/pytest -q -n auto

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

# The tests of lazy frames and of SQL, on PySpark in local mode too. It needs Java 17 or later.
spark: .venv/installed-spark
	$(BIN)/pytest -q --spark tests/engines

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

.venv/installed-spark: .venv/installed-dev
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>/dev/null || \
		{ echo "Spark needs Java 17 or later: install it, or set JAVA_HOME" >&2; exit 1; }
	$(INSTALL) "pyspark>=4"
	touch $@

# Only uv can choose the oldest versions. It keeps the torch that pip finds for this machine.
$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST_BIN)/pip install --quiet --no-compile uv $(shell grep -o 'torch==[0-9.]*' $<)
	$(OLDEST_BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct \
		--editable ".[dev]"
	touch $@
