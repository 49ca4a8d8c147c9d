"""Models and helpers that the tests of the Python package share."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser

import ingot
import ingot.backend
import ingot.onnxruntime
from cli_support import classifier_model, noise_photo, planted_model

ROOT = Path(__file__).resolve().parents[2]


def parsed(graph, opset=21):
    """A model in ONNX's text form."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}')


RELU = parsed("relu (float[n, 4] x) => (float[n, 4] y) {y = Relu(x)}")
SUM_AND_DIFFERENCE = parsed(
    "pair (float[n, 4] a, float[n, 4] b) => (float[n, 4] z_sum, float[n, 4] difference) "
    "{z_sum = Add(a, b) difference = Sub(a, b)}"
)
WITH_DEFAULT = parsed(
    "scale (float[2] x, float[2] w) => (float[2] y) <float[2] w = {2, 3}> {y = Mul(x, w)}"
)
COUNTER = parsed(
    """counter (int64 steps, float start) => (float total) {
        go = Constant<value = bool {1}>()
        total = Loop<body = body (int64 i, bool go_in, float sum) => (bool go_out, float next) {
            one = Constant<value = float {1}>()
            go_out = Identity(go_in)
            next = Add(sum, one)
        }>(steps, go, start)
    }"""
)
FOR_EVER = 2**62


def custom(operator, inputs="float[n, 4] x", outputs="y", attributes=""):
    """A model of one node of the domain `mine`, whose outputs have no declared types."""
    names = ", ".join(re.findall(r"(\w+)(?:,|$)", re.sub(r"\[.*?\]", "", inputs)))
    node = f"{outputs} = mine.{operator}{attributes and f'<{attributes}>'}({names})"
    model = parsed(f"g ({inputs}) => ({outputs}) {{{node}}}")
    model.opset_import.add(domain="mine", version=1)
    return model


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 4)).astype(np.float32)


def python(script, *arguments, status=0, **options):
    """Runs a script in an interpreter of its own, with `np` and `ingot` imported."""
    command = [sys.executable, "-c", f"import sys, numpy as np, ingot\n{script}"]
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def detector_model(folder, batch=1):
    """Whatever the picture: a person and a bus, in an input of 96x64."""
    boxes = np.zeros((batch, 300, 6), np.float32)
    boxes[:, :2] = [[12, 8, 48, 32, 0.9, 0], [48, 16, 90, 60, 0.5, 1]]
    return planted_model(folder, boxes, (batch, 3, 64, 96))


def write_example_files(folder):
    """The files that the docstrings speak of."""
    model = onnx.load(classifier_model(folder, ("batch", 3, 224, 224), classes=1000))
    model.graph.node[-1].output[0] = model.graph.output[0].name = "scores"
    onnx.save(model, folder / "model.onnx")
    detector_model(folder).rename(folder / "detector.onnx")
    (folder / "classes.txt").write_text("".join(f"thing {i}\n" for i in range(1000)))
    (folder / "coco.txt").write_text("person\nbus\n")
    for name in "cat.jpg", "street.jpg":
        noise_photo(folder, name=name)


def docstring_examples(with_torch):
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "ingot"]
    tests = [test for module in modules for test in doctest.DocTestFinder().find(module)]
    return {
        test.name: test
        for test in tests
        if test.examples and any("torch" in e.source for e in test.examples) == with_torch
    }


def run_docstring(test):
    test.globs = {"np": np, "ingot": ingot}
    assert doctest.DocTestRunner().run(test).failed == 0
