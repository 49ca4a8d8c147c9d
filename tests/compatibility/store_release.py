"""Stores engines and caches of the present format in a new folder: `make stored NAME=...`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import TensorProto, helper
from PIL import Image
from stored_files import STORED, assert_outputs, cache_facts, digest, engine_facts, run

import ingot
from graphs import Graph, load, oracle
from libingot import BUILD_DIR
from plugin_support import CustomGraph

PHOTO_OPTIONS = {"labels": "猫;crème;bus", "resize": "stretch", "channels": "bgr", "mean": "0.4"}


def convolutional(seed):
    """One channel is far wider than the rest, so INT8 needs the statistics of each."""
    g = Graph(seed)
    gains = np.r_[2000, np.ones(15)][:, None, None, None]
    x = g.Conv(g.input("batch", 3, 8, 8), g.normal(16, 3, 1, 1) * gains)
    x = g.Conv(g.Mul(x, g.Sigmoid(x)), g.normal(16, 1, 3, 3) / gains / 3, group=16, pads=[1] * 4)
    y = g.BatchNormalization(g.conv(x, 16, 32), *(g.random.uniform(0.5, 1.5, (4, 32))))
    y = g.Relu(g.Add(y, g.conv(x, 16, 32, (1, 1))))
    y = g.Flatten(g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]))
    proto = g.proto(g.dense(y, 512, 3))
    helper.set_model_props(proto, {"author": "模型 ü\nsecond line", "empty": ""})
    return proto, [g.feeds(batch=2) for _ in range(16)]


def transformer(seed):
    g = Graph(seed)
    tokens = g.Gather(g.normal(200, 32), g.input(1, "length", dtype=np.int64))
    x = g.LayerNormalization(tokens, np.ones(32), np.zeros(32))
    q, k, v = (g.dense(x, 32, 32) for _ in range(3))
    scores = g.Softmax(g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), 0.2))
    y = g.Gelu(g.Add(g.dense(g.MatMul(scores, v), 32, 64), g.normal(64)))
    return g.proto(y), [{"x0": g.random.integers(0, 200, (1, 5 + i))} for i in range(16)]


def control_flow():
    g = Graph(3)
    x, trips = g.input("n", 40), g.input(dtype=np.int64)

    def step(i, going, y):
        turned = g.branch(g.Less(i, 2), lambda: g.Tanh(g.dense(y, 40, 40)), lambda: g.Add(y, x))
        return going, turned, g.ReduceSum(turned)

    last, sums = g.loop(trips, True, [x], step, outputs=2)
    adding = g.body(lambda total, row: g.Add(total, row), *[(np.float32, [40])] * 2)
    total = g.Scan(np.zeros(40), last, body=adding, num_scan_inputs=1)
    rows = g.SplitToSequence(g.OptionalGetElement(g.Optional(last)))
    states = g.LSTM(g.Unsqueeze(x, [1]), g.normal(1, 16, 40), g.normal(1, 16, 4), hidden_size=4)
    proto = g.proto(sums, total, rows, states, g.NonZero(g.Greater(x, 1.5)))
    return proto, [g.feeds(n=3) | {"x1": np.array(4)}]


def types_and_domains():
    g = Graph(4, opset=21)
    x, words = g.input(2, 128), g.input(2, dtype=object)
    for name, kind in ("four", TensorProto.INT4), ("eight", TensorProto.FLOAT8E4M3FN):
        codes = g.random.integers(-7, 8, 128 * 72).tolist()
        g.constants.append(helper.make_tensor(name, kind, [128, 72], codes))
    ends = [g.MatMul(x, g.DequantizeLinear(name, 0.125)) for name in ("four", "eight")]
    ends += [g.Mul(g.Cast(x, to=TensorProto.DOUBLE), "double"), g.Greater(x, 0.0)]
    g.constants.append(helper.make_tensor("double", TensorProto.DOUBLE, [], [0.1]))
    ends.append(g.StringConcat(words, np.array(["!", "猫"], object)))
    ends.append(g.LabelEncoder(words, keys_strings=["a", "é"], values_int64s=[5, 7]))
    g.nodes[-1].domain = "ai.onnx.ml"
    ends.append(g.FastGelu(x))
    g.nodes[-1].domain = "com.microsoft"
    proto = g.proto(*ends)
    proto.opset_import.extend(map(helper.make_opsetid, ["ai.onnx.ml", "com.microsoft"], [4, 1]))
    return proto, [{"x0": np.float32(g.normal(2, 128)), "x1": np.array(["é", "a"])}]


class Release:
    def __init__(self, folder, scratch):
        self.folder, self.scratch = folder, scratch

    def record(self, path, facts, inputs, outputs):
        text = json.dumps(facts, indent=1, ensure_ascii=False)
        path.with_suffix(".json").write_text(text + "\n", "utf-8")
        arrays = {f"in_{name}": x for name, x in inputs.items()}
        arrays |= {f"out_{name}": y for name, y in outputs.items()}
        np.savez_compressed(path.with_suffix(".npz"), **arrays)

    def engine(self, name, engine, inputs, wanted, error=1e-4, tolerance=1e-4):
        """It must be within `error` of what is `wanted` now, and `tolerance` of itself later."""
        engine.save(path := self.folder / f"{name}.ingot")
        outputs = run(load(path), inputs)
        assert_outputs(outputs, wanted, error)
        facts = engine_facts(path, self.scratch) | {"tolerance": tolerance}
        self.record(path, facts, inputs, outputs)

    def cache(self, name, proto, samples, inputs, **options):
        """What it must give is the float model's result, within INT8's error."""
        onnx.save(proto, model := self.folder / f"{name}.onnx")
        ingot.calibrate(
            model, samples, save_cache=(path := self.folder / f"{name}.cache"), **options
        )
        facts = cache_facts(path, self.scratch) | {"tolerance": 0.1}
        self.record(path, facts, inputs, reference(proto, inputs))


def reference(proto, inputs):
    return run(SimpleNamespace(run=oracle(proto.SerializeToString())), inputs)


def store_precisions(release):
    proto, samples = convolutional(1)
    model, ends = proto.SerializeToString(), (samples[0], reference(proto, samples[0]))
    tuned = load(model, tune=1, threads=1, shape="x0=2x3x8x8")
    tuned.save(release.scratch / "tuned")
    flags = [f"--{key}={value}" for key, value in PHOTO_OPTIONS.items() if key != "labels"]
    (labels := release.scratch / "labels.txt").write_text(PHOTO_OPTIONS["labels"], "utf-8")
    command = [BUILD_DIR / "ingot", "build", release.scratch / "tuned", "--threads=2", *flags]
    subprocess.run(
        [*command, "--labels", labels, "-o", release.scratch / "both"],
        check=True,
        capture_output=True,
    )
    release.engine("fp32-tuned-with-photo-settings", load(release.scratch / "both"), *ends)
    release.engine("unoptimized", load(model, optimize=0), *ends)
    release.engine("fp16", load(model, precision="fp16", keep="fp32:MatMul"), *ends, 2e-3, 2e-3)
    release.engine("bf16", load(model, precision="bf16"), *ends, 3e-2, 3e-2)
    release.engine("int8", ingot.calibrate(model, samples, keep=["fp16:MatMul"]), *ends, 0.1, 0.01)
    proto, samples = transformer(2)
    ends = samples[3], reference(proto, samples[3])
    release.engine("int8-transformer", ingot.calibrate(proto, samples), *ends, 0.1, 0.01)


def store_graphs(release):
    for name, (proto, (inputs,)) in {"flow": control_flow(), "types": types_and_domains()}.items():
        release.engine(name, load(proto.SerializeToString()), inputs, reference(proto, inputs))

    g = CustomGraph(5)
    y = g.custom("Scale", g.input(3), factor=1.5)
    model, inputs = g.model(y), g.feeds()
    release.engine("plug-in", load(model), inputs, {y: inputs["x0"] * 1.5})

    g = Graph(6)
    y = g.Relu(g.input(1, 3, 2, 2))
    aipp = "aipp_op { input_format: RGB888_U8 mean_chn_1: 100 }"
    engine = load(g.model(y), aipp=aipp, **{"output-type": f"{y}=float16"})
    pixels = g.random.integers(0, 256, (1, 2, 2, 3), np.uint8)
    wanted = np.float16(np.maximum(pixels - np.array([0, 100, 0]), 0).transpose(0, 3, 1, 2))
    release.engine("changed-ends", engine, {"x0": pixels}, {y: wanted})


def store_caches(release):
    proto, samples = convolutional(7)
    release.cache("arrays", proto, samples, samples[0], method="entropy")
    random = np.random.default_rng(8)
    (photos := release.scratch / "photos").mkdir()
    for number in range(16):
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(photos / f"{number}.png")
    inputs = {"x0": np.float32(random.uniform(-1, 1, (1, 3, 8, 8)))}
    release.cache("photos", proto, photos, inputs, mean=0.5, std=0.5, resize="stretch")


def store(folder):
    folder.mkdir(parents=True)  # It fails if there is one: what was stored is never written again.
    with tempfile.TemporaryDirectory() as scratch:
        for part in store_precisions, store_graphs, store_caches:
            part(Release(folder, Path(scratch)))
    sums = [f"{digest(path)}  {path.name}\n" for path in sorted(folder.iterdir())]
    (folder / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    store(STORED / sys.argv[1])
