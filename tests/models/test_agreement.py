"""Every real model against ONNX Runtime, and the check that judges them."""

import numpy as np
import pytest
from real_models import each_export, peer_run, stored_inputs

from libingot import Engine
from real.agreement import check_agreement
from real.catalog import MODELS, obtained
from workers import BenchmarkError


def at_another_shape(inputs, declared):
    """Two items in the batch, and every other variable axis cut to an odd length."""
    changed = {}
    for tensor in declared:
        array = inputs[tensor["name"]]
        for axis, length in enumerate(tensor["shape"]):
            if not isinstance(length, int) and axis == 0:
                array = np.concatenate([array[:1], array[-1:]])
            elif not isinstance(length, int) and array.shape[axis]:
                array = array.take(range(array.shape[axis] // 2 | 1), axis)
        changed[tensor["name"]] = array
    if "input_lengths" in changed:
        changed["input_lengths"] = changed["input"].shape[1] - np.array([0, 8])
    assert any(changed[name].shape != array.shape for name, array in inputs.items())
    return changed


def check_run(name, engine, inputs, want):
    got = engine.run(inputs)
    assert list(got) == list(want)
    check_agreement(name, list(got.values()), list(want.values()))


@each_export(*MODELS)
def test_agrees_at_two_shapes_and_from_a_saved_engine(name, exporter, tmp_path):
    engine, peer = Engine(obtained(name, exporter)), peer_run(name, exporter)
    inputs = stored_inputs(name, exporter)
    want = peer(inputs)
    check_run(name, engine, inputs, want)
    other = at_another_shape(inputs, engine.describe()["inputs"])
    check_run(name, engine, other, peer(other))

    saved = tmp_path / "model.ingot"
    engine.save(saved)
    engine = Engine(saved)
    saved.unlink()  # pytest would keep it, and together they are gigabytes.
    check_run(name, engine, inputs, want)


@pytest.mark.parametrize(
    ("name", "near", "far"), [("minilm", 0.9e-3, 1.1e-3), ("minilm_int8", 0.044, 0.046)]
)
def test_check_refuses_what_is_past_the_limit(name, near, far):
    want = np.array([1.0, 0.0])
    check_agreement(name, [want, np.array([1, near])], [want, want])
    for wrong in (np.array([1, far]), np.array([1, np.nan]), want[None], want.astype(np.float32)):
        with pytest.raises(BenchmarkError, match=name):
            check_agreement(name, [want, wrong], [want, want])
