# Each target installs what it needs into .venv. To use an environment that has it all: make PYTHON=python3 ...
VENV := .venv
ifeq ($(origin PYTHON), command line)
needs =
else
PYTHON := $(VENV)/bin/python
needs = $(VENV)/installed-$(1)
endif

.PHONY: demo test lint bench verify fuzz

demo: $(call needs,core)
	$(PYTHON) examples/demo.py

test: $(call needs,test)
	$(PYTHON) -m pytest -n auto --dist worksteal $(ARGS)

lint: $(call needs,lint)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy --strict kgen

# make bench ARGS=--quick
bench: $(call needs,bench)
	$(PYTHON) benchmarks/run.py $(ARGS)

# make verify NAMES="gelu mish"
verify: $(call needs,core)
	PYTHONPATH=tests $(PYTHON) -m verify $(NAMES)

fuzz: $(call needs,core)
	PYTHONPATH=tests $(PYTHON) -m fuzz $(ARGS)

$(VENV)/pyvenv.cfg:
	python3 -m venv $(VENV)

# The stem names an extra of pyproject.toml, or is `core` for none.
$(VENV)/installed-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(PYTHON) -m pip install --quiet --editable "$(subst [core],,.[$*])"
	touch $@
