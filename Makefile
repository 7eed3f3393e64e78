PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint bench paper dictionary gauge refiner stack-refiner smoother samples clean

install: $(VENV)/.installed-test ## Install into a local virtual environment

demo: $(VENV)/.installed ## Restore the samples into out/
	$(BIN)/bksvd denoise sample_images/portrait_noisy.png -o out/ --compare out/portrait_compare.png
	$(BIN)/bksvd inpaint sample_images/cat_damaged.png --mask sample_images/cat_mask.png -o out/

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench DATA=folder [BENCH=name] [ARGS="..."] runs tests/benchmarks/<name>.py on clean images.
BENCH ?= denoise
bench: $(VENV)/.installed-bench need-data
	$(BIN)/python -m tests.benchmarks.$(BENCH) "$(DATA)" $(ARGS)

paper: $(VENV)/.installed-bench need-data
	$(BIN)/python -m tests.benchmarks.paper "$(DATA)" $(ARGS)

# DATA is the photographs that docs/networks.md names.
dictionary: $(VENV)/.installed need-data
	$(BIN)/bksvd train "$(DATA)" -o bksvd_cli/model/sparse/start_dictionary.npz --sigma 14 --patches 3000000 --overwrite

# Each continues from the shipped weights, on clean photographs. On a GPU, ARGS=--afresh starts anew.
gauge refiner stack-refiner smoother: $(VENV)/.installed-training need-data
	$(BIN)/python -m training.$(subst -,_,$@) "$(DATA)" $(ARGS)

samples: $(VENV)/.installed
	$(BIN)/python sample_images/make_samples.py

clean:
	rm -rf .venv out dist

.PHONY: need-data
need-data:
	@test -d "$(DATA)" || { echo "Name a folder of images: make $(MAKECMDGOALS) DATA=path" >&2; exit 2; }

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
