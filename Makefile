PYTHON ?= python3
BIN := .venv/bin

.PHONY: install lint check-wheels test test-fast test-manual test-node test-autoscalers sandbox demo bench bench-autoscalers corpus soak

install: .venv/.installed

.venv/.installed: setup.cfg requirements/dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements/dev.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	-@$(BIN)/python -m compileall -q compatgate webhook controller certs
	@touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip does not take a version of glibc to include the older ones. The image's base has 2.36.
LINUX_ARM64 := manylinux2014_aarch64 $(foreach minor,$(shell seq 17 36),manylinux_2_$(minor)_aarch64)
FIND_WHEELS := $(BIN)/pip install --quiet --dry-run --ignore-installed --target build/unused \
	--python-version 3.11 --no-deps --only-binary :all: --requirement requirements/runtime.lock

# Fails if a locked package would need a compiler in the arm64 image, on Apple silicon or on Windows.
check-wheels: install
	$(FIND_WHEELS) $(addprefix --platform=,$(LINUX_ARM64))
	$(FIND_WHEELS) --platform=macosx_15_0_arm64
	$(FIND_WHEELS) --platform=win_amd64

# End-to-end tests mostly wait, so two run at a time, each with a sandbox of its own.
test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-fast: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m "not binaries"

# Needs git, npm, chromium and chromedriver.
test-manual: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/manual/test_*.py

test-node: install
	@exec $(BIN)/python -m sandbox.node $(ARGS)

# These tests mostly wait, and each has a cluster of its own.
test-autoscalers: install
	@exec $(BIN)/python -m sandbox.autoscaling pytest tests/autoscalers/test_buying.py --numprocesses 4 --timeout 900 $(ARGS)

sandbox: install
	@exec $(BIN)/python -m sandbox $(if $(CONFIG),--config "$(CONFIG)")

demo: install
	@exec $(BIN)/python -m sandbox.demo

bench: install
	@exec $(BIN)/python -m bench

bench-autoscalers: install
	@exec $(BIN)/python -m sandbox.autoscaling bench.autoscalers

soak: install
	@exec $(BIN)/python -m soak $(if $(PODS),--pods $(PODS)) $(if $(SEED),--seed $(SEED))

corpus: install
	@exec $(BIN)/python -m bench.corpus $(ARGS)
