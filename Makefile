PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test check-install bench bench-more results

demo: $(VENV)/.train
	$(BIN)/lattice build --gaz fixtures/vectors.vec fixtures/corpus -o demo/data
	$(BIN)/lattice inspect demo/data --limit 2
	$(BIN)/lattice train demo/data -o demo/model
	$(BIN)/lattice evaluate demo/model demo/data --split test
	echo 曾任北方工业大学教授 | $(BIN)/lattice predict demo/model

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

check-install: $(VENV)/.dev
	PYTHON=$(abspath $(BIN))/python scripts/check-install

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed

bench-more: $(VENV)/.bench
	$(BIN)/python -m benchmarks.building
	$(BIN)/python -m benchmarks.matching
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.operations
	$(BIN)/python -m benchmarks.busy
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.scale

results: $(VENV)/.train
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.new_terms
	$(BIN)/python -m benchmarks.dictionaries

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Each stamp says that the extra of its name is installed, beside `train`.
$(VENV)/.train $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[train,$*]"
	touch $@
