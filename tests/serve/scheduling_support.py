"""What the tests of scheduling share. They make requests wait by configuration, not by timing."""

import re
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper

from cli_support import value
from serving import PATIENCE, make_inputs, wait_until, write_model

FOR_EVER = 600_000_000  # Microseconds.
node = helper.make_node


def tensor(kind, name, dims, data_type="FP32", more=""):
    return f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: {list(dims)} {more} }}\n'


def parameter(key, text):
    return f'parameters {{ key: "{key}" value {{ string_value: "{text}" }} }}\n'


def batches_of(size, more="", delay=FOR_EVER):
    """Nothing runs until a batch is full or cannot grow."""
    rules = f"max_queue_delay_microseconds: {delay} {more}"
    return f"max_batch_size: {size} dynamic_batching {{ {rules} }}\n"


def write_config(repository, name, config):
    (Path(repository) / name / "1").mkdir(parents=True)
    (Path(repository) / name / "config.pbtxt").write_text(config)


def step(model, inputs, outputs):
    maps = [f'input_map {{ key: "{k}" value: "{v}" }}' for k, v in inputs.items()]
    maps += [f'output_map {{ key: "{k}" value: "{v}" }}' for k, v in outputs.items()]
    return f'step {{ model_name: "{model}" model_version: -1 {" ".join(maps)} }}\n'


def link(model, source, target):
    return step(model, {"x": source}, {"y": target})


def write_ensemble(
    repository, name, steps, outputs=("y",), most=4, dims=(4,), kind="FP32", more=""
):
    config = f'platform: "ensemble" max_batch_size: {most} {more}\n'
    config += tensor("input", "x", dims, kind) + "".join(tensor("output", y, dims) for y in outputs)
    write_config(repository, name, config + f"ensemble_scheduling {{ {''.join(steps)} }}")


def write_layer(repository, name, config="", width=4, batch="n", seed=0):
    """y = relu(x W)"""
    weights = {"w": np.random.default_rng(seed).normal(size=(width, width)).astype(np.float32)}
    nodes = [node("MatMul", ["x", "w"], ["product"]), node("Relu", ["product"], ["y"])]
    ends = [value("x", [batch, width])], [value("y", [batch, width])]
    return write_model(repository, name, nodes, *ends, weights, config)


def write_lookup(repository, name, config):
    """y = table[x], which fails for an index of 10 or more."""
    ends = [value("x", ["n", 1], np.int64)], [value("y", ["n", 1])]
    weights = {"table": np.arange(10, dtype=np.float32) * 1.5}
    return write_model(
        repository, name, [node("Gather", ["table", "x"], ["y"])], *ends, weights, config
    )


def write_counter(repository, name, config):
    """y = x, reached by counting to it."""
    body = helper.make_graph(
        [node("Identity", ["go"], ["go_on"]), node("Add", ["before", "one"], ["after"])],
        "body",
        [value("i", [], np.int64), value("go", [], bool), value("before", [1, 1], np.int64)],
        [value("go_on", [], bool), value("after", [1, 1], np.int64)],
    )
    nodes = [
        node("ReduceMax", ["x"], ["count"], keepdims=0),
        node("Loop", ["count", "", "zero"], ["total"], body=body),
        node("Min", ["x", "total"], ["y"]),
    ]
    weights = {"one": np.ones((1, 1), np.int64), "zero": np.zeros((1, 1), np.int64)}
    ends = [value("x", ["n", 1], np.int64)], [value("y", ["n", 1], np.int64)]
    return write_model(repository, name, nodes, *ends, weights, config)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


class Caller:
    """Sends requests with tritonclient, and knows ONNX Runtime's answers."""

    def __init__(self, server, repository):
        self.server, self.repository = server, Path(repository)
        self.client = server.client("grpc")
        self.sessions = {}

    def start(self, model, arrays, **options):
        """Gives a future of the outputs by name. Its `call` can be cancelled."""
        future = Future()

        def done(result, error):
            if error:
                future.set_exception(error)
            else:
                names = [output.name for output in result.get_response().outputs]
                future.set_result({name: result.as_numpy(name) for name in names})

        inputs = make_inputs("grpc", arrays)
        future.call = self.client.async_infer(
            model, inputs, done, client_timeout=PATIENCE, **options
        )
        return future

    def ask(self, model, arrays, **options):
        return self.start(model, arrays, **options).result()

    def waiting(self, model):
        pattern = rf'nv_inference_pending_request_count{{model="{model}",.*}} (\d+)'
        return int(re.search(pattern, self.server.metrics())[1])

    def enqueue(self, model, arrays, **options):
        """Returns once the request waits in the model's queue."""
        before = self.waiting(model)
        future = self.start(model, arrays, **options)
        wait_until(lambda: future.done() or self.waiting(model) > before, "a queued request")
        assert not future.done(), future.result()
        return future

    def expected(self, model, arrays):
        if model not in self.sessions:
            self.sessions[model] = onnxruntime.InferenceSession(
                self.repository / model / "1/model.onnx"
            )
        session = self.sessions[model]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, arrays), strict=True))

    def check(self, model, arrays, got):
        wanted = self.expected(model, arrays)
        assert got.keys() == wanted.keys()
        for name, array in wanted.items():
            assert_same(got[name], array)

    def check_together(self, model, requests):
        futures = [self.start(model, arrays) for arrays in requests]
        for arrays, future in zip(requests, futures, strict=True):
            self.check(model, arrays, future.result())

    def statistics(self, model):
        return self.server.json(f"/v2/models/{model}/stats")["model_stats"][0]

    def runs(self, model):
        """How many batches of each size have run."""
        batches = self.statistics(model)["batch_stats"]
        return {each["batch_size"]: each["compute_infer"]["count"] for each in batches}


def assert_same(got, wanted):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
