"""Rare forms that ONNX's checker accepts, and so we must."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from cli_support import value
from graphs import load

X = np.float32([-1, 2])


def checked(node, opsets=(("", 21),), functions=(), **more):
    graph = helper.make_graph([node], "g", [value("x", [2])], [value("y", [2])], **more)
    imports = [helper.make_opsetid(*entry) for entry in opsets]
    model = helper.make_model(graph, opset_imports=imports, functions=functions)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def test_a_tools_own_attribute_is_ignored():
    model = checked(helper.make_node("Relu", ["x"], ["y"], __note="kept by a tool"))
    assert load(model).run({"x": X})["y"].tolist() == [0, 2]


def test_a_sparse_tensor_of_zeros_needs_no_indices():
    zeros = onnx.SparseTensorProto(values=numpy_helper.from_array(np.float32([]), "w"), dims=[2])
    model = checked(helper.make_node("Min", ["x", "w"], ["y"]), sparse_initializer=[zeros])
    assert load(model).run({"x": X})["y"].tolist() == [-1, 0]


def test_an_export_has_the_opset_that_only_a_function_imported(cli, tmp_path):
    body = [
        helper.make_node("Cast", ["a"], ["narrow"], to=TensorProto.FLOAT4E2M1),
        helper.make_node("Cast", ["narrow"], ["b"], to=TensorProto.FLOAT),
    ]
    function = helper.make_function("own", "F", ["a"], ["b"], body, [helper.make_opsetid("", 23)])
    call = helper.make_node("F", ["x"], ["y"], domain="own")
    (tmp_path / "m.onnx").write_bytes(checked(call, [("own", 1)], [function]))
    cli("export", tmp_path / "m.onnx", "-o", tmp_path / "exported.onnx")
    onnx.checker.check_model(tmp_path / "exported.onnx", full_check=True)
