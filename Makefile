PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PYTEST := $(BIN)/python -m pytest --quiet --numprocesses auto --dist worksteal

QUICK := $(addprefix tests/,analysis builder cli compatibility config diagnosis kit pipeline surgery target \
	verification reduction precision)

.PHONY: install demo test jetpacks packaging quick lint models docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[rtx,dev]"
	$(BIN)/python -m compileall -q onnxdoc rules
	touch $@

demo: $(INSTALLED)
	mkdir -p out
	$(BIN)/onnxdoc fix models/demo.onnx -o out/demo.onnx --engine out/demo.engine \
		--shapes image:1x48x64x3 --require build

test: $(INSTALLED)
	$(PYTEST) -m "not packaging and not jetpacks"

jetpacks: $(INSTALLED)
	$(PYTEST) -m jetpacks

packaging: $(INSTALLED)
	$(PYTEST) -m packaging

quick: $(INSTALLED)
	$(PYTEST) $(QUICK)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

models: $(INSTALLED)
	$(BIN)/python models/make_models.py

docs: $(INSTALLED)
	$(BIN)/python docs/make_rules_page.py
