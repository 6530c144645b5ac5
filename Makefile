PYTHON ?= python3
VENV ?= .venv
EXTRA ?= cuda13
AMD_ARCHITECTURE ?= gfx942
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
PYTEST := $(BIN)/python -m pytest -q
SAMPLE ?= --sample
SAMPLED := $(PYTEST) $(SAMPLE)
KERNELS := $(shell find kernels -name '*.h' -o -name '*.cpp' -o -name '*.cu')
CPP_FILES := $(KERNELS) $(shell find tests -name '*.h' -o -name '*.cpp')
PACKAGES := $(shell find app -type d -not -name __pycache__)
PACKAGE_FILES := $(shell find app -name __pycache__ -prune -o -print)
BUILD_FILES := pyproject.toml CMakeLists.txt kernels/kernels.cmake
BUILD_DIR ?= build/cmake
IN_BUILD_DIR = --no-build-isolation --config-settings=build-dir=$(BUILD_DIR)
TESTABLE := build $(VENV)/.group-test
# The longest first, so that `make -j` keeps every core busy to the end.
SUITES := $(addprefix test-,install shim torch jax page nvrtc clients hiprtc deploy)

# Without this, a failed compile would quietly install the scipy backend.
export PROBSERVE_REQUIRE_NATIVE := 1
export PATH := $(BIN):$(PATH)
# The tests start hundreds of processes. Each module is compiled once, and only if it is imported.
export PYTHONPYCACHEPREFIX := $(abspath build/bytecode)
unexport PYTHONDONTWRITEBYTECODE

# docs/testing.md says what each target checks, and what it needs.
.PHONY: build wheel serve test suites suite-tools lint format bench fuzz fuzz-scanner pins clean
.PHONY: gpu-check compile-amd $(SUITES) $(addprefix test-,all arm images old-cpu sanitizers)
.PRECIOUS: $(VENV)/.group-%

build: $(VENV)/.built

wheel: build/wheel/.built

serve: build
	$(BIN)/probserve serve $(ARGS)

test: $(TESTABLE)
	OPENBLAS_NUM_THREADS=1 $(SAMPLED) -n auto --maxprocesses 4 --dist loadfile $(ARGS)

suites: $(SUITES)

test-all:
	$(MAKE) test suites SAMPLE=

# mypy needs the package installed, so it comes after the checks that need no build.
lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(MAKE) build
	$(BIN)/mypy

format: $(VENV)/.group-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP_FILES)

bench: build $(addprefix $(VENV)/.group-,bench $(EXTRA) sass)
	$(BIN)/python -m benchmarks --write $(ARGS)

pins: $(VENV)/.group-pins
	deploy/requirements/update.sh $(ARGS)

clean:
	rm -rf build dist $(VENV)

# The CPU kernels

test-sanitizers:
	$(MAKE) build build/sanitized/venv/.group-test VENV=build/sanitized/venv \
	  BUILD_DIR=build/sanitized/cmake CMAKE_ARGS=-DPROBSERVE_SANITIZE=ON
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:malloc_fill_byte=255:max_malloc_fill_size=16777216 \
	  build/sanitized/venv/bin/python -m pytest -q --capture=sys \
	  -n auto tests/kernels tests/models -k 'not scipy' $(ARGS)

# The accuracy tests are nearly all mpmath, which is too slow under emulation.
test-old-cpu: $(TESTABLE)
	qemu-x86_64 -cpu Nehalem $(PYTEST) tests/kernels -k 'baseline and not accuracy' $(ARGS)

test-arm: $(TESTABLE)
	$(BIN)/cmake -S tests/emulated -B build/arm -G Ninja -DPROBSERVE_WERROR=ON
	$(BIN)/cmake --build build/arm
	$(PYTEST) -p tests.emulated.plugin --runner 'qemu-aarch64 build/arm/runner' \
	  tests/kernels -k baseline $(ARGS)

# The GPU kernels

test-nvrtc: $(TESTABLE) $(VENV)/.group-$(EXTRA) $(VENV)/.group-sass
	$(SAMPLED) tests/gpu/test_real_cupy.py tests/gpu/check_nvrtc.py $(ARGS)

