PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test lint bench demo gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/oncue demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	@test -f benchmarks/$(NAME).py || { echo 'Give NAME, one of: $(basename $(notdir $(wildcard benchmarks/*.py)))' >&2; exit 2; }
	@$(BIN)/python benchmarks/$(NAME).py $(ARGS)

# On a machine with a GPU, where models load onto it by default.
gpu: install
	ONCUE_TEST_DEVICE=cuda $(BIN)/pytest tests/agent/test_engine.py tests/demo \
		tests/learner/lessons $(patsubst %,tests/learner/test_%.py,grpo job scale simulation)
	$(BIN)/python benchmarks/gpu.py
