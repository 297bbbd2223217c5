PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install quickstart test lint lock

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --requirements requirements.lock --editable .
	touch $@

quickstart: install
	$(BIN)/python -m jvo.main --config configs/pairs/rooms.yaml

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Run this after a change to the dependencies in pyproject.toml.
lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --universal --python-version 3.11 --group dev \
		--extra rosbags --extra rerun --no-header --no-annotate --output-file requirements.lock
