PYTHON ?= python3
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-oldest test-newest fuzz lint format bench bench-gpu

demo: $(READY)
	$(BIN)/chad grad examples/mixture.ad --wrt logits,means,log_scales
	$(BIN)/python examples/mixture.py

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

# Each makes a fresh environment in build/ from the ranges in pyproject.toml, and not from the lock.
test-oldest: VERSION = $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: VERSION = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-oldest test-newest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(VERSION) build/$@
	$(BIN)/uv pip install --python build/$@ --resolution $(RESOLUTION) --editable . --group dev
	build/$@/bin/pytest -q -n auto

fuzz: $(READY)
	$(BIN)/python fuzz/parsers.py
	$(BIN)/python fuzz/programs.py
	$(BIN)/python fuzz/planted.py
	$(BIN)/python fuzz/python_programs.py
	$(BIN)/python fuzz/python_planted.py
	$(BIN)/python fuzz/simulations.py
	$(BIN)/python fuzz/sparsity.py
	$(BIN)/python fuzz/library.py
	$(BIN)/python fuzz/library.py --complex --count 30

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/chad fmt --check bench chad examples lang tests
	$(BIN)/mypy

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/chad fmt bench chad examples lang tests

bench: $(READY)
	$(BIN)/python bench/natural_numpy.py
	$(BIN)/python bench/against_peers.py
	$(BIN)/python bench/exported.py
	$(BIN)/python bench/native.py
	$(BIN)/python bench/from_python.py
	$(BIN)/python bench/mathematics.py
	$(BIN)/python bench/starting.py
	$(BIN)/python bench/fitting.py
	$(BIN)/python bench/equations.py
	$(BIN)/python bench/sparse_derivatives.py
	$(BIN)/python bench/gradbench.py
	$(BIN)/python bench/accumulators.py
	$(BIN)/python bench/loops.py
	$(BIN)/python bench/limits.py

# JAX would take most of the GPU's memory at once, and leave PyTorch none.
bench-gpu: export XLA_PYTHON_CLIENT_PREALLOCATE = false
bench-gpu: $(READY)
	$(BIN)/uv sync --quiet --frozen --inexact --extra cuda --python $(BIN)/python
	$(BIN)/python bench/against_peers.py --gpu --backends jax --spellings by_index
	$(BIN)/python bench/against_peers.py --gpu --backends jax --spellings by_index --f32

# --inexact leaves PyTorch alone if it was installed for the benchmarks.
$(READY): pyproject.toml uv.lock
	test -x $(BIN)/uv || ($(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv)
	$(BIN)/uv sync --quiet --frozen --inexact --python $(BIN)/python
	$(BIN)/python -m compileall -q chad interp lang simplify
	touch $@
