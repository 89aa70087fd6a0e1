# Each target sets up what it needs in .venv. Name another interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The peers conflict with epistore and with each other, so each has an environment of its own.
PEERS := .venv-peers
PYTHON_LEROBOT ?= python3.12

.PHONY: demo tokenizer bytecode test lint bench test-peers

demo: .venv/.core
	$(BIN)/epistore demo

# The tests cannot reach the Hugging Face hub, so their one real tokenizer is downloaded beforehand.
tokenizer: .venv/.dev
	$(BIN)/python -c "import transformers; transformers.AutoTokenizer.from_pretrained('HuggingFaceTB/SmolLM2-135M-Instruct')"

# As pip does on installing. Under PYTHONDONTWRITEBYTECODE, each command and worker would otherwise compile the package anew.
bytecode: .venv/.core
	$(BIN)/python -m compileall -q epistore

# Three processes pay even on two cores, since many tests wait. Threads that wait must then not spin.
test: .venv/.dev bytecode
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 3

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="windows cameras"` runs some of them.
bench: .venv/.dev bytecode $(PEERS)/robomimic/.done $(PEERS)/lerobot/.done $(PEERS)/lancedb/.done $(PEERS)/forge/.done $(PEERS)/d3rlpy/.done $(PEERS)/tfds/.done
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) -e .
	touch $@

.venv/.dev: .venv/.core
	$(PIP) torch==2.13.0 -e '.[all,dev]'
	touch $@

test-peers: .venv/.dev $(PEERS)/zarr2/.done $(PEERS)/robomimic/.done $(PEERS)/minari/.done $(PEERS)/lerobot/.done $(PEERS)/d3rlpy/.done $(PEERS)/tfds/.done
	$(BIN)/pytest -q peers

$(PEERS)/zarr2/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet zarr==2.12.0 'numcodecs<0.12' 'numpy<2' 'imagecodecs<2024'
	touch $@

# Only its dataset is used, which needs few of its dependencies.
$(PEERS)/robomimic/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0 numpy h5py psutil termcolor tqdm
	$(@D)/bin/pip install --quiet --no-deps robomimic==0.3.0
	touch $@

$(PEERS)/minari/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'minari[create,hdf5,arrow]==0.5.4' pillow
	touch $@

$(PEERS)/d3rlpy/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0
	$(@D)/bin/pip install --quiet d3rlpy==2.8.1
	touch $@

$(PEERS)/lerobot/.done:
	$(PYTHON_LEROBOT) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'lerobot[dataset]==0.7.1'
	touch $@

$(PEERS)/lancedb/.done:
	$(PYTHON_LEROBOT) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'lerobot[dataset]==0.7.1' lerobot-lancedb==0.3.1
	touch $@

$(PEERS)/forge/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'forge-robotics[hdf5,lerobot,video]==0.2.0'
	touch $@

$(PEERS)/tfds/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile tensorflow tensorflow-datasets==4.9.10 importlib-resources pillow
	touch $@
