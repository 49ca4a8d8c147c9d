"""Runs one node in the forms that models hold it in, beside ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from graphs import assert_close, load, oracle
from libingot import IngotError

MICROSOFT = "com.microsoft"
UNSUPPORTED = 3
RANDOM = np.random.default_rng(0)


def reals(*shape, scale=1.0):
    return (RANDOM.standard_normal(shape) * scale).astype(np.float32)


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


class Layer:
    """A node and its operands, of which None is absent. `outputs` is a count, or flags."""

    def __init__(self, op, *operands, opset=21, outputs=1, **attributes):
        self.op, self.operands, self.opset, self.attributes = op, operands, opset, attributes
        self.outputs = [True] * outputs if isinstance(outputs, int) else outputs

    def __repr__(self):
        return f"{self.op}-{self.opset}"

    def build(self, fed=1, lengths=True):
        """The model and its feeds: the first `fed` operands. Their `lengths` are known, named
        (False), or unknown along with their ranks (None)."""
        given = {f"x{i}": x for i, x in enumerate(self.operands) if x is not None}
        feeds = {name: x for name, x in given.items() if int(name[1:]) < fed}
        results = [f"y{i}" if wanted else "" for i, wanted in enumerate(self.outputs)]
        names = [f"x{i}" * (x is not None) for i, x in enumerate(self.operands)]
        inputs = []
        for name, x in feeds.items():
            shape = x.shape if lengths else [f"{name}_{axis}" for axis in range(x.ndim)]
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            inputs.append(
                helper.make_tensor_value_info(name, code, None if lengths is None else shape)
            )
        graph = helper.make_graph(
            [helper.make_node(self.op, names, results, **self.attributes)],
            "test",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in results if name],
            [numpy_helper.from_array(x, name) for name, x in given.items() if name not in feeds],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return model.SerializeToString(), feeds

    def peer(self):
        model, feeds = self.build()
        return oracle(model)(feeds)

    def run(self, *form, **options):
        model, feeds = self.build(*form)
        return load(model, **options).run(feeds)

    def check(self, folder, wanted=None):
        wanted = wanted or self.peer()
        for form in [(1, True), (1, False), (len(self.operands), False)]:
            for optimize in (0, 1):
                got = self.run(*form, optimize=optimize)
                assert_close(got, wanted, context=f"{form=} {optimize=}")
        model, feeds = self.build()
        load(model).export(folder / "exported.onnx")
        onnx.checker.check_model(folder / "exported.onnx")
        assert_close(load(folder / "exported.onnx").run(feeds), wanted, context="exported")

    def check_refused(self, words):
        """With fixed lengths, and with lengths that only a run can check."""
        with pytest.raises(IngotError, match=words):
            self.run()
        with pytest.raises(IngotError):
            self.run(len(self.operands), False)
