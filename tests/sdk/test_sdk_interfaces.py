"""ingot.onnxruntime beside ONNX Runtime, ingot.backend, and ingot.benchmark beside the program."""

import json
import unittest

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import ingot
import ingot.backend
import ingot.onnxruntime
from cli_support import as_json, classifier_model, echo_model
from sdk_support import RELU, SUM_AND_DIFFERENCE, WITH_DEFAULT, parsed, rows


def observe(runtime, model):
    """Ordinary ONNX Runtime code."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("absent", 1)
    runtime.RunOptions().add_run_config_entry("disable_synchronize_execution_providers", "0")
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session.set_providers(["CPUExecutionProvider"])
    ends = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    fields = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
    return session, {
        "ends": [[(arg.name, arg.type, arg.shape) for arg in args] for args in ends],
        "meta": {name: getattr(meta, name) for name in fields},
        "providers": session.get_providers(),
    }


@pytest.mark.parametrize("from_file", [False, True])
def test_session_answers_as_onnx_runtime_does(tmp_path, from_file):
    model = onnx.ModelProto.FromString(SUM_AND_DIFFERENCE.SerializeToString())
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 300
    model.doc_string, model.graph.doc_string = "A pair", "Adds and subtracts"
    helper.set_model_props(model, {"names": "{0: 'cat'}"})
    onnx.save(model, tmp_path / "m.onnx")
    source = tmp_path / "m.onnx" if from_file else model.SerializeToString()
    (ours, seen), (theirs, wanted) = (observe(r, source) for r in (ingot.onnxruntime, onnxruntime))
    assert seen == wanted
    assert ours.engine.describe()["device"]["threads"] == 1
    feeds = {"a": rows(2), "b": rows(2, seed=1).tolist()}
    for names in None, [], ["difference"], ["difference", "z_sum"]:
        assert_array_equal(ours.run(names, feeds), theirs.run(names, feeds))
    with pytest.raises(ingot.InputNameError, match="z_sum"):
        ours.run(["sum"], feeds)


@pytest.mark.parametrize(
    "model",
    [
        WITH_DEFAULT,
        parsed("g (float[b] x) => (float[batch] y, int64[1, k] z) {y = Neg(x) z = NonZero(x)}"),
        parsed("g (double[?, 2] x, string s, bool[1] b) => (string t) {t = Identity(s)}"),
        parsed("g (seq(int64[2]) s, optional(float16) o) => (int64 n) {n = SequenceLength(s)}"),
    ],
)
def test_session_describes_types_as_onnx_runtime_does(model):
    seen, wanted = (
        observe(r, model.SerializeToString())[1] for r in (ingot.onnxruntime, onnxruntime)
    )
    assert seen == wanted


def test_session_passes_over_providers_that_are_absent(caplog, tmp_path):
    ingot.load(RELU).save(tmp_path / "engine")
    providers = [("CUDAExecutionProvider", {"device_id": 99}), "CoreMLExecutionProvider"]
    session = ingot.onnxruntime.InferenceSession(tmp_path / "engine", providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert "CUDAExecutionProvider" in caplog.text and "CoreMLExecutionProvider" in caplog.text
    first = session.engine
    session.set_providers(["CPUExecutionProvider"])
    assert session.engine is not first
    with pytest.raises(ingot.ArgumentError, match="providers="):
        ingot.onnxruntime.InferenceSession(tmp_path / "engine", providers)
    assert session.get_modelmeta().graph_name in ("", "relu")
    assert_array_equal(session.run(None, {"x": rows(1)}), [np.maximum(rows(1), 0)])


def test_backend_takes_inputs_in_every_form():
    prepared, x = ingot.backend.prepare(WITH_DEFAULT, "CPU", rtol=1e-3), np.float32([1, 2])
    for inputs in x, [x], {"x": x}:
        outputs = prepared.run(inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == [2, 6]
    assert ingot.backend.run_model(WITH_DEFAULT, [x, x]).y.tolist() == [1, 4]
    with pytest.raises(ingot.InputError, match="3 inputs"):
        prepared.run([x] * 3)


def test_backend_runs_a_node():
    x, run_node = np.float32([[1, 5]]), ingot.backend.run_node
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    for inputs in [x, np.float32(2)], [x, None, np.float32(2)]:
        assert run_node(clip, inputs).y.tolist() == [[1, 2]]
    old = helper.make_node("Squeeze", ["x"], ["y"], axes=[0])
    assert run_node(old, [x], opset_version=11).y.tolist() == [1, 5]
    assert run_node(helper.make_node("SequenceLength", ["s"], ["n"]), [[x, x, x]]).n == 3


def test_backend_refuses_with_an_error_that_is_no_skip():
    model = parsed("g (float x) => (float y) {y = Brew(x)}")
    assert ingot.backend.is_compatible(model)
    with pytest.raises(ingot.UnsupportedError, match="Brew") as raised:
        ingot.backend.prepare(model)
    assert not isinstance(raised.value, unittest.SkipTest)
    assert ingot.backend.supports_device("CPU") and not ingot.backend.supports_device("CUDA:99")


@pytest.mark.parametrize("batch", [None, [1, 4]])
def test_benchmark_gives_what_the_program_prints(cli, tmp_path, batch):
    path, sweep = classifier_model(tmp_path), ["--batch", "1,4"] * bool(batch)
    wanted = as_json(cli("bench", path, "--runs", 7, "--threads", 1, "--json", *sweep))
    report = ingot.benchmark(ingot.load(path, threads=1), batch=batch, runs=7, warmup=1)
    got = json.loads(json.dumps(report))
    assert got.keys() == wanted.keys()
    assert all(got[key] == wanted[key] for key in ("model", "device", "precision"))
    for ours, theirs in zip(got["results"], wanted["results"], strict=True):
        assert ours.keys() == theirs.keys()
        for key in "batch", "runs", "shapes", "weight_bytes", "tuning":
            assert ours[key] == theirs[key]
        assert 0 < ours["min_ms"] <= ours["median_ms"] <= ours["p99_ms"] <= ours["max_ms"]
        assert ours["items_per_second"] == pytest.approx(ours["batch"] * 1e3 / ours["median_ms"])
        assert f"{ours['median_ms']:.3f}" in str(report)


def test_benchmark_needs_shapes_or_inputs(tmp_path):
    path = echo_model(tmp_path, ["n", "length"])
    with pytest.raises(ingot.ArgumentError, match=r"length.*`shapes`"):
        ingot.benchmark(path)
    report = ingot.benchmark(path, [1, 5], inputs={"x": rows(2)}, duration=0.01)
    assert [result["shapes"]["x"] for result in report["results"]] == [[1, 4], [5, 4]]
    for wrong in {"batch": [0]}, {"batch": "1,2"}, {"runs": 0}, {"duration": float("nan")}:
        with pytest.raises(ingot.ArgumentError, match=next(iter(wrong))):
            ingot.benchmark(path, **wrong)


def test_benchmark_keeps_what_it_measured_before_a_failure(tmp_path):
    report = ingot.benchmark(echo_model(tmp_path, [2, 4]), [2, 3], runs=1, warmup=0)
    assert len(report["results"]) == 1 and "echo.onnx" in report["error"]
    with pytest.raises(ingot.ArgumentError, match="fixed shape"):
        ingot.benchmark(echo_model(tmp_path, [2, 4]), 3)
