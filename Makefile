PYTHON ?= python3
TORCH ?= 2.13.0
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint install

demo: install
	$(BIN)/exid-rules demo

test: .venv/dev-installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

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

.venv/dev-installed: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
