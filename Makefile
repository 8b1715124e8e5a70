# Needs only Python 3.11 or later. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile
EXTRAS ?= dev
# Compiling all the test libraries takes minutes, so Python compiles those that are used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest test-trl lint format install docs wheel-check calibrate bench

demo: .venv/installed  ## Scan a real run in which the policy learned an exploit.
	$(BIN)/rolloutdiff scan data-samples/trl-hack

test: .venv/installed-$(EXTRAS)  ## Tests that need a missing extra or a browser are skipped.
	$(PYTEST)

test-lowest:  ## The tests, with every dependency at the lowest version that is allowed.
	$(PYTHON) -m venv .venv-lowest
	$(PYTHON) scripts/lowest_versions.py > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable '.[dev]'
	.venv-lowest/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

test-trl:  ## The callback in a real GRPOTrainer, on the CPU. Installs PyTorch.
	$(PYTHON) -m venv .venv-trl
	.venv-trl/bin/pip install --quiet --editable . pytest torch==2.13.0 trl
	.venv-trl/bin/python -m pytest -q -s tests/integrations/test_trl.py

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

install: .venv/installed

docs: .venv/installed  ## Rewrite the generated pages.
	$(BIN)/python scripts/generate_docs.py

wheel-check: .venv/installed  ## Try the wheel in a clean environment outside the checkout.
	$(BIN)/python scripts/check_install.py

calibrate: .venv/installed  ## The tables of docs/measured.md. ARGS="--pool FILE --data DIR --write" rewrites them.
	$(BIN)/python scripts/calibrate.py $(ARGS)

bench: .venv/installed-dev,ray  ## Rewrite the table of docs/measured.md. ARGS="prose" only prints one case.
	$(BIN)/python scripts/bench.py $(or $(ARGS),--write)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@$(BIN)/python -m compileall -q rolloutdiff
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --no-compile --editable '.[$*]'
	@$(BIN)/python -m compileall -q rolloutdiff
	@touch .venv/installed $@
