PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready

.PHONY: demo test lint

demo: $(READY)
	$(BIN)/ferrule run examples/primes.c -- 50
	@echo
	@echo "Now a program that writes one byte too many:"
	$(BIN)/ferrule run examples/overflow.c -- Ferrule; test $$? -eq 134

test: $(READY)
	$(BIN)/pytest -q -n auto -m "not shared"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[c,dev]'
	touch $@
