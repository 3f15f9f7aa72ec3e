PYTHON ?= python3
BIN := .venv/bin
# The version that the tests are run against. On Linux, PyPI's build brings gigabytes of CUDA libraries. For the
# small one: make test TORCH="torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu"
TORCH ?= torch==2.13.0
LOWEST ?= .venv-lowest
# Add torch to test its lowest version too, which on Linux takes gigabytes. Without it, its tests are skipped.
EXTRAS ?= jax dask embed postgres duckdb cloud delta stats

.PHONY: demo test test-lowest lint docs bench

demo: .venv/.core
	$(BIN)/discrepant demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-lowest: $(LOWEST)/.installed
	PATH="$(abspath $(LOWEST))/bin:$$PATH" $(LOWEST)/bin/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/.docs
	PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "Open site/index.html"

bench: .venv-bench/.peers
	.venv-bench/bin/python benchmarks/peers.py

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install -q $(TORCH)
	$(BIN)/pip install -q -e ".[jax,torch,dask,embed,postgres,duckdb,cloud,delta,stats,dev]"
	touch $@

.venv/.docs: .venv/.core
	$(BIN)/pip install -q -e ".[docs]"
	touch $@

# What pyproject.toml names is at its lowest version. What those packages need, and the test tools, are the latest
# that fit, as they would be for a user.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip compile -q --python $(LOWEST) --resolution lowest-direct --no-deps \
		$(EXTRAS:%=--extra %) pyproject.toml -o $(LOWEST)/lowest.txt
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) -c $(LOWEST)/lowest.txt \
		$(EXTRAS:%=--extra %) --extra dev -r pyproject.toml -e .
	touch $@

# alibi-detect's pins clash with current NumPy, so its requirements are listed by hand.
.venv-bench/.peers: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -e . -r benchmarks/peers.txt
	.venv-bench/bin/pip install -q --no-deps alibi-detect==0.13.0
	touch $@
