PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.core
	$(BIN)/discrepant demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv-bench/.peers
	.venv-bench/bin/python benchmarks/peers.py

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install -q -e ".[jax,dask,dev]"
	touch $@

# alibi-detect's pins clash with current NumPy, so its requirements are listed by hand.
.venv-bench/.peers: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -e . -r benchmarks/peers.txt
	.venv-bench/bin/pip install -q --no-deps alibi-detect==0.13.0
	touch $@
