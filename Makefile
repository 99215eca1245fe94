PYTHON ?= python3
VENV ?= .venv
CUDA ?= cuda12
BIN = $(VENV)/bin
# Errors only.
PIP = $(BIN)/python -m pip install --quiet --quiet --disable-pip-version-check

.PHONY: demo test test-all test-gpu lint bench bench-gpu bench-billion endurance reference figures

demo: $(VENV)/.installed
	$(BIN)/renyiflow demo

# GNU Radio's bindings belong to one Python and one NumPy, so its tests get their own environment.
GNURADIO_PYTHON ?= /usr/bin/python3
GNURADIO := $(shell $(GNURADIO_PYTHON) -c 'import gnuradio; print(".venv-gnuradio/.installed")' 2>/dev/null)

PYTEST = $(BIN)/python -m pytest --timeout 300 --timeout-method thread
# These need no peer and few kernels. CI, which sets CI, runs the rest too.
QUICK = tests/estimators/test_defaults.py tests/detection tests/formats \
	$(patsubst %,tests/cli/test_%.py,commands monitor report) \
	$(patsubst %,tests/flowgraphs/test_%.py,checkpoints description running)

ifdef CI
test: test-all
else
test: $(VENV)/.installed-test
	$(PYTEST) --numprocesses 2 --dist loadfile $(QUICK)
endif

test-all: $(VENV)/.installed-dev $(GNURADIO)
	$(PYTEST)

# A GPU machine may be offline, so a Python that already has CuPy is used as it is.
HAS_CUPY := $(shell $(PYTHON) -c 'import importlib.util as u; print(u.find_spec("cupy") or "")')
GPU_PYTHON = $(if $(HAS_CUPY),$(PYTHON),$(BIN)/python)

test-gpu: $(if $(HAS_CUPY),,$(VENV)/.installed-dev $(VENV)/.installed-$(CUDA))
	$(GPU_PYTHON) -m pytest tests/gpu

bench-gpu: $(if $(HAS_CUPY),,$(VENV)/.installed-bench $(VENV)/.installed-$(CUDA))
	$(GPU_PYTHON) -m benchmarks.gpu_cost
	$(GPU_PYTHON) -m benchmarks.gpu

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --no-incremental
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.installed-bench $(GNURADIO)
	$(BIN)/python -m benchmarks.forgetting 1
	$(BIN)/python -m benchmarks.forgetting 2
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.defaults
	$(BIN)/python -m benchmarks.cores
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.breadth
	$(BIN)/python -m benchmarks.sockets
	$(BIN)/python -m benchmarks.reviewing
	$(BIN)/python -m benchmarks.monitor
	$(BIN)/python -m benchmarks.divergence
	$(BIN)/python -m benchmarks.changes
	$(BIN)/python -m benchmarks.broadcast
	$(BIN)/python -m benchmarks.gradients 2
	$(BIN)/python -m benchmarks.cluster
	$(BIN)/python -m benchmarks.histories docs/images/time-per-sample.png

bench-billion: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.billion

endurance: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.endurance
	$(BIN)/python -m benchmarks.endurance.memory

reference: $(VENV)/.installed
	$(BIN)/python docs/generate.py

figures: $(VENV)/.installed-dev
	$(BIN)/python examples/paper_figures.py docs/images
	$(BIN)/python examples/density_over_time.py docs/images/density.png
	$(BIN)/python examples/max_entropy_sampling.py docs/images/sampling.png
	$(BIN)/python examples/scanner_plan.py docs/images/scanner.png
	$(BIN)/python examples/adaptive_filter.py docs/images/learning-curves.png
	$(BIN)/python examples/logger.py docs/images/logger.png
	$(BIN)/python -m benchmarks.detection docs/images/detection.png
	$(BIN)/renyiflow demo --plot docs/images/demo.png

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing renyiflow into $(VENV), which takes a minute."
	@$(PIP) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@

.venv-gnuradio/.installed: pyproject.toml
	$(GNURADIO_PYTHON) -m venv --system-site-packages $(@D)
	$(@D)/bin/python -m pip install --quiet --editable . \
		"numpy==$$($(GNURADIO_PYTHON) -c 'import numpy; print(numpy.__version__)')"
	touch $@

# GNU Radio 3.10.12 from conda-forge. Its compiler and its runtime are free to differ in Python.
.venv-conda/.installed: pyproject.toml
	micromamba create --quiet --yes --channel conda-forge --prefix $(CURDIR)/$(@D)/compiler \
		gnuradio-core=3.10.12 gnuradio-grc=3.10.12
	micromamba create --quiet --yes --channel conda-forge --prefix $(CURDIR)/$(@D)/runtime \
		gnuradio-core=3.10.12 'python>=3.11' pip
	$(@D)/runtime/bin/python -m pip install --quiet --editable .
	touch $@