test-hiprtc: $(TESTABLE)
	$(SAMPLED) tests/gpu/check_hiprtc.py $(ARGS)

compile-amd: build
	$(BIN)/probserve doctor --compile $(AMD_ARCHITECTURE)

test-shim: $(TESTABLE)
	$(SAMPLED) -n auto tests/kernels --backend shim $(ARGS)
	$(SAMPLED) -n auto $(addprefix tests/gpu/check_,formulas.py packs.py wavefronts.py races.py commands.py) $(ARGS)

gpu-check: $(TESTABLE) $(VENV)/.group-$(EXTRA) $(VENV)/.group-bench
	tools/gpu-check $(BIN)/python $(ARGS)

# The service and its clients

fuzz: fuzz-scanner
	$(BIN)/python -m tests.fuzz json $(ARGS)
	$(BIN)/python -m tests.fuzz binary $(ARGS)
	$(BIN)/python -m tests.fuzz model $(ARGS)
	SCHEMA_EXAMPLES=25 $(PYTEST) tests/server/test_schema.py

# The module again, with the scanner instrumented. The kernels are those of the usual build.
fuzz-scanner: $(TESTABLE) $(VENV)/.group-fuzz
	mkdir -p build/fuzz
	clang++ -std=c++17 -O1 -g -shared -fPIC \
	  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function \
	  -fno-sanitize-recover=all -Ikernels \
	  -I$$(python -m nanobind --include_dir) \
	  -I$$(python -c 'import sysconfig; print(sysconfig.get_path("include"))') \
	  kernels/cpu/module.cpp $(BUILD_DIR)/libkernels.a $(BUILD_DIR)/libnanobind-static.a \
	  -o build/fuzz/_native.so
	LD_PRELOAD="$$(python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so \
	  $$($(CXX) -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
	  python -m tests.fuzz scanner $(ARGS)

test-clients: $(TESTABLE) build/generators/.installed
	$(SAMPLED) tests/clients/check_generated.py tests/clients/check_javascript.py $(ARGS)

test-page: $(TESTABLE) $(VENV)/.group-browser
	$(SAMPLED) -n auto --maxprocesses 4 $(wildcard tests/page/check_*.py) $(ARGS)

test-torch: $(TESTABLE) $(VENV)/.group-torch
	$(SAMPLED) tests/clients/check_torch.py $(ARGS)

test-jax: $(TESTABLE) $(VENV)/.group-jax
	$(SAMPLED) tests/clients/check_jax.py tests/models/check_against_jax.py $(ARGS)

# Installing and deploying

test-install: $(TESTABLE) wheel $(VENV)/.group-install
	$(SAMPLED) $(wildcard tests/install/check_*.py) -k 'not torch' $(ARGS)

test-deploy: $(TESTABLE)
	$(SAMPLED) tests/deploy/check_manifests.py tests/deploy/check_replicas.py $(ARGS)

test-images: $(TESTABLE)
	$(PYTEST) tests/deploy/check_images.py $(ARGS)

# Environments

# What the suites would install as they go. Under `make -j` they would all run pip at once.
suite-tools: $(addprefix $(VENV)/.group-,lint test install browser torch jax $(EXTRA) sass)
suite-tools: build/generators/.installed

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml | $(VENV)/.created
	$(PIP) --group $*
	touch $@

build/generators/.installed: $(wildcard tests/clients/generators/*)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile -r tests/clients/generators/requirements.txt
	cp tests/clients/generators/package.json $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

# An editable install notices neither a changed header nor a moved module; make does.
$(VENV)/.built: $(VENV)/.group-build $(KERNELS) $(BUILD_FILES) $(PACKAGES)
	$(PIP) $(IN_BUILD_DIR) --editable '.[tables]'
	touch $@

build/wheel/.built: $(VENV)/.group-build $(KERNELS) $(BUILD_FILES) $(PACKAGE_FILES)
	rm -rf $(@D)
	$(BIN)/python -m pip wheel --quiet --no-deps $(IN_BUILD_DIR) --wheel-dir $(@D) .
	touch $@
