.PHONY: promises stored

promises: test-build ## add what is newly public to the list that may only grow
	PYTHONPATH=scripts .venv-test/bin/python -m promises build

stored: test-build ## store engines and caches in a new folder NAME, which later releases must open
	PYTHONPATH=bench:tests:build/python .venv-test/bin/python \
	  tests/compatibility/store_release.py $(NAME)
