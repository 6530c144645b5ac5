PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
KERNELS := $(shell find kernels -name '*.h' -o -name '*.cpp' -o -name '*.cu')
PACKAGES := $(shell find app -type d -not -name __pycache__)
BUILD_FILES := pyproject.toml CMakeLists.txt kernels/kernels.cmake

# Without this, a failed compile would quietly install the scipy backend.
export PROBSERVE_REQUIRE_NATIVE := 1
export PATH := $(BIN):$(PATH)

.PHONY: build serve test lint format bench test-sanitizers test-old-cpu test-install clean
.PRECIOUS: $(VENV)/.group-%

build: $(VENV)/.built

serve: build
	$(BIN)/probserve serve $(ARGS)

test: build $(VENV)/.group-test
	$(BIN)/python -m pytest -q $(ARGS)

lint: build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(KERNELS)

format: $(VENV)/.group-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(KERNELS)

bench: build $(VENV)/.group-bench
	$(BIN)/python -m benchmarks --write $(ARGS)

# The kernels' tests under AddressSanitizer and UndefinedBehaviorSanitizer. Needs GCC.
test-sanitizers:
	$(MAKE) build build/sanitized/venv/.group-test VENV=build/sanitized/venv \
	  BUILD_DIR=build/sanitized/cmake CMAKE_ARGS=-DPROBSERVE_SANITIZE=ON
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 build/sanitized/venv/bin/python -m pytest -q --capture=sys \
	  tests/kernels $(ARGS)

# The kernels' tests on an emulated processor that has no AVX. Needs qemu-user.
test-old-cpu: build $(VENV)/.group-test
	qemu-x86_64 -cpu Nehalem $(BIN)/python -m pytest -q tests/kernels -k 'not scipy' $(ARGS)

# The kernels' tests, on a build for AArch64. Needs qemu-user and g++-aarch64-linux-gnu.
test-arm: build $(VENV)/.group-test
	$(BIN)/cmake -S tests/emulated -B build/arm -G Ninja -DPROBSERVE_WERROR=ON
	$(BIN)/cmake --build build/arm
	$(BIN)/python -m pytest -q -p tests.emulated.plugin --runner 'qemu-aarch64 build/arm/runner' \
	  tests/kernels -k baseline $(ARGS)

# A wheel, an install from git and one with no compiler, each served from a new environment.
test-install: build $(VENV)/.group-test
	$(BIN)/python -m pytest -q tests/install/check_installs.py $(ARGS)

# Clients generated in four languages, each run against a server. Needs Node.js, a JDK and Go.
test-clients: build $(VENV)/.group-test build/generators/.installed
	$(BIN)/python -m pytest -q tests/clients/check_generated.py $(ARGS)

# The pages in a real browser. Needs Chromium.
test-page: build $(VENV)/.group-test $(VENV)/.group-browser
	$(BIN)/python -m pytest -q tests/page/check_browser.py $(ARGS)

test-torch: build $(VENV)/.group-test $(VENV)/.group-torch
	$(BIN)/python -m pytest -q tests/clients/check_torch.py $(ARGS)

# The Compose and Kubernetes files, and two replicas behind nginx. Needs nginx, kubectl and Compose.
test-deploy: build $(VENV)/.group-test
	$(BIN)/python -m pytest -q tests/deploy/check_manifests.py tests/deploy/check_replicas.py $(ARGS)

# Builds both images and serves from each. Needs root, buildah and debootstrap.
test-images: build $(VENV)/.group-test
	$(BIN)/python -m pytest -q tests/deploy/check_images.py $(ARGS)

# The images' dependencies.
pins: $(VENV)/.group-pins
	deploy/requirements/update.sh $(ARGS)

clean:
	rm -rf build dist $(VENV)

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml | $(VENV)/.created
	$(PIP) --group $*
	touch $@

build/generators/.installed: $(wildcard tests/clients/generators/*)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet -r tests/clients/generators/requirements.txt
	cp tests/clients/generators/package.json $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

# An editable install notices neither a changed header nor a moved module; make does.
BUILD_DIR ?= build/cmake
$(VENV)/.built: $(VENV)/.group-build $(KERNELS) $(BUILD_FILES) $(PACKAGES)
	$(PIP) --no-build-isolation --config-settings=build-dir=$(BUILD_DIR) --editable .
	touch $@
