PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench clean

run: .venv/has-base
	$(BIN)/python examples/matmul.py

test: .venv/has-test
	$(BIN)/pytest -q -n 2 $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# For example: make bench ARGS="large --threads 1"
bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(or $(ARGS),--quick)

clean:
	rm -rf .venv build dist src/*.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"hotloop needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear .venv || { rm -rf .venv; exit 1; }

# One stamp file for each extra in pyproject.toml.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check \
		--editable ".$(if $(filter-out base,$*),[$*])"
	@touch $@
