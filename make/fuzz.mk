# Fuzzing, with tests/fuzz. Corpora, logs and findings stay in build-fuzz/work.
SECONDS ?= 1200
FUZZ_PATH = PYTHONPATH=bench:tests:tests/serve:tests/fuzz
FUZZ = $(FUZZ_PATH) .venv-test/bin/python tests/fuzz/fuzzing.py build-fuzz/tests/fuzz build-fuzz/work

.PHONY: fuzz-build fuzz test-fuzz

fuzz-build: deps all .venv-test/ready
	@scripts/install-packages.sh clang libclang-rt-dev llvm
	@cmake --preset fuzz --log-level=WARNING >/dev/null
	@cmake --build build-fuzz --parallel $(JOBS) --target fuzzers

fuzz: fuzz-build ## fuzz each parser, or those in PARSERS, for SECONDS (1200)
	@test -d build-fuzz/work/corpus/harvested || { \
	  $(FUZZ_PATH) INGOT_FUZZ_SEEDS=build-fuzz/work/corpus .venv-test/bin/pytest -q -p fuzz_harvest \
	    tests/operators tests/test_control_flow.py tests/test_rewrites.py \
	    tests/serve/test_serve_config.py && mkdir build-fuzz/work/corpus/harvested; }
	$(FUZZ) --seconds $(SECONDS) --parsers $(PARSERS)

test-fuzz: fuzz-build ## give each parser its seeds, past findings and a few seconds of new inputs
	$(FUZZ) --brief
