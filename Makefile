PYTHON ?= python3
OLD_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/base
	$(BIN)/python examples/demo.py

# Each core has a worker, so BLAS's idle threads must not spin.
test: .venv/dev
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	$(BIN)/pip install -q -e ".[docs]"
	$(BIN)/mkdocs build --strict

# For example: make bench ARGS="ols-tall --variant fortran"
bench: .venv/bench
	ADELIE_PYTHON=.venv-adelie/bin/python $(BIN)/python -m benchmarks $(ARGS)

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# adelie needs NumPy 1 and an older Python, and so an environment of its own.
.venv/bench: .venv/dev benchmarks/requirements.txt
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	-$(OLD_PYTHON) -m venv .venv-adelie
	-.venv-adelie/bin/pip install -q adelie "numpy<2"
	touch $@
