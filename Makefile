# Needs only Python 3.11 or later. To choose one: make PYTHON=python3.12 test
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FLOORS := .venv-floors

.PHONY: demo test quick wheel floors install lint docs clean

demo: $(VENV)/installed
	mkdir -p build
	$(BIN)/weald fit examples/penguins.csv --target body_mass_g --drop species -o build/penguins.weald \
		--report build/report.html
	$(BIN)/weald predict build/penguins.weald examples/new-penguins.csv --interval 0.9

# To run some: make test TESTS=tests/tables
# Warming up first spares each test process from compiling any edited kernel. There is a process
# for each core, so a test gets further threads only if it asks for them.
test: $(VENV)/installed-test
	$(BIN)/weald warmup
	LOKY_MAX_CPU_COUNT=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest -n auto --dist worksteal $(TESTS)

# A fixed sample of every test file, for use between edits. tests/conftest.py picks it.
quick:
	$(MAKE) test TESTS="--quick $(TESTS)"

# The wheel has the kernels' machine code, so building it takes a minute or two.
wheel: | $(BIN)/pip
	rm -rf dist
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .

# The README's example and some tests, with the wheel in a fresh environment of the oldest libraries
# that pyproject.toml allows. Those have wheels only for Python 3.11 and 3.12.
floors: $(FLOORS)/installed
	$(FLOORS)/bin/python .ci/first_run.py
	NUMBA_CACHE_DIR=$(FLOORS)/kernels LOKY_MAX_CPU_COUNT=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(FLOORS)/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder -p no:cacheprovider \
		tests/test_dependencies.py tests/files tests/tables/test_schema.py tests/tables/reading/test_sources.py \
		tests/runtime/test_compiling.py

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the API reference, in build/site. Ruff, from the path, lays out the signatures.
docs: $(VENV)/installed-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/mkdocs build --strict

# Everything that the other targets need, in one go. Python compiles the modules that get used.
install: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[docs,lint,test]'
	touch $(VENV)/installed $(addprefix $(VENV)/installed-,docs lint test)

clean:
	rm -rf $(VENV) $(FLOORS) build dist

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("weald needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(FLOORS)/installed: wheel
	$(PYTHON) -m venv --clear $(FLOORS)
	$(PYTHON) .ci/floors.py > $(FLOORS)/requirements.txt
	$(FLOORS)/bin/pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: \
		--no-binary py-ubjson \
		--requirement $(FLOORS)/requirements.txt dist/*.whl \
		hypothesis onnxruntime polars pytest pytest-xdist
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
