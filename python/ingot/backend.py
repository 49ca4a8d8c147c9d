"""ONNX's standard back-end interface, which ONNX's own test runner drives. It needs `onnx`.

>>> import onnx, ingot.backend
>>> node = onnx.helper.make_node("Relu", ["x"], ["y"])
>>> ingot.backend.run_node(node, [np.float32([-1, 2])]).y
array([0., 2.], dtype=float32)

A model that Ingot cannot run raises an IngotError. It is never reported as a skip.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ._engine import Engine, load
from ._errors import IngotError, InputError, InputTypeError

__all__ = [
    "IngotBackend",
    "IngotBackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

# The runner passes its tolerances along with these.
_LOAD_OPTIONS = ("precision", "threads", "shapes", "batch", "tune", "optimize", "fallback")


class IngotBackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, engine: Engine, graph_inputs: Sequence[str]) -> None:
        self.engine = engine
        self._graph_inputs = graph_inputs
        self._outputs = base.namedtupledict("Outputs", [info.name for info in engine.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in graph order or one array. Outputs can be had by place or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names: Sequence[str] = [info.name for info in self.engine.inputs]
            if len(values) > len(names):  # Then some take the place of default values.
                names = self._graph_inputs
            if len(values) > len(names):
                raise InputError(f"{len(values)} inputs were given, but the model has {len(names)}")
            inputs = dict(zip(names, values, strict=False))
        outputs = self.engine.run(inputs)
        return self._outputs(*(outputs[info.name] for info in self.engine.outputs))


def _type_of(name: str, value: Any) -> onnx.TypeProto:
    if value is None or (isinstance(value, list) and not value):
        raise InputTypeError(f"input {name!r} is empty, so its type is unknown; use run_model()")
    array = np.asarray(value[0] if isinstance(value, list) else value)
    is_text = array.dtype.kind in "OSUT"
    element = onnx.TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(array.dtype)
    if isinstance(value, list):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    return helper.make_tensor_type_proto(element, array.shape)


def _node_inputs(node: onnx.NodeProto, inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    present = [name for name in node.input if name]
    for names in (node.input, present, list(dict.fromkeys(present))):
        if len(names) == len(values):
            return {name: value for name, value in zip(names, values, strict=True) if name}
    raise InputError(f"{len(values)} inputs were given, but the node has {len(present)}")


def _node_model(node: onnx.NodeProto, inputs: Mapping[str, Any], opset: Any) -> onnx.ModelProto:
    newest = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
    versions = {"": newest[""], node.domain: opset or newest.get(node.domain, 1)}
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, _type_of(name, value)) for name, value in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()]
    )


class IngotBackend(base.Backend):
    """Devices are named as ONNX does: "CPU", "CUDA" or "CUDA:1"."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> IngotBackendRep:
        """Compiles a model. Options of ingot.load(), such as `threads`, may be given."""
        options = {key: kwargs[key] for key in _LOAD_OPTIONS if key in kwargs}
        engine = load(model, device.lower(), **options)
        return IngotBackendRep(engine, [value.name for value in model.graph.input])

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        prepared = cls.prepare(model, device, **kwargs)
        with prepared.engine:
            return prepared.run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or the newest. Its outputs' types are inferred."""
        named = _node_inputs(node, inputs)
        model = _node_model(node, named, kwargs.get("opset_version"))
        return cls.run_model(model, named, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            cls.run_node(helper.make_node("Relu", ["x"], ["y"]), [np.ones(1, np.float32)], device)
        except IngotError:
            return False
        return True


# The base class's answer is always yes, and stays so: the runner would count a no as a skip.
is_compatible = IngotBackend.is_compatible
prepare = IngotBackend.prepare
run_model = IngotBackend.run_model
run_node = IngotBackend.run_node
supports_device = IngotBackend.supports_device
