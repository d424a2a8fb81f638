PYTHON ?= python3
BIN := .venv/bin
SOURCE := pipeline components models schemas

# TFX 1.21 has wheels only for glibc 2.39 and up.
STACK ?= $(shell $(PYTHON) -c 'import platform; _, v = platform.libc_ver(); \
	print("1.21" if tuple(map(int, (v or "0").split(".")[:2])) >= (2, 39) else "1.16")')
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --config-settings editable_mode=strict

.PHONY: setup demo test test-cluster test-stacks lint benchmark

setup: .venv/linked

demo: setup
	$(BIN)/intentrec demo

# In the order of `testpaths`, slowest first, so that neither process ends long after the other.
test: setup
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-cluster: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/cluster

# Here, and then on TFX 1.21 inside an image that has glibc 2.39 or later, Python and make.
IMAGE ?= python:3.11-trixie
test-stacks: test
	container=$$(buildah from $(IMAGE)) && trap 'buildah rm $$container' EXIT && \
	git archive HEAD | buildah run $$container sh -c 'mkdir /source && tar -xC /source' && \
	buildah run $$container make -C /source test

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE)

benchmark: setup
	$(BIN)/python -m benchmarks "$(DATA)" "$(or $(WORK),build/benchmarks)"

# uv, since pip holds TFX 1.16 to Python 3.10. Bytecode cuts TFX's import from 28 s to 9 s.
.venv/installed: setup.py constraints/tfx-$(STACK).txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) --compile-bytecode --constraint constraints/tfx-$(STACK).txt --editable '.[dev]'
	touch $@

# A strict editable install links file by file, so a new file needs another.
.venv/linked: .venv/installed $(shell find $(SOURCE) -type d -not -name __pycache__)
	$(INSTALL) --no-deps --reinstall --editable .
	touch $@
