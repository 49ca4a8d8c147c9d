# A thin front to CMake. `make help` lists the targets.
PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)
BUILD_PACKAGES = build-essential cmake pkg-config libjpeg-dev libpng-dev libjson-c-dev \
  libevent-dev libnghttp2-dev libssl-dev zlib1g-dev libavformat-dev libavcodec-dev \
  libavdevice-dev libswscale-dev libmosquitto-dev
PYTHON_PACKAGES = python3 python3-venv ca-certificates
VIDEO_TEST_PACKAGES = ffmpeg opencv-doc mosquitto mosquitto-clients python3-gi \
  gir1.2-gst-rtsp-server-1.0 gstreamer1.0-plugins-good
OPENCL_PACKAGES = pocl-opencl-icd ocl-icd-opencl-dev oclgrind
TEST_PACKAGES = libcmocka-dev python3-dev git openssl libb64-0d chromium prometheus zsh fish mandoc \
  groff-base $(OPENCL_PACKAGES) $(VIDEO_TEST_PACKAGES)
# The package is left in BUILD/python. Every environment can import it, whichever one built it.
WITH_PYTHON = -DINGOT_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv-test/bin/python
# Many tests wait for a server or a camera, so there is a process more than there are cores.
PARALLEL_PYTEST = .venv-test/bin/pytest --numprocesses $$(($(JOBS) + 1)) --maxprocesses 5 \
  --dist loadgroup --no-loadscope-reorder
MAKEFLAGS += --no-print-directory

.PHONY: all help deps install demo test test-build test-models test-torch test-arm64 sanitize lint \
  format docs soak bench bench-int8-accuracy bench-sdk bench-serve bench-video gpu-kit test-gpu bench-gpu clean \
  python-deps
.NOTPARALLEL:

all: ## build/ingot and libingot
	@cmake --preset release --log-level=WARNING $(CMAKE_ARGS) | sed '/^$$/d; /^--/d; /^Preset/d; /^  [A-Z_]*=/d'
	@cmake --build build --parallel $(JOBS)

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/make \1\t\2/p' $(MAKEFILE_LIST) | expand -t 20

deps: ## install the compiler and the libraries (Debian, Ubuntu)
	@scripts/install-packages.sh $(BUILD_PACKAGES)

install: all ## install under PREFIX
	cmake --install build --prefix $(PREFIX)

python-deps:
	@scripts/install-packages.sh $(PYTHON_PACKAGES)

# Each job has an environment of its own, so that the demo does not wait for PyTorch.
.venv-demo/ready: examples/demo/requirements.txt
.venv-test/ready: tests/requirements.txt
.venv-lint/ready: tests/requirements.txt .ci/requirements.txt
.venv-bench/ready: tests/requirements.txt bench/requirements.txt
.venv-triton/ready: bench/triton-requirements.txt
.venv-%/ready: | python-deps
	@echo "Installing the Python packages of $^ into $(@D)"
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --upgrade $(addprefix -r ,$^)
	@touch $@

# PyPI's PyTorch brings 5 GB of CUDA libraries, so conda-forge's CPU build is taken where micromamba
# is at hand. Its newer Python then loads the extension that another Python built.
.venv-torch/ready: tests/requirements.txt tests/sdk/requirements.txt | python-deps
	@echo "Installing PyTorch into $(@D)"
	@rm -rf $(@D)
	@if command -v micromamba >/dev/null; then \
	  micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --override-channels \
	    --channel conda-forge python=3.13 pip pytorch-cpu; \
	else $(PYTHON) -m venv $(@D); fi
	@$(@D)/bin/python -m pip install --quiet $(addprefix -r ,$^)
	@touch $@

.venv-perf/ready: tests/serve/perf-analyzer-requirements.txt | .venv-test/ready
	@echo "Installing perf_analyzer into $(@D)"
	@.venv-test/bin/pip install --quiet --upgrade --no-deps --target $(@D) -r $<
	@touch $@

demo: deps all .venv-demo/ready ## name what is in a photo with a trained ResNet-50
	@.venv-demo/bin/python examples/demo/prepare.py build/demo
	build/ingot run build/demo/resnet-50.onnx examples/demo/photo.jpg --labels build/demo/labels.txt

# pip and apt each keep one core busy, so they work side by side.
test-build: python-deps
	@$(MAKE) .venv-perf/ready .venv-test/ready & pip=$$!; \
	  scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES); apt=$$?; wait $$pip && exit $$apt
	@$(MAKE) all CMAKE_ARGS="-DINGOT_BUILD_TESTS=ON $(WITH_PYTHON) $(CMAKE_ARGS)"

test: test-build ## run the tests
	ctest --test-dir build --parallel $(JOBS) --output-on-failure
	$(PARALLEL_PYTEST)

