# Any Python will do. It is looked up outside this folder, where pyenv would insist on 3.13.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
BIN := .venv/bin
SOURCE := pipeline components models schemas
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt \
	--config-settings editable_mode=strict
PYTEST := OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile \
	--no-loadscope-reorder
CLUSTER_FIRST := tests/cluster/test_pods.py tests/cluster/test_s3.py

.PHONY: setup demo test test-soak test-cluster lint benchmark pins

setup: .venv/linked

demo: setup
	$(BIN)/intentrec demo

# In the order of `testpaths`, slowest first, so that neither process ends long after the other.
test: setup
	$(PYTEST)

# Two folders that each live through many rounds, with bad data and kills.
test-soak: setup
	$(PYTEST) tests/soak

# The two long files come first, so that each process starts with one.
test-cluster: setup .venv/programs/installed
	$(PYTEST) $(CLUSTER_FIRST) $(filter-out $(CLUSTER_FIRST),$(wildcard tests/cluster/test_*.py))

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE) benchmarks examples scripts
	$(BIN)/lint-imports --no-cache

benchmark: setup
	$(BIN)/python -m benchmarks "$(DATA)" "$(or $(WORK),build/benchmarks)"

# Pins every library at the latest release that TFX allows.
pins: .venv/bin/uv
	$(BIN)/uv pip compile setup.py --quiet --python .venv --all-extras --upgrade --no-header \
		--no-annotate --python-platform x86_64-manylinux_2_39 --output-file constraints.txt

.venv/bin/uv: .python-version scripts/make_venv.py
	"$(PYTHON)" scripts/make_venv.py .venv
	touch $@

# Bytecode cuts TFX's import from 28 s to 9 s.
.venv/installed: .venv/bin/uv setup.py constraints.txt
	$(INSTALL) --compile-bytecode --editable '.[dev]'
	touch $@

# A strict editable install links file by file, so a new file needs another.
.venv/linked: .venv/installed $(shell find $(SOURCE) -type d -not -name __pycache__)
	$(INSTALL) --no-deps --reinstall --editable .
	touch $@

.venv/programs/installed: scripts/get_programs.py | .venv/installed
	$(BIN)/python scripts/get_programs.py $(abspath $(@D))
	touch $@
