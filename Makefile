PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test check-install bench bench-scale results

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

# SPACY=zh_core_web_md, or its folder, adds spaCy as a peer.
BENCH := $(BIN)/python -m benchmarks
PEERS := $(if $(SPACY),--spacy $(SPACY))

bench: $(VENV)/.bench
	$(BENCH) building
	$(BENCH) training machine epoch steps crf
	$(BENCH) tagging $(PEERS)
	$(BENCH) serving

bench-scale: $(VENV)/.bench
	$(BENCH) scale

results: $(VENV)/.bench
	$(BENCH) accuracy $(PEERS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Each stamp says that the extra of its name is installed, beside `train`.
$(VENV)/.train $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[train,$*]"
	touch $@
