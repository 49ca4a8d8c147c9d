"""Loading a model and calling it."""

import io
import pickle
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import ingot
from cli_support import classifier_model, echo_model
from sdk_support import RELU, SUM_AND_DIFFERENCE, WITH_DEFAULT, parsed, python, rows


@pytest.fixture
def relu():
    return ingot.load(RELU)


@pytest.fixture
def pair():
    return ingot.load(SUM_AND_DIFFERENCE)


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_agrees_with_onnx_runtime_from_every_kind_of_source(tmp_path):
    path = classifier_model(tmp_path, ("n", 3, 32, 32))
    feeds = {"images": np.random.default_rng(0).random((3, 3, 32, 32), np.float32)}
    (wanted,) = onnxruntime.InferenceSession(path).run(None, feeds)
    contents = path.read_bytes()
    ingot.load(path).save(tmp_path / "engine")
    ingot.load(path).export(tmp_path / "exported")
    sources = [path, str(path), contents, bytearray(contents), memoryview(contents)]
    sources += [io.BytesIO(contents), onnx.load(path), tmp_path / "engine", tmp_path / "exported"]
    engines = [ingot.load(source, device="cpu", threads=2) for source in sources]
    for engine in [*engines, pickle.loads(pickle.dumps(engines[0]))]:
        assert_allclose(engine.run(feeds)["logits"], wanted, atol=1e-5)


def test_options_reach_the_library(tmp_path):
    path, stages = classifier_model(tmp_path), set()
    engine = ingot.load(
        path, threads=1, shapes={"images": (4, 3, 32, 32)}, progress=lambda s, *_: stages.add(s)
    )
    report = engine.describe()
    assert report["device"]["threads"] == 1 and "packing" in stages
    assert report["inputs"][0]["prepared_shape"] == [4, 3, 32, 32]
    assert engine(np.ones((7, 3, 32, 32), np.float32)).shape == (7, 6)
    assert ingot.load(path, optimize=False).describe()["optimize"] == 0
    cut = ingot.load(path, outputs=["relu", "flat"])
    assert [(o.name, o.shape) for o in cut.outputs] == [
        ("relu", (1, 16, 32, 32)),
        ("flat", (1, 16)),
    ]


def test_describes_itself(pair, tmp_path):
    assert pair.inputs[1] == ingot.TensorInfo("b", "float32", ("n", 4))
    assert pair.outputs[0].dtype == np.float32
    assert "(a: float32[n, 4]; b: float32[n, 4]) -> (z_sum: " in repr(pair)
    assert ingot.load(echo_model(tmp_path, [1], metadata={"é": "ü"})).metadata["é"] == "ü"


def test_ways_to_call(pair):
    a, b = rows(2), rows(2, seed=1)
    by_name = pair.run({"b": b, "a": a})
    assert list(by_name) == ["z_sum", "difference"]
    for outputs in (
        by_name.values(),
        pair(a, b),
        pair(a, b=b),
        pair(b=b, a=a),
        pair({"a": a, "b": b}),
    ):
        assert_array_equal(list(outputs), [a + b, a - b])


def test_outputs_belong_to_the_caller():
    engine, x = (
        ingot.load(parsed("g (float[n, 4] x) => (float[n, 4] y) {y = Identity(x)}")),
        rows(3),
    )
    first = engine(x)
    engine(rows(3, seed=1))
    engine.close()
    assert_array_equal(first, rows(3))
    assert first.flags.owndata and first.flags.writeable and not np.shares_memory(first, x)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        OnlyDLPack,
        memoryview,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
    ],
)
def test_forms_of_an_input(relu, form):
    assert_array_equal(relu(form(rows(5))), np.maximum(rows(5), 0))


