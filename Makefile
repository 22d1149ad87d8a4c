PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test lint bench demo

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/oncue demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	@test -f benchmarks/$(NAME).py || { echo 'Give NAME, one of: $(basename $(notdir $(wildcard benchmarks/*.py)))' >&2; exit 2; }
	@$(BIN)/python benchmarks/$(NAME).py $(ARGS)
