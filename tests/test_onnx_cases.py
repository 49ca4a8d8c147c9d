"""ONNX's node cases on the paths that its own runner does not take: without rewrites, through an
engine file, through an export, and with constants in place of inputs."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from libingot import Engine, IngotError
from onnx_cases import case_names, load_case

UNSUPPORTED = 3


def assert_same(got, want, case):
    if want is None or isinstance(want, list):
        assert type(got) is type(want)
        for got_item, wanted_item in zip(got or [], want or [], strict=True):
            assert_same(got_item, wanted_item, case)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "biuO":
        np.testing.assert_array_equal(got, want)
        return
    # As in ONNX's runner, which allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, case.atol)


def assert_answers(engine, case, inputs, expected):
    for got, want in zip(engine.run(inputs).values(), expected, strict=True):
        assert_same(got, want, case)


def with_constants(model, inputs):
    """Real models hold their weights and axes as constants, which takes other paths."""
    model = onnx.load_from_string(model.SerializeToString())
    for info in list(model.graph.input)[1:]:
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(
                numpy_helper.from_array(inputs.pop(info.name), info.name)
            )
            model.graph.input.remove(info)
    return Engine(model.SerializeToString())


@pytest.mark.parametrize("name", case_names())
def test_case(name, tmp_path):
    case = load_case(name)
    source = case.model.SerializeToString()
    try:
        plain = Engine(source, optimize=0)
    except IngotError as refusal:
        if refusal.code != UNSUPPORTED:
            raise
        pytest.skip(str(refusal))
    optimized = Engine(source)
    optimized.save(tmp_path / "case.ingot")
    optimized.export(tmp_path / "case.onnx")
    onnx.checker.check_model(tmp_path / "case.onnx")
    reloaded = [Engine(tmp_path / "case.ingot"), Engine(tmp_path / "case.onnx")]
    for inputs, expected in case.data_sets:
        for engine in (plain, optimized, *reloaded):
            assert_answers(engine, case, inputs, expected)
        rest = dict(inputs)
        assert_answers(with_constants(case.model, rest), case, rest, expected)
