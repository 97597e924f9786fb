PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-fast lint format

# Pass options as in: make run ARGS="--port 8000"
run: $(VENV)/.installed
	$(BIN)/redmark serve --open $(ARGS)

test: lint
	node --test tests/js/*.test.js
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# Without the lint, a browser, a server or model weights.
test-fast: $(VENV)/.developing node_modules/.installed
	node --test tests/js/*.test.js
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -q -m "not slow" --ignore tests/browser $(ARGS)

lint: $(VENV)/.developing node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx biome ci --error-on-warnings

format: $(VENV)/.developing node_modules/.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	npx biome check --write

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/pip install -e ".[dev,postgres,train]"
	touch $@

node_modules/.installed: package.json
	sh scripts/install_test_tools.sh
	npm install --no-package-lock --no-audit --no-fund
	touch $@
