"""The ingot program on strings, the small types, sequences and optionals."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from cli_support import as_json, echo_model, save_model, value

SMALL = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
SMALL += ["float4_e2m1fn", "int4", "uint4", "int2", "uint2"]


def echoed(cli, folder, x, dtype):
    np.save(folder / "x.npy", x)
    model = echo_model(folder, x.shape, dtype)
    cli("run", model, folder / "x.npy", "--output-dir", folder)
    cli("bench", model, "--runs", 1, "--warmup", 0)
    return np.load(folder / "output_0.npy")


@pytest.mark.parametrize("code", ["<U9", ">U4"])
@pytest.mark.parametrize("order", "CF")
def test_strings(cli, tmp_path, code, order):
    x = np.array([["four", "", "é"], ["日本", "😀😀😀😀", "a b"]], code, order=order)
    np.testing.assert_array_equal(echoed(cli, tmp_path, x, object), x)


def test_strings_are_repeated_to_a_batch(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.array([["1.5"], ["2"]]))
    nodes = [helper.make_node("Cast", ["x"], ["y"], to=1)]
    model = save_model(
        tmp_path / "m.onnx", nodes, [value("x", ["n", 1], object)], [value("y", None)]
    )
    done = cli("bench", model, "--input", tmp_path / "x.npy", "--batch", 5, "--runs", 1, "--json")
    assert as_json(done)["results"][0]["shapes"] == {"x": [5, 1]}


@pytest.mark.parametrize("name", SMALL)
def test_small_types_are_widened(cli, tmp_path, name):
    dtype = getattr(ml_dtypes, name)
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    x = np.arange(2**bits, dtype=np.uint8).view(dtype)
    np.testing.assert_array_equal(echoed(cli, tmp_path, x, dtype), np.float32(x), strict=True)


def container(name, *kinds):
    kind = helper.make_tensor_type_proto(1, [2])
    for outer in kinds:
        kind = getattr(helper, f"make_{outer}_type_proto")(kind)
    return helper.make_value_info(name, kind)


def test_sequence_outputs_and_optionals(cli, tmp_path):
    nodes = [
        helper.make_node("Neg", ["x"], ["minus"]),
        helper.make_node("SequenceConstruct", ["x", "minus"], ["pair"]),
        helper.make_node("Identity", ["maybe"], ["same"]),
    ]
    inputs = [value("x", [2]), container("maybe", "optional")]
    outputs = [container("pair", "sequence"), container("same", "optional")]
    model = save_model(tmp_path / "m.onnx", nodes, inputs, outputs)
    x = tmp_path / "x.npy"
    np.save(x, np.float32([1, 2]))
    printed = cli("run", model, "-i", f"x={x}", "--output-dir", tmp_path).stdout
    assert "pair  sequence of 2 tensors\npair[0]  float32 [2], from 1 to 2" in printed
    assert "same  no value" in printed
    assert np.load(tmp_path / "output_0_1.npy").tolist() == [-1, -2]
    assert not (tmp_path / "output_1.npy").exists()
    pair, same = as_json(cli("run", model, "-i", f"x={x}", "-i", f"maybe={x}", "--json"))["outputs"]
    assert (len(pair["items"]), same["has_value"], same["max"]) == (2, True, 2)
    cli("bench", model, "--runs", 1)
    listed = cli("inspect", model).stdout
    assert "maybe  optional float32" in listed
    assert "pair  sequence of float32" in listed


def test_sequence_inputs_are_refused(cli, tmp_path):
    nodes = [helper.make_node("SequenceLength", ["x"], ["y"])]
    inputs, outputs = [container("x", "sequence")], [value("y", [], np.int64)]
    model = save_model(tmp_path / "m.onnx", nodes, inputs, outputs)
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    assert "is a sequence" in cli("run", model, tmp_path / "x.npy", status=1).stderr
    assert "is a sequence" in cli("bench", model, status=1).stderr
