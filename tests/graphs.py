"""Builds small ONNX models, and checks Ingot's results on them against ONNX Runtime's."""

import os
import struct
from contextlib import nullcontext
from functools import cache
from itertools import count
from unittest import mock

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from libingot import Engine, IngotError

BASE_SETS = ["portable", "avx2", "avx512", "neon"]


class Graph:
    """`g.Relu(x)` adds a node and names its result. Numbers and arrays become constants."""

    def __init__(self, seed=0, opset=20, dtype=np.float32):
        self.random = np.random.default_rng(seed)
        self.opset, self.dtype = opset, dtype
        self.nodes, self.constants, self.inputs = [], [], {}
        self.numbers = count()

    def input(self, *shape, dtype=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = (shape, np.dtype(dtype or self.dtype))
        return name

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(self.dtype)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape):
        return self.random.standard_normal(shape)

    def node(self, op, *operands, outputs=1, **attributes):
        name = f"{op.lower()}{next(self.numbers)}"
        inputs = [v if isinstance(v, str) else self.constant(v) for v in operands]
        results = [f"{name}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, results, name, **attributes))
        return results if outputs > 1 else results[0]

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attributes: self.node(op, *operands, **attributes)

    def silu(self, x):
        return self.Mul(x, self.Sigmoid(x))

    def body(self, build, *inputs):
        """A graph for If, Loop or Scan. Each input is a type, or a type and a shape."""
        outer, self.nodes = self.nodes, []
        types = [given if isinstance(given, tuple) else (given, None) for given in inputs]
        infos = [
            helper.make_tensor_value_info(
                f"formal{next(self.numbers)}",
                helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
                shape,
            )
            for dtype, shape in types
        ]
        results = build(*(info.name for info in infos))
        results = [results] if isinstance(results, str) else results
        ends = [helper.make_empty_tensor_value_info(self.Identity(result)) for result in results]
        graph, self.nodes = helper.make_graph(self.nodes, "body", infos, ends), outer
        return graph

    def branch(self, condition, then, otherwise, outputs=1):
        branches = {"then_branch": self.body(then), "else_branch": self.body(otherwise)}
        return self.If(condition, outputs=outputs, **branches)

    def loop(self, trips, condition, carried, step, outputs=1):
        """`step` takes the iteration, the condition and the carried values."""
        body = self.body(step, (np.int64, ()), (bool, ()), *[self.dtype] * len(carried))
        return self.Loop(trips, condition, *carried, outputs=outputs, body=body)

    def conv(self, x, channels, filters, kernel=(3, 3), group=1, bias=True, **attributes):
        """Keeps the picture's size unless padding is given, and keeps values near 1."""
        weights = self.normal(filters, channels // group, *kernel)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [k // 2 for k in kernel] * 2)
        biases = [self.normal(filters)] if bias else []
        return self.Conv(x, weights / weights[0].size ** 0.5, *biases, group=group, **attributes)

    def dense(self, x, depth, columns):
        return self.MatMul(x, self.normal(depth, columns) / depth**0.5)

    def proto(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            for name, (shape, dtype) in self.inputs.items()
        ]
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, ends, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def model(self, *outputs):
        return self.proto(*outputs).SerializeToString()

    def feeds(self, **lengths):
        """Random inputs, with these lengths for the named axes."""
        return {
            name: self.normal(*(lengths.get(axis, axis) for axis in shape)).astype(dtype)
            for name, (shape, dtype) in self.inputs.items()
        }


def oracle(model):
    """A function from inputs to the outputs that ONNX Runtime gives without its rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_reuse = False  # It takes axes of one name to be equal without checking.
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def assert_close(got, wanted, tolerance=5e-5, context=""):
    """The tolerance is a share of each output's largest value."""
    assert list(got) == list(wanted)
    for name, array in wanted.items():
        where = f"{name} {context}"
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), where
        largest = float(np.abs(array[np.isfinite(array)]).max(initial=1e-2))
        np.testing.assert_allclose(got[name], array, 0, tolerance * largest, err_msg=where)


def load(model, isa="", **options):
    with mock.patch.dict(os.environ, INGOT_CPU_ISA=isa) if isa else nullcontext():
        return Engine(model, **options)


@cache
def instruction_sets(extensions=False):
    """Those that this machine has. Extensions differ only in products of codes and bfloat16."""
    g = Graph()
    model, found = g.model(g.Relu(g.input(1))), set()
    for isa in BASE_SETS + ["avxvnni", "avx512vnni", "avx512bf16", "neondot"] * extensions:
        try:
            found.add(load(model, isa).describe()["device"]["isa"])
        except IngotError as error:
            assert "INGOT_CPU_ISA" in str(error)
    return sorted(found)


def check(g, *outputs, feeds=None, tolerance=5e-5, everywhere=False, **options):
    """Compares outputs, if asked on each instruction set and 1 to 3 threads; gives the report."""
    model, feeds = g.model(*outputs), feeds or g.feeds()
    wanted = oracle(model)(feeds)
    for isa in instruction_sets() if everywhere else [""]:
        for threads in (1, 2, 3) if everywhere else (2,):
            engine = load(model, isa, threads=threads, **options)
            # A run on other numbers first, so that whatever a kernel fails to write is wrong.
            engine.run({k: v + 1 if v.dtype.kind == "f" else v for k, v in feeds.items()})
            assert_close(engine.run(feeds), wanted, tolerance, f"({isa}, {threads} threads)")
    return engine.describe()


def check_every_way(model, runs, folder, tolerance=5e-5):
    """Compares each of `runs` without rewrites, with them, from an engine file and from an export,
    which ONNX Runtime runs too. Gives the report."""
    optimized, reference = load(model), oracle(model)
    optimized.save(folder / "model.ingot")
    optimized.export(folder / "export.onnx")
    engines = [load(model, optimize=0), optimized, load(folder / "model.ingot")]
    engines.append(load(folder / "export.onnx"))
    exported = oracle(str(folder / "export.onnx"))
    for feeds in runs:
        wanted = reference(feeds)
        for index, run in enumerate([*(engine.run for engine in engines), exported]):
            assert_close(run(feeds), wanted, tolerance, f"(way {index})")
    return optimized.describe()


def kernels(report):
    return [layer["kernel"] for layer in report["layers"]]


def operators(report):
    return [layer["op"] for layer in report["layers"]]


def rules(report):
    return {rewrite["rule"] for rewrite in report["rewrites"]}


def checksum(contents):
    return pytest.importorskip("xxhash").xxh64_intdigest(contents)  # A GPU host may lack it.


class EngineFile:
    """Takes an .ingot file apart and puts it together, with checksums that others wrote."""

    HEADER, SECTION = struct.Struct("<8sIIQQ"), struct.Struct("<8sQQQ")

    def __init__(self, path):
        self.bytes = path.read_bytes()
        self.magic, self.version, self.oldest_reader, size, count = self.HEADER.unpack_from(
            self.bytes
        )
        assert size == len(self.bytes)
        self.sections, self.weights_start = {}, 32 + 32 * count + 8
        self.weights_end = size
        for index in range(count):
            tag, offset, length, stored = self.SECTION.unpack_from(self.bytes, 32 + 32 * index)
            contents = self.bytes[offset : offset + length]
            assert checksum(contents) == stored
            self.sections[tag.rstrip(b"\0").decode()] = contents
            self.weights_end = min(self.weights_end, offset)

    def records(self):
        """A [device, layer, tactic] for each tuning record."""
        return [line.split("\t") for line in self.sections["TUNING"].decode().splitlines()]

    def with_records(self, records):
        self.sections["TUNING"] = "".join("\t".join(r) + "\n" for r in records).encode()
        return self.rebuilt()

    def rebuilt(self):
        body, table = self.bytes[self.weights_start : self.weights_end], b""
        for tag, contents in self.sections.items():
            place = self.weights_start + len(body), len(contents)
            table += self.SECTION.pack(tag.encode(), *place, checksum(contents))
            body += contents
        sizes = self.weights_start + len(body), len(self.sections)
        front = self.HEADER.pack(self.magic, self.version, self.oldest_reader, *sizes) + table
        return front + struct.pack("<Q", checksum(front)) + body
