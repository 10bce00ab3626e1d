# Each target sets up what it needs in $(VENV). Only Python 3.15 or newer has to be there.
PYTHON ?= python3
VENV ?= .venv
DATA ?= $(or $(CTXSIM_DATA),../shared)
BIN := $(VENV)/bin

.PHONY: demo test lint docs package test-lowest bench clean

demo: $(VENV)/.ctxsim
	@$(BIN)/ctxsim demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.test $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rewrites the parts of the docs that are a command's output.
docs: $(VENV)/.test
	$(BIN)/python -m tests.docs.refresh

# PYTHON may list several interpreters here, once $(VENV) exists.
package: $(VENV)/.dev
	.ci/package $(BIN)/python $(PYTHON)

# The tests again, on the oldest dependencies that pyproject.toml allows.
test-lowest: $(VENV)/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(VENV)-lowest
	$(BIN)/uv pip install -q --python $(VENV)-lowest --resolution lowest-direct -e '.[test]'
	$(VENV)-lowest/bin/pytest -q -n auto

bench: $(VENV)/.bench $(VENV)-litellm/.ready
	$(BIN)/python -m benchmarks.peers $(DATA) $(VENV)-litellm/bin/python
	$(BIN)/python -m benchmarks.commands $(DATA)
	$(BIN)/python -m benchmarks.text_counts $(DATA)

clean:
	rm -rf $(VENV) $(VENV)-litellm $(VENV)-lowest build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "ctxsim needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.ctxsim: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	@touch $@ $(VENV)/.ctxsim

# LiteLLM needs an older `tokenizers` than ctxsim is fastest on, so it gets an environment of its own.
$(VENV)-litellm/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -e '.[bench-litellm]'
	@touch $@
