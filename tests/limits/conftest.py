"""Runs the ingot program under caps on memory and CPU time."""

import pytest

from limits_page import capped


@pytest.fixture
def guarded(cli):
    def run(*arguments, memory=768 << 20, **options):
        return cli(*arguments, "--threads=1", preexec_fn=capped(memory), **options)

    return run


@pytest.fixture
def load(guarded, tmp_path):
    """Loads a model. With a `refusal`, that must fail with those words."""

    def run(model, *flags, refusal=None, **options):
        path = tmp_path / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        done = guarded("inspect", path, *flags, status=1 if refusal else 0, **options)
        assert not refusal or refusal in done.stderr, done.stderr[-2000:]
        return done

    return run
