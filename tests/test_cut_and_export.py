"""--outputs, --override and `ingot export`."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphs import Graph, assert_close, load, operators, oracle
from libingot import IngotError


def two_stages(g):
    """A convolution's result, its activation, and an output that needs more than Ingot has."""
    inner = g.conv(g.input(1, 3, 8, 8), 3, 4)
    active = g.Relu(inner)
    return inner, active, g.Unheard(active, g.input(2))


def test_outputs_cut_the_model():
    g = Graph()
    inner, active, last = two_stages(g)
    engine = load(g.model(last), output=[active, inner])
    assert [entry["name"] for entry in engine.describe()["inputs"]] == ["x0"]
    del g.nodes[-1], g.inputs["x1"]
    feeds = g.feeds()
    assert_close(engine.run(feeds), oracle(g.model(active, inner))(feeds))


def test_an_input_or_a_weight_can_be_an_output():
    g = Graph()
    engine, feeds = load(g.model(g.Add(g.input(2), [1.0, 2.0])), output=["c0", "x0"]), g.feeds()
    assert_close(engine.run(feeds), {"c0": np.float32([1, 2]), "x0": feeds["x0"]})
    assert operators(engine.describe()) == []


def test_an_unknown_output_is_named():
    g = Graph()
    with pytest.raises(IngotError, match="no tensor 'typo'"):
        load(g.model(g.Relu(g.input(1))), output="typo")


def test_the_program_cuts_builds_and_exports(cli, tmp_path):
    g = Graph()
    inner, active, last = two_stages(g)
    source, engine, exported = (tmp_path / name for name in ("m.onnx", "m.ingot", "out.onnx"))
    source.write_bytes(g.model(last))
    cli("build", source, "-o", engine, "--no-tune", "--outputs", f"{inner}, {active}")
    assert json.loads(cli("export", engine, "-o", exported, "--json").stdout) == {
        "model": str(exported)
    }
    onnx.checker.check_model(exported, full_check=True)
    del g.nodes[-1], g.inputs["x1"]
    feeds = g.feeds()
    assert_close(oracle(str(exported))(feeds), oracle(g.model(inner, active))(feeds))


def test_export_refuses_what_would_lose_a_file(cli, tmp_path):
    g = Graph()
    (source := tmp_path / "m.onnx").write_bytes(model := g.model(g.Relu(g.input(1))))
    assert "-o" in cli("export", source, status=2).stderr
    assert "must name a tensor" in cli("inspect", source, "--outputs", "a,,b", status=2).stderr
    cli("export", source, "-o", source, status=1)
    assert source.read_bytes() == model


@pytest.mark.parametrize("name", ["yolox_nano.onnx", "yolov5n_fp16.onnx"])
def test_real_models_export(name, data, tmp_path):
    source = data(f"models/{name}")
    engine = load(source)
    engine.export(tmp_path / name)
    onnx.checker.check_model(tmp_path / name, full_check=True)
    (given,) = engine.describe()["inputs"]
    pixels = np.random.default_rng(0).random(given["shape"]).astype(given["dtype"])
    feeds = {given["name"]: pixels}
    tolerance = 5e-3 if given["dtype"] == "float16" else 5e-4
    assert_close(oracle(str(tmp_path / name))(feeds), oracle(str(source))(feeds), tolerance)


def with_default():
    g = Graph()
    model = g.proto(g.Mul(g.input(2), [2.0, 3.0]))
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [2]))
    return model.SerializeToString()


def test_a_default_is_replaced_only_with_override():
    ones = np.ones(2, np.float32)
    with pytest.raises(IngotError, match="--override c0"):
        load(with_default()).run({"x0": ones, "c0": ones})
    (y,) = load(with_default(), override="c0").run({"x0": ones, "c0": 5 * ones}).values()
    assert y.tolist() == [5, 5]
    with pytest.raises(IngotError, match="no input 'c1' to override"):
        load(with_default(), override="c1")


def test_the_program_overrides_a_default_that_it_is_given(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(with_default())
    np.save(tmp_path / "a.npy", np.float32([4, 5]))
    given = ["--input", "x0=a.npy", "--input", "c0=a.npy"]
    cli("run", "m.onnx", *given, "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "output_0.npy").tolist() == [16, 25]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights(indices):
    g = Graph()
    model = g.proto(y := g.Add(g.input(2, 3), "sparse"))
    values = numpy_helper.from_array(np.float32([7, 8]), "sparse")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    result = load(model.SerializeToString()).run({"x0": np.zeros((2, 3), np.float32)})
    assert result[y].tolist() == [[0, 7, 0], [0, 0, 8]]
    model.graph.sparse_initializer[0].dims[1] = 2
    with pytest.raises(IngotError, match="out of range"):
        load(model.SerializeToString())
