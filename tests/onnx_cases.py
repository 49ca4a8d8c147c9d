"""The cases that come with the onnx package, and the list of those that Ingot does not answer."""

import importlib
import pkgutil
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

DATA = Path(onnx.__file__).parent / "backend/test/data"


@dataclass
class Case:
    model: onnx.ModelProto
    data_sets: list
    rtol: float = 1e-3
    atol: float = 1e-7


def read_value(path, info):
    kind = info.type.WhichOneof("value")
    proto, convert = {
        "tensor_type": (onnx.TensorProto(), numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto(), numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto(), numpy_helper.to_optional),
    }[kind]
    proto.ParseFromString(path.read_bytes())
    return convert(proto)


def read_case(folder):
    model = onnx.load(folder / "model.onnx")
    constants = {t.name for t in model.graph.initializer}
    inputs = [v for v in model.graph.input if v.name not in constants]
    data_sets = [
        (
            {v.name: read_value(data / f"input_{i}.pb", v) for i, v in enumerate(inputs)},
            [read_value(data / f"output_{i}.pb", v) for i, v in enumerate(model.graph.output)],
        )
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return Case(model, data_sets)


def as_value(x):
    if isinstance(x, onnx.TensorProto):
        return numpy_helper.to_array(x)
    return x if x is None or isinstance(x, list) else np.asarray(x)


@cache
def computed_cases():
    """Newer releases of onnx ship the code that makes the node cases, in place of their files."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node_cases.__path__):
            importlib.import_module(f"{node_cases.__name__}.{module.name}")
    cases = {}
    for case in node_cases._NodeTestCases:
        names = [v.name for v in case.model.graph.input]
        data_sets = [
            (dict(zip(names, map(as_value, given), strict=False)), list(map(as_value, expected)))
            for given, expected in case.data_sets
        ]
        cases[case.name] = Case(case.model, data_sets, case.rtol, case.atol)
    return cases


def case_names():
    if not (DATA / "node").is_dir():
        return sorted(computed_cases())
    return sorted(folder.name for folder in (DATA / "node").iterdir())


def load_case(name):
    return read_case(DATA / "node" / name) if (DATA / "node").is_dir() else computed_cases()[name]
