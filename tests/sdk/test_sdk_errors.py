"""What wrong calls raise, and that nothing is the worse for them."""

import logging
import os

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import ingot
from sdk_support import RELU, SUM_AND_DIFFERENCE, parsed, python, rows

X = rows(2)
READ_ONLY = np.frombuffer(X.tobytes(), np.float32).reshape(2, 4)
EXPANDED = np.lib.stride_tricks.as_strided(rows(2), strides=(0, 4))


class OnADevice:
    __dlpack__ = None

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (
            lambda e: e.run({"a": X, "c": X}),
            ingot.InputNameError,
            r"no input 'c'.*b: float32\[n, 4",
        ),
        (lambda e: e.run({"a": X, "b": X, 3: X}), ingot.InputNameError, "no input 3"),
        (lambda e: e.run({"a": X}), ingot.InputNameError, "^input 'b' is missing.*given 'a'"),
        (lambda e: e(X, X, a=X), ingot.InputNameError, "both in order and by name"),
        (lambda e: e(X, X, X), ingot.InputError, "3 inputs were given, but the model has 2"),
        (lambda e: e.run([X, X]), ingot.InputTypeError, "a dict of inputs by name"),
        (lambda e: e(X, X.astype(float)), ingot.InputTypeError, r"float64.*astype\(np.float32\)"),
        (lambda e: e(X, None), ingot.InputTypeError, "'b' is None"),
        (lambda e: e(X, "cat.jpg"), ingot.InputTypeError, "array of float32, not str"),
        (lambda e: e(X, [[1], [1, 2]]), ingot.InputTypeError, "input 'b'"),
        (lambda e: e(X, OnADevice()), ingot.InputTypeError, "copy it to the CPU"),
        (lambda e: e(X, X[0]), ingot.InputShapeError, r"'b' must have shape \[n,4\], not \[4\]"),
        (lambda e: e(X, X[:, :3]), ingot.InputShapeError, r"\[n,4\], not \[2,3\]"),
        (lambda e: e(X, rows(3)), ingot.InputShapeError, "'n' is 2 in input 'a', but 3 in input"),
        (lambda e: e(X, np.ones((1,) * 32, np.float32)), ingot.InputShapeError, "axes"),
        (lambda e: e(X, X, out=rows(2)), ingot.InputError, "2 outputs, but `out` has 1"),
        (lambda e: e(X, X, out={"y": X}), ingot.InputNameError, "'y'.*'z_sum', 'difference'"),
        (lambda e: e(X, X, out=[rows(3), None]), ingot.InputShapeError, r"\(2, 4\).*\(3, 4\)"),
        (lambda e: e(X, X, out=[np.ones((2, 4)), None]), ingot.InputTypeError, "not float64"),
        (lambda e: e(X, X, out=[X.tolist(), None]), ingot.InputTypeError, "not list"),
        (lambda e: e(X, X, out=[READ_ONLY, None]), ingot.InputError, "read-only"),
        (lambda e: e(X, X, out=[rows(2)] * 2), ingot.InputError, "overlap"),
        (lambda e: e(X, X, out=[EXPANDED, None]), ingot.InputError, "share memory"),
        (lambda e: e(X, [[1e300] * 4] * 2), ingot.InputTypeError, "do not fit in float32"),
        (lambda e: e.save("/no/such/folder/e"), ingot.FileError, "/no/such/folder/e"),
        (lambda e: e.save("a\0b"), ingot.ArgumentError, "NUL"),
        (lambda e: e.export(None), ingot.ArgumentError, "not NoneType"),
    ],
)
def test_wrong_calls(call, kind, message):
    engine = ingot.load(SUM_AND_DIFFERENCE)
    with pytest.raises(kind, match=message):
        call(engine)
    assert_array_equal(engine(X, X)[0], 2 * X)


@pytest.mark.parametrize(
    ("model", "options", "kind", "message"),
    [
        ("absent.onnx", {}, FileNotFoundError, "no file 'absent.onnx'"),
        ("/", {}, ingot.IngotError, "folder|directory"),
        (b"", {}, ingot.ModelError, "empty"),
        (b"Dear reader", {}, ingot.ModelError, "neither"),
        (42, {}, ingot.ArgumentError, "not int"),
        (parsed("g (float x) => (float y) {y = Brew(x)}"), {}, ingot.UnsupportedError, "Brew"),
        (RELU, {"device": "tpu"}, ingot.ArgumentError, "'tpu'.*choose cpu"),
        (RELU, {"precision": "fp7"}, ingot.ArgumentError, "'fp7'.*choose fp32"),
        (RELU, {"threads": -1}, ingot.ArgumentError, "whole number"),
        (RELU, {"threads": "1\0"}, ingot.ArgumentError, "NUL"),
        (RELU, {"shapes": (1, 4)}, ingot.ArgumentError, "maps names"),
        (RELU, {"shapes": {"x": (1.5, 4)}}, ingot.ArgumentError, "whole lengths"),
        (RELU, {"shapes": {"z": (1, 4)}}, ingot.ArgumentError, "no input 'z'"),
        (RELU, {"outputs": "z"}, ingot.ArgumentError, "'z'"),
        (RELU, {"progress": 1}, ingot.ArgumentError, "function"),
    ],
)
def test_wrong_loads(model, options, kind, message):
    with pytest.raises(kind, match=message) as raised:
        ingot.load(model, **options)
    assert isinstance(raised.value, ingot.IngotError)


