"""ONNX's node cases on the paths that its own runner does not take: without rewrites, through an
engine file, through an export, and with constants in place of inputs."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from libingot import Engine
from onnx_cases import UNANSWERED, case_names, load_case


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


@pytest.mark.parametrize("name", [name for name in case_names() if name not in UNANSWERED])
def test_case(name, tmp_path):
    case = load_case(name)
    source = case.model.SerializeToString()
    plain = Engine(source, optimize=0)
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


@pytest.mark.parametrize("name", ["test_dft_inverse", "test_dft_inverse_opset19"])
def test_the_inverse_dft_cases_against_double_precision(name):
    case = load_case(name)
    ((inputs, _),) = case.data_sets
    exact = np.fft.ifft(inputs["x"].astype(np.float64).view(np.complex128), axis=1)
    assert_answers(
        Engine(case.model.SerializeToString()), case, inputs, [np.float32(exact.view(np.float64))]
    )
