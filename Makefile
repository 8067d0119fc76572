PYTHON ?= python3
SHARED ?= ../shared
MODELS ?= $(firstword $(wildcard $(SHARED)/models) build/models)
BIN = .venv/bin
GESTURES = examples/models/gestures
DIGITS = examples/models/digits.tflite

.PHONY: demo test lint bench bench-scaling bench-packing bench-run bench-sweep check-cycles fuzz differential mutation matrix docs tools test-tools

demo: tools .venv/installed
	$(BIN)/mcuplan quantize $(GESTURES).tflite --inputs $(GESTURES).npz --chip nrf52840 -o build/gestures.tflite
	$(BIN)/mcuplan compile build/gestures.tflite --chip nrf52840 -o build/gestures
	$(BIN)/mcuplan verify build/gestures.tflite --chip nrf52840 || { test $$? -eq 3 && echo "Skipping verify: something that it needs is missing here."; }
	$(MAKE) -C examples/make run MCUPLAN=../../$(BIN)/mcuplan BUILD=../../build/demo

test: test-tools .venv/installed
	$(BIN)/pytest -n auto --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

# The long runs. `make bench` downloads into MODELS those that are not there yet; the other benchmarks use them too.
bench: tools .venv/installed
	$(BIN)/python -m benchmarks.baseline $(MODELS) --chart docs/benchmarks.svg

bench-scaling: tools .venv/installed
	$(BIN)/python -m benchmarks.scaling $(wildcard $(MODELS)/person_detect.tflite)

bench-packing: .venv/installed
	$(BIN)/python -m benchmarks.packing --effort high $(wildcard $(SHARED)/packing/*.csv)

bench-run: tools .venv/installed
	$(BIN)/python -m benchmarks.run_samples $(MODELS)/mlperf_kws_int8.tflite

bench-sweep: tools .venv/installed
	$(BIN)/python -m benchmarks.sweep

check-cycles: test-tools .venv/installed
	npm install --silent --prefix build/rp2040js rp2040js@1.4.3
	NODE_PATH=$(CURDIR)/build/rp2040js/node_modules $(BIN)/python -m benchmarks.rp2040 $(DIGITS) $(wildcard $(MODELS)/mlperf_kws_int8.tflite)
	$(BIN)/python -m benchmarks.rtl $(DIGITS) $(wildcard $(MODELS)/mlperf_kws_int8.tflite)

mutation: tools .venv/installed
	$(BIN)/python -m tests.robustness.mutants

matrix: test-tools .venv/installed
	scripts/newer-tools.sh build/newer-tools
	$(BIN)/python -m tests.firmware.matrix

fuzz: tools .venv/installed
	$(BIN)/python -m tests.robustness.fuzz 20000

differential: tools .venv/installed
	$(BIN)/python -m tests.robustness.differential 2000

# The parts of the manual that are generated from the code.
docs: .venv/installed
	$(BIN)/mcuplan operators --markdown > docs/operator-table.md
	$(BIN)/mcuplan plan $(DIGITS) --target cortex-m4 --svg docs/map.svg > /dev/null

tools:
	@scripts/install-tools.sh

test-tools:
	@scripts/install-tools.sh test

.venv/installed: pyproject.toml
	@echo "Creating .venv, and installing mcuplan, the reference runtimes and the test tools into it"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[reference,dev]"
	@touch $@
