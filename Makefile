PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint kernels bench

demo: $(VENV)/has-core
	@PATH="$(BIN):$$PATH" sh docs/demo.sh

test: $(VENV)/has-test
	$(MAKE) --no-print-directory -j2 lint kernels
	$(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start hundreds of processes, which may be told to write no bytecode.
kernels: $(VENV)/has-test
	$(BIN)/python -m compileall -q streamidx migrations
	$(BIN)/python -m streamidx.kernels

bench: $(VENV)/has-bench
	$(BIN)/python -m bench $(ARGS)

# uv installs several times faster than pip, and pip installs uv.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
