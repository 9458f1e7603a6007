# Each target installs what it needs into .venv. To use an environment that has it all: make PYTHON=python3 ...
VENV := .venv
ifeq ($(origin PYTHON), command line)
needs =
else
PYTHON := $(VENV)/bin/python
needs = $(VENV)/installed-$(1)
endif

.PHONY: demo test test-windows test-free-threaded lint bench verify fuzz

demo: $(call needs,core)
	$(PYTHON) examples/demo.py

test: $(call needs,test)
	$(PYTHON) -m pytest -n auto --dist worksteal $(ARGS)

# These two need micromamba, and keep what they install in build/. The first also needs Wine, MinGW and Clang.
test-windows: $(call needs,test)
	tests/windows/run $(PYTHON) $(ARGS)

test-free-threaded: build/free-threaded/installed
	build/free-threaded/bin/python -m pytest $(or $(ARGS),tests/runtime)

build/free-threaded/installed: pyproject.toml
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge python-freethreading=3.14 pip
	$(@D)/bin/python -m pip install --quiet --editable ".[bfloat16]" --no-compile pytest hypothesis scipy pandas xarray "dask[array]"
	touch $@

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