test-models: test-build .venv-bench/ready ## test the larger real models (installs PyTorch)
	.venv-bench/bin/pytest -m models

test-torch: test-build .venv-torch/ready ## test the Python package with PyTorch, which it installs
	.venv-torch/bin/python -m pytest -m "torch and not soak" tests/sdk/test_sdk_torch.py tests/sdk/test_sdk_kernels_torch.py

ifeq ($(shell uname -m),aarch64)
test-arm64:
	@echo 'This is an Arm64 machine, so `make test` covers it.'
else
test-arm64: .venv-test/ready ## cross-compile for Arm64, and test under QEMU
	@scripts/install-packages.sh cmake gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@cmake --preset arm64 --log-level=WARNING
	@cmake --build build-arm64 --parallel $(JOBS) --target arm64_tests
	.venv-test/bin/pytest -m arm64 tests/arm64
endif

sanitize: test-build ## run the tests under ASan and UBSan, and the server and the video pipeline under TSan
	cmake --preset sanitize $(WITH_PYTHON)
	cmake --build build-sanitize --parallel $(JOBS)
	ctest --test-dir build-sanitize --parallel $(JOBS) --output-on-failure
	INGOT_BUILD_DIR=$(CURDIR)/build-sanitize ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
	  $(PARALLEL_PYTEST) -m "not soak and not models and not arm64 and not installs and not footage" \
	  --ignore tests/device/test_nvrtc.py
	cmake --preset threads
	cmake --build build-threads --parallel $(JOBS) --target ingot_serve ingot_video
	INGOT_SERVE_PROGRAM=$(CURDIR)/build-threads/ingot-serve \
	  INGOT_VIDEO_PROGRAM=$(CURDIR)/build-threads/ingot-video .venv-test/bin/pytest \
	  tests/serve/test_serve_overload.py tests/video/test_video_live.py

lint: test-build .venv-lint/ready ## check formatting, clang-tidy, ruff and mypy
	@scripts/install-packages.sh clang-format clang-tidy git
	git ls-files '*.c' '*.h' | xargs clang-format --dry-run --Werror
	git ls-files '*.c' | xargs -P $(JOBS) -n 8 clang-tidy --quiet -p build
	.venv-lint/bin/ruff format --check
	.venv-lint/bin/ruff check
	.venv-lint/bin/mypy

format: .venv-lint/ready ## format all code
	git ls-files '*.c' '*.h' | xargs clang-format -i
	.venv-lint/bin/ruff format

docs: test-build ## write the tables of docs/operators.md
	.venv-test/bin/python scripts/operator_table.py build

soak: test-build .venv-bench/ready ## run the long tests (installs PyTorch)
	.venv-bench/bin/pytest -m soak

bench: deps all .venv-bench/ready ## time models beside the peers; options go in ARGS
	.venv-bench/bin/python bench/run.py $(ARGS)

gpu-kit: test-build .venv-bench/ready ## pack what a GPU host with no network may lack
	.venv-bench/bin/python scripts/gpu_kit.py

ifdef KIT
GPU_BUILD = mkdir -p build-gpu && tar -xf $(KIT) -C build-gpu --no-same-owner
GPU_PYTHON = INGOT_BUILD_DIR=$(CURDIR)/build-gpu \
  LD_LIBRARY_PATH=$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(CURDIR)/build-gpu/lib $(PYTHON)
else
GPU_BUILD = scripts/build-for-gpu.sh build $(PYTHON)
GPU_PYTHON = $(PYTHON)
endif

# These two install nothing: they use the PyTorch that PYTHON has.
test-gpu: ## test on an NVIDIA GPU, and write a report; parts go in ARGS
	@$(GPU_BUILD)
	@$(GPU_PYTHON) scripts/test_gpu.py $(ARGS)

bench-gpu: ## time models on an NVIDIA GPU beside PyTorch; options go in ARGS
	@$(GPU_BUILD)
	@$(GPU_PYTHON) bench/gpu.py $(ARGS)

bench-int8-accuracy: deps all .venv-bench/ready ## score INT8 on trained models; needs INGOT_TEST_DATA
	.venv-bench/bin/python bench/int8_accuracy.py $(ARGS)

bench-sdk: test-build ## measure the Python package's call cost, threads and memory
	PYTHONPATH=build/python .venv-test/bin/python bench/sdk.py

bench-serve: deps all .venv-test/ready .venv-triton/ready ## load the server beside Triton; options go in ARGS
	@scripts/install-packages.sh wrk nghttp2-client
	.venv-test/bin/python bench/serve.py $(ARGS)

bench-video: test-build ## time the video pipeline beside OpenCV; ARGS names a YOLOv5 model
	.venv-test/bin/python bench/video.py $(ARGS)

clean: ## remove the builds and the Python environments
	rm -rf build build-* dist .venv-*

include $(sort $(wildcard make/*.mk))
