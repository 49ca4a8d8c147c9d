"""Damaged, foreign and impossible models, and wrong inputs, get a message and never a crash."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper

from graphs import Graph, assert_close, load, oracle
from libingot import IngotError


def pictures(g):
    y = g.conv(g.Pad(g.input(1, 2, 5, 5), [0, 0, 1, 1] * 2), 2, 2, (2, 2), strides=[1, 2])
    y = g.BatchNormalization(y, *np.ones((4, 2)))
    a, b = g.Split(g.Clip(y, 0.0, 6.0), [1, 1], axis=1, outputs=2)
    y = g.Concat(g.MaxPool(a, kernel_shape=[3, 3], pads=[1] * 4), b, axis=1)
    gate = g.GlobalMaxPool(g.Resize(g.input(1, 2, 2, 2), "", [1.0, 1, 2, 2]))
    y = g.Mul(g.conv(y, 2, 2, (1, 3), group=2, dilations=[1, 2]), gate)
    return g.Gemm(g.Flatten(g.ReduceMean(y, [2, 3])), g.normal(3, 2), g.normal(3), transB=1)


def text(g):
    x = g.input("n", 3, 4)
    y = g.Reshape(x, g.Concat(g.Unsqueeze(g.Gather(g.Shape(x), 0), [0]), [3, 2, -1], axis=0))
    scores = g.Div(g.MatMul(y, g.Transpose(y, perm=[0, 1, 3, 2])), 2.0)
    y = g.MatMul(g.Softmax(g.Add(scores, g.Expand([0.5], [2, 2])), axis=-1), y)
    return g.LayerNormalization(g.Slice(y, [1], [3], [1], [1]), g.normal(2), axis=-1)


def load_and_run(model, feeds):
    """Whether the model ran; if not, it was refused with a message."""
    try:
        engine = load(model, threads=1)
        # A changed length may ask for any amount of memory, which is the model's right.
        if (engine.describe()["run_bytes"] or 0) < 1 << 24:
            engine.run(feeds)
    except IngotError as error:
        assert error.code in range(1, 6) and str(error)
        return False
    return True


@pytest.mark.parametrize("build", [pictures, text])
def test_every_truncation_is_refused(build):
    g = Graph()
    model = g.model(build(g))
    for size in range(2, len(model)):
        with pytest.raises(IngotError, match="cut short"):
            load(model[:size])


@pytest.mark.parametrize("build", [pictures, text])
def test_no_changed_byte_crashes(build):
    g = Graph()
    model, feeds = g.model(build(g)), g.feeds(n=2)
    assert load_and_run(model, feeds)
    outcomes = {
        load_and_run(model[:at] + bytes([model[at] ^ mask]) + model[at + 1 :], feeds)
        for at in range(len(model))
        for mask in (1 << at % 3, 0x80)
    }
    assert outcomes == {False, True}


@pytest.mark.parametrize("build", [pictures, text])
@pytest.mark.parametrize("number", [0, -1, 9, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)])
def test_no_extreme_number_crashes(build, number):
    g = Graph()
    proto, feeds = g.proto(build(g)), g.feeds(n=2)
    for constant in proto.graph.initializer:
        if constant.data_type == onnx.TensorProto.INT64:
            constant.int64_data[:] = onnx.numpy_helper.to_array(constant).ravel()
            constant.ClearField("raw_data")
    lists = [a.ints for node in proto.graph.node for a in node.attribute]
    lists += [c.int64_data for c in proto.graph.initializer]
    lists += [c.dims for c in proto.graph.initializer]
    outcomes = set()
    for numbers in lists:
        for at, original in enumerate(list(numbers)):
            numbers[at] = number
            outcomes.add(load_and_run(proto.SerializeToString(), feeds))
            numbers[at] = original
    for owner, field in [
        *((a, "i") for node in proto.graph.node for a in node.attribute if a.HasField("i")),
        *((d, "dim_value") for d in proto.graph.input[0].type.tensor_type.shape.dim[1:]),
    ]:
        original = getattr(owner, field)
        setattr(owner, field, number)
        outcomes.add(load_and_run(proto.SerializeToString(), feeds))
        setattr(owner, field, original)
    assert False in outcomes and load_and_run(proto.SerializeToString(), feeds)


def zip_archive():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as contents:
        contents.writestr("data.pkl", "weights")
    return archive.getvalue()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
FOREIGN_FILES = {
    "empty": b"",
    "git lfs pull": LFS_POINTER,
    "zip archive": zip_archive(),
    "pickle": pickle.dumps({"weights": [1.0]}, 5),
    "gzip": gzip.compress(b"model"),
    "web page": b"<!DOCTYPE html><html></html>",
    "safetensors": (2).to_bytes(8, "little") + b'{"a":{}}',
    "neither an ONNX model nor an Ingot engine": b"Dear reader,\nthis is a letter.\n",
}


@pytest.mark.parametrize("cause", FOREIGN_FILES)
def test_foreign_files_are_named(cause, cli, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(FOREIGN_FILES[cause])
    message = cli("build", path, "-o", tmp_path / "engine", status=1).stderr
    assert cause in message.replace(str(path), "") and str(path) in message
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture
def external(tmp_path):
    """A graph, and the path of its model, whose weights lie beside it in weights.bin."""
    g = Graph()
    proto = g.proto(g.Add(g.dense(g.input(2, 50), 50, 30), g.normal(30)))
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "model.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return g, path


def test_external_weights_go_into_the_engine(external, tmp_path):
    g, path = external
    feeds = g.feeds()
    wanted, engine = oracle(str(path))(feeds), load(path)
    assert_close(engine.run(feeds), wanted)
    engine.save(tmp_path / "engine")
    path.with_name("weights.bin").unlink()
    assert_close(load(tmp_path / "engine").run(feeds), wanted)


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.unlink(), "must be copied along with the model"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "past the end of 'weights.bin'"),
        (lambda path: path.write_bytes(LFS_POINTER), "git lfs pull"),
        (replace_with_pipe, "not a file"),
    ],
)
def test_harmed_external_weights(external, harm, cause, cli):
    _, path = external
    harm(path.with_name("weights.bin"))
    message = cli("inspect", path, status=1, timeout=20).stderr
    assert cause in message and "weights.bin" in message


@pytest.mark.parametrize("location", ["../weights.bin", "./../weights.bin", "{outside}"])
def test_external_weights_outside_the_folder(external, location, tmp_path):
    _, path = external
    outside = path.with_name("weights.bin").rename(tmp_path / "weights.bin")
    proto = onnx.load(path, load_external_data=False)
    for constant in proto.graph.initializer:
        constant.external_data[0].value = location.format(outside=outside)
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(IngotError, match="outside the model's folder"):
        load(path)


def test_external_weights_need_a_path(external):
    with pytest.raises(IngotError, match="load the model from its path"):
        load(external[1].read_bytes())


def test_all_missing_operators_are_listed_at_once(cli, tmp_path):
    g = Graph()
    y = g.Smelt(g.Relu(g.Anneal(g.input(3))))
    for _ in range(5):
        y = g.Anneal(y)
    g.nodes.append(helper.make_node("Relu", [y], ["end"], "private", domain="org.example"))
    (path := tmp_path / "model.onnx").write_bytes(g.model("end"))
    message = cli("inspect", path, status=1).stderr
    assert "Anneal, in nodes 'anneal0', 'anneal3', 'anneal4', 'anneal5' and 2 more" in message
    assert "Smelt, in node 'smelt2'" in message
    assert "org.example::Relu, in node 'private'" in message


def test_nodes_may_come_in_any_order():
    g = Graph()
    y = pictures(g)
    feeds = g.feeds()
    wanted = oracle(g.model(y))(feeds)
    g.nodes = [g.nodes[i] for i in g.random.permutation(len(g.nodes))]
    assert_close(load(g.model(y)).run(feeds), wanted)


def test_a_very_long_chain_in_reverse_order():
    g = Graph()
    y = x = g.input(2)
    for _ in range(20000):
        y = g.Neg(y)
    g.nodes.reverse()
    feeds = g.feeds()
    assert_close(load(g.model(y)).run(feeds), {y: feeds[x]})


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda m: m.graph.node[0].input.__setitem__(0, "add1_0"), "cycle through node"),
        (lambda m: m.graph.node[1].input.__setitem__(0, "add1_0"), "cycle through node 'add1'"),
        (lambda m: m.graph.node[1].input.__setitem__(0, "ghost"), "produces tensor 'ghost'"),
        (lambda m: m.graph.node[0].output.__setitem__(0, "x0"), "'x0' is defined twice"),
        (lambda m: m.graph.node[1].input.pop(), "input 1 is missing"),
        (lambda m: m.graph.output.pop(), "no outputs"),
        (lambda m: m.graph.initializer[0].dims.append(2), "holds 12 bytes"),
        (lambda m: m.graph.initializer[0].dims.__setitem__(0, -3), "negative"),
        (lambda m: setattr(m.graph.initializer[0], "data_type", 6), "'c0' is int32"),
        (
            lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", 14),
            "input 'x0'.*lacks",
        ),
        (lambda m: setattr(m.opset_import[0], "version", 99), "opset 99"),
        (lambda m: setattr(m.opset_import[0], "domain", "org.example"), "which opset"),
        (lambda m: m.graph.node[0].attribute.append(helper.make_attribute("heat", 1)), "'heat'"),
    ],
)
def test_malformed_graphs(harm, cause):
    g = Graph()
    proto = g.proto(g.Add(g.Relu(g.input(3)), g.normal(3)))
    harm(proto)
    with pytest.raises(IngotError, match=cause):
        load(proto.SerializeToString())


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("picture", np.zeros((1, 3), np.float32), "picture"),
        ("x0", np.zeros((1, 3), np.float64), "must be float32, not float64"),
        ("x0", np.zeros((1, 4), np.float32), "must have shape [1,3], not [1,4]"),
        ("x0", np.zeros(3, np.float32), "must have shape [1,3], not [3]"),
        ("x1", np.zeros(3, np.float32), "'x0'"),
    ],
)
def test_wrong_inputs(name, array, cause, cli, tmp_path):
    g = Graph()
    (path := tmp_path / "model.onnx").write_bytes(g.model(g.Add(g.input(1, 3), g.input(3))))
    engine, feeds = load(path), g.feeds()
    with pytest.raises(IngotError) as refusal:
        engine.run({name: array})
    assert cause in str(refusal.value)
    assert_close(engine.run(feeds), {"add0_0": feeds["x0"] + feeds["x1"]})

    np.save(tmp_path / "input.npy", array)
    arguments = ["--input", f"{name}={tmp_path / 'input.npy'}", "--output-dir", tmp_path / "out"]
    arguments += ["--input", f"x1={tmp_path / 'x1.npy'}"] * (name != "x1")
    np.save(tmp_path / "x1.npy", feeds["x1"])
    named = "'picture'" if name == "picture" else "'x0'"
    assert named in cli("run", path, *arguments, status=1).stderr
