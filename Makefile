# The newest Python that can build a virtual environment: JAX is fastest on a CPU from 3.12 on.
PYTHON ?= $(shell for p in python3.14 python3.13 python3.12 python3.11 python3; do \
	for found in $$p $$(pyenv whence --path $$p 2>/dev/null); do \
	$$found -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$found && exit; done; done)
VENV ?= .venv
EXTRAS ?= test

.PHONY: setup quickstart test lint

setup: $(VENV)/.installed-$(EXTRAS)

$(VENV)/.installed-$(EXTRAS): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer, with venv, is needed. Name it: make PYTHON=..."; exit 1; }
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -c constraints.txt -e '.[$(EXTRAS)]'
	touch $@

quickstart: setup
	$(VENV)/bin/python -m coatt_jax.main --config=configs/quickstart.py

test: setup
	$(VENV)/bin/python -m pytest -n 2 --dist=loadscope $(if $(SLOW),,-m 'not slow') $(TESTS)

lint:
	$(MAKE) setup EXTRAS=dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