def test_python_numbers_must_fit():
    engine = ingot.load(parsed("g (uint8[1] x) => (uint8[1] y) {y = Identity(x)}"))
    assert engine([255]) == 255
    for bad, cause in ([256], "fit"), ([-1], "fit"), ([0.5], "float64"), ([2**70], "uint8"):
        with pytest.raises(ingot.InputTypeError, match=cause):
            engine(bad)
    unsigned = ingot.load(parsed("g (uint64[1] x) => (uint64[1] y) {y = Identity(x)}"))
    with pytest.raises(ingot.InputTypeError, match="fit"):
        unsigned([-1])


def test_advice_names_arguments_not_flags():
    engine = ingot.load(parsed("g (float[1, 4] x) => (float[1, 4] y) {y = Relu(x)}"))
    with pytest.raises(ingot.InputShapeError, match=r"when loading \(`shapes`\)"):
        engine(X)


def test_bad_values_are_an_input_error():
    engine = ingot.load(
        parsed("g (float[2, 4] x, int64[1] i) => (float[1, 4] y) {y = Gather(x, i)}")
    )
    with pytest.raises(ingot.InputError, match="Gather"):
        engine(X, [9])
    assert_array_equal(engine(X, [1]), X[1:])


def test_an_output_too_large_for_memory(tmp_path):
    model = parsed("g (float[n, 1] a, float[m] b) => (float[n, m] y) {y = Add(a, b)}")
    onnx.save(model, tmp_path / "m")
    script = """
engine, line = ingot.load(sys.argv[1]), np.zeros(2**23, np.float32)
try:
    engine(line[:, None], line)  # As large as the whole address space.
except ingot.OutOfMemoryError:
    print(engine([[1]], [2, np.inf]).tolist())
"""
    options = os.getenv("ASAN_OPTIONS", "") + ":allocator_may_return_null=1"
    done = python(script, tmp_path / "m", env=os.environ | {"ASAN_OPTIONS": options})
    assert done.stdout == "[[3.0, inf]]\n"


def test_a_closed_engine(tmp_path):
    with ingot.load(RELU) as engine:
        assert not engine.closed
    engine.close()
    engine.cancel()
    assert engine.closed and "closed" in repr(engine)
    for use in (
        lambda: engine(X),
        lambda: engine.run({"x": X}),
        lambda: engine.run({}, out=X),
        lambda: engine.save(tmp_path / "engine"),
        lambda: ingot.benchmark(engine),
        lambda: ingot.Classifier(engine),
        engine.describe,
        engine.warmup,
        engine.__enter__,
    ):
        with pytest.raises(ingot.ClosedError, match="closed"):
            use()


def test_engines_cannot_be_made_by_hand():
    with pytest.raises(ingot.ArgumentError, match=r"ingot\.load"):
        ingot.Engine("model.onnx")
    with pytest.raises(TypeError):
        type(ingot.load(RELU)._native)()


ANY_ARRAY = arrays.arrays(
    st.just(np.dtype(np.float32)) | arrays.scalar_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0),
)
ANYTHING = st.recursive(
    ANY_ARRAY | st.just(X) | st.none() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=4,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(ANYTHING, ANYTHING)
def test_any_value_runs_or_is_refused(value, out):
    engine = ingot.load(RELU, threads=1)
    for call in lambda: engine(value), lambda: engine.run(value), lambda: engine(rows(2), out=out):
        try:
            call()
        except ingot.InputError as error:
            assert str(error)
    assert_array_equal(engine(rows(2)), np.maximum(rows(2), 0))


def test_the_log_reaches_logging(caplog):
    with caplog.at_level(logging.INFO, "ingot"):
        ingot.load(RELU, device="auto")(X)
    assert [(r.name, r.levelname) for r in caplog.records] == [("ingot", "INFO")]
    assert "device auto" in caplog.text
    with caplog.at_level(logging.DEBUG, "ingot"):
        ingot.load(RELU)(X)
    assert any(r.levelname == "DEBUG" and "Relu" in r.message for r in caplog.records)


def test_ingot_log_needs_no_set_up(tmp_path):
    onnx.save(RELU, tmp_path / "m")
    script = "ingot.load(sys.argv[1])([[1, 2, 3, 4]])"
    assert python(script, tmp_path / "m").stderr == ""
    assert "Relu" in python(script, tmp_path / "m", env=os.environ | {"INGOT_LOG": "debug"}).stderr
