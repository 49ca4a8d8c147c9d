.PHONY: test-ray

.venv-ray/ready: tests/cluster/requirements.txt

test-ray: test-build .venv-ray/ready ## test on a Ray cluster and behind HAProxy, which it installs
	@scripts/install-packages.sh haproxy iproute2
	tests/cluster/isolated.sh .venv-ray/bin/pytest -m cluster tests/cluster $(ARGS)