def test_broadcast_empty_and_scalar_inputs(relu):
    assert_array_equal(relu(np.broadcast_to(np.float32(2), (3, 4))), np.full((3, 4), 2))
    assert relu(rows(0)).shape == (0, 4)
    negate = ingot.load(parsed("g (int64 x) => (int64 y) {y = Neg(x)}"))
    for three in 3, np.int64(3), np.array(3, np.longlong):
        assert negate(three).shape == () and negate(three) == -3


@pytest.mark.parametrize("form", [np.asarray, OnlyDLPack])
def test_nothing_is_copied(relu, form):
    x, y = rows(250_000), np.empty((250_000, 4), np.float32)
    tracemalloc.start()
    try:
        relu(form(x), out=y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert_array_equal(y, np.maximum(x, 0))


def test_out(pair):
    a, b = rows(3), rows(3, seed=1)
    dense, strided = np.empty_like(a), np.empty((4, 3), np.float32).T
    total, difference = pair(a, b, out=(dense, strided))
    assert total is dense and difference is strided
    assert_array_equal([dense, strided], [a + b, a - b])
    outputs = pair.run({"a": b, "b": a}, out={"difference": dense})
    assert outputs["difference"] is dense
    pair(a, a)  # Must leave the buffers alone.
    assert_array_equal([outputs["z_sum"], dense], [a + b, b - a])


def test_out_may_be_an_input(pair):
    a, b = rows(3), rows(3, seed=1)
    wanted = [a + b, a - b]
    pair(a, b, out=(a, b))
    assert_array_equal([a, b], wanted)


def test_an_output_whose_shape_depends_on_the_data():
    engine = ingot.load(parsed("g (int64[4] x) => (int64[1, n] y) {y = NonZero(x)}"))
    assert engine([0, 5, 0, 1]).tolist() == [[1, 3]]
    assert engine([0, 0, 0, 0]).shape == (1, 0)
    buffer = np.empty((1, 3), np.int64)
    assert engine([1, 1, 0, 1], out=buffer) is buffer and buffer.tolist() == [[0, 1, 3]]
    with pytest.raises(ingot.InputShapeError, match=r"\(1, 1\).*\(1, 3\)"):
        engine([0, 0, 0, 1], out=buffer)


def test_an_output_that_is_listed_twice():
    engine = ingot.load(parsed("g (float[2] x) => (float[2] y, float[2] y) {y = Neg(x)}"))
    assert_array_equal(engine([1, 2]), [[-1, -2], [-1, -2]])


@pytest.mark.parametrize(
    "dtype",
    [
        *["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"],
        *["float16", "float32", "float64", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn],
        *[ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn],
    ],
)
def test_element_types(tmp_path, dtype):
    engine, x = ingot.load(echo_model(tmp_path, [3], dtype)), np.array([0, 1, 3]).astype(dtype)
    assert engine.inputs[0].dtype == engine(x).dtype == dtype
    assert engine(x).tobytes() == x.tobytes()
    with pytest.raises(ingot.InputTypeError, match=f"must be {x.dtype.name}, not float8_e4m3fnuz"):
        engine(x.astype(np.float32).astype(ml_dtypes.float8_e4m3fnuz))


def test_only_numpy_is_imported(tmp_path):
    others = "{'ml_dtypes', 'onnx', 'torch', 'PIL', 'onnxruntime'}"
    script = f"ingot.load(sys.argv[1])([1.0]); print({others} & sys.modules.keys())"
    assert python(script, echo_model(tmp_path, [1])).stdout == "set()\n"


def test_strings():
    engine = ingot.load(parsed("g (string[n] x) => (string[n] y) {y = Identity(x)}"))
    words = ["", "naïve", "猫"]
    for form in words, np.array(words), np.array(words, object), [w.encode() for w in words]:
        assert engine(form).dtype == object and engine(form).tolist() == words
    for bad, cause in ("a\0", "NUL"), ("\ud800", "UTF-8"), (b"\xff", "UTF-8"), (7, "not int"):
        with pytest.raises(ingot.InputError, match=cause):
            engine(np.array(["fine", bad], object))


def test_sequences():
    engine = ingot.load(
        parsed("g (seq(float[n]) s, float[n] x) => (seq(float[n]) t) {t = SequenceInsert(s, x)}")
    )
    assert engine.inputs[0].is_sequence and engine.outputs[0].is_sequence
    one, two = np.float32([1]), np.float32([2, 0, 2])[::2]
    assert [item.tolist() for item in engine([one, two], one)] == [[1], [2, 2], [1]]
    assert [item.tolist() for item in engine([], two)] == [[2, 2]]
    with pytest.raises(ingot.InputTypeError, match="item 1 of input 's' must be float32"):
        engine([one, np.ones(1)], one)


def test_optionals():
    engine = ingot.load(
        parsed("g (optional(float[1]) x) => (optional(float[1]) y) {y = Identity(x)}")
    )
    assert engine.inputs[0].is_optional
    assert engine(np.float32([4])).tolist() == [4]
    assert engine(None) is None and engine.run({}) == {"y": None}


@pytest.mark.parametrize("from_file", [False, True])
def test_a_default_value_can_be_overridden(tmp_path, monkeypatch, from_file):
    onnx.save(WITH_DEFAULT, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    engine = ingot.load("model.onnx" if from_file else WITH_DEFAULT)
    monkeypatch.chdir("/")
    assert [i.name for i in engine.inputs] == ["x"] and engine.overridable_inputs == ("w",)
    assert engine([1, 1], w=[5, 7]).tolist() == [5, 7]
    assert pickle.loads(pickle.dumps(engine))([1, 1], w=[5, 7]).tolist() == [5, 7]
    (tmp_path / "model.onnx").unlink()  # So a second load would fail.
    assert engine([1, 1]).tolist() == [2, 3]
    assert engine.run({"w": [0, 1], "x": [4, 4]})["y"].tolist() == [0, 4]
    engine.close()
    with pytest.raises(ingot.ClosedError):
        engine([1, 1], w=[5, 7])


def test_overriding_refuses_a_file_that_has_changed(tmp_path):
    onnx.save(WITH_DEFAULT, tmp_path / "model.onnx")
    engine = ingot.load(tmp_path / "model.onnx")
    onnx.save(RELU, tmp_path / "model.onnx")
    with pytest.raises(ingot.FileError, match="has changed"):
        engine([1, 1], w=[5, 7])


def test_warmup_and_clear_cache(tmp_path):
    engine = ingot.load(classifier_model(tmp_path, ("n", 3, "h", "w")))
    ingot.clear_cache()
    assert ingot.clear_cache() == 0
    engine.warmup()
    assert ingot.clear_cache() >= 16 * 64 * 64 * 4
    assert engine(np.ones((1, 3, 8, 8), np.float32)).shape == (1, 6)


def test_no_reference_is_kept(pair):
    a, b, buffer = rows(2), rows(2), rows(2)
    watched = (a, b, buffer, a.dtype, "a", "z_sum")
    pair(a, b, out=(buffer, None))
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        pair.run({"a": a, "b": b})
        pair(a, b, out=(buffer, None))
        with pytest.raises(ingot.InputShapeError):
            pair(a, b[:1])
    after = list(map(sys.getrefcount, watched))
    assert after[:3] == before[:3] and np.allclose(after, before, 0, atol=20)
    assert sys.getrefcount(pair(a, b)[0]) <= sys.getrefcount((a + b, b)[0])


def test_a_name_that_is_not_utf8():
    inputs = [helper.make_tensor_value_info("xQ", onnx.TensorProto.FLOAT, [1])]
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph([helper.make_node("Neg", ["xQ"], ["y"])], "g", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    engine = ingot.load(model.SerializeToString().replace(b"xQ", b"x\xff"))
    assert engine.run({engine.inputs[0].name: np.float32([1])})["y"] == -1
