"""A model that is too large for one protobuf message."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from graphs import assert_close
from libingot import Engine

WIDTH, LAYERS = 8192, 9  # 256 MiB each, so the last layer lies wholly past 2 GiB.


def write_model(path, x):
    """Gives the model's result for x."""
    random, nodes, weights = np.random.default_rng(0), [], []
    with open(path.with_suffix(".weights"), "wb") as file:
        for i in range(LAYERS):
            matrix = (random.random((WIDTH, WIDTH), np.float32) - 0.5) * (4 / WIDTH**0.5)
            tensor = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            tensor.data_location = TensorProto.EXTERNAL
            place = {
                "location": Path(file.name).name,
                "offset": file.tell(),
                "length": matrix.nbytes,
            }
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            matrix.tofile(file)
            weights.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]))
            nodes.append(helper.make_node("Tanh", [f"product{i}"], [f"x{i + 1}"]))
            x = np.tanh(x @ matrix)
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["batch", WIDTH])
        for i in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "large", [first], [last], weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    path.write_bytes(model.SerializeToString())
    return {last.name: x}


@pytest.fixture
def folder():
    """Unlike tmp_path, it is removed afterwards."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.mark.soak
def test_over_2_gb_loads_runs_saves_and_exports(folder):
    inputs = {"x0": np.random.default_rng(1).standard_normal((3, WIDTH), np.float32)}
    want = write_model(folder / "large.onnx", inputs["x0"])
    engine = Engine(folder / "large.onnx")
    assert_close(engine.run(inputs), want)

    saved, exported = folder / "large.ingot", folder / "exported.onnx"
    engine.save(saved)
    engine.export(exported)
    del engine
    (folder / "large.weights").unlink()  # Neither file may still need it.
    assert (folder / "exported.onnx.data").stat().st_size > 2**31
    onnx.checker.check_model(exported, full_check=True)
    (result,) = onnxruntime.InferenceSession(exported).run(None, inputs)
    assert_close({f"x{LAYERS}": result}, want)
    for path in (exported, saved):
        assert_close(Engine(path).run(inputs), want)
