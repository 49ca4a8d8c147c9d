.PHONY: bench-scaling
bench-scaling: test-build ## measure time and memory at ten times the usual sizes; ARGS picks rows
	.venv-test/bin/python bench/scaling.py $(ARGS)
