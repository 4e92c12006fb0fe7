PYTHON ?= python3
TORCH ?= 2.13.0
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

LOGS ?= logs
TASKS := mountaincar cartpole lunarlander
LOG_NAMES := $(foreach kind,expert replay noisy,$(TASKS:%=%-$(kind))) lavagap-replay obstacles-replay

.PHONY: demo workbench test lint install experiment

demo: install
	$(BIN)/exid-rules demo

workbench: .venv/workbench-installed
	$(BIN)/exid-rules open workbench-example --example

# One thread for each of the two processes: idle BLAS threads would spin on the other's core.
# Many tests start Python afresh, and each would compile the source again without its bytecode.
test: .venv/dev-installed
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

experiment: .venv/dev-installed $(LOG_NAMES:%=$(LOGS)/%.npz)
	$(BIN)/exid-rules bench grids/*.toml --logs $(LOGS) -o results

$(LOGS)/%.npz: | .venv/dev-installed
	mkdir -p $(LOGS)
	$(BIN)/exid-rules collect --rules rules/$(firstword $(subst -, ,$*)).rules \
		--kind $(lastword $(subst -, ,$*)) -o $@

# PyPI's torch for Linux brings several GB of CUDA, so a CPU build is tried first: from pip's own
# index, then from PyTorch's. For a GPU, install torch into .venv before running make.
.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -c 'import torch' 2>/dev/null \
		|| $(PIP) 'torch==$(TORCH)+cpu' 2>/dev/null \
		|| $(PIP) 'torch==$(TORCH)' --index-url https://download.pytorch.org/whl/cpu \
		|| $(PIP) torch
	$(PIP) --editable .
	touch $@

.venv/workbench-installed: .venv/installed
	$(PIP) --editable '.[workbench]'
	touch $@

.venv/dev-installed: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
