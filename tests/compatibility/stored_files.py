"""What a stored engine or calibration cache must still give in every later release."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx

import ingot
from graphs import EngineFile, assert_close, load
from plugin_support import load_plugin

STORED = Path(__file__).with_name("stored")
METHODS = ["max", "percentile", "entropy", "mse"]
PHOTO = (np.arange(40 * 56 * 3) % 251).astype(np.uint8).reshape(40, 56, 3)


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_case(path):
    """The facts, inputs and outputs that were stored beside an engine or a cache."""
    facts = json.loads(path.with_suffix(".json").read_text("utf-8"))
    with np.load(path.with_suffix(".npz")) as arrays:
        inputs, outputs = (
            {key.removeprefix(side): arrays[key] for key in arrays if key.startswith(side)}
            for side in ("in_", "out_")
        )
    return facts, inputs, outputs


def run(engine, inputs):
    """Sequences are stacked, and strings become NumPy's own, so that an .npz can hold them."""
    given = {name: x.astype(object) if x.dtype.kind == "U" else x for name, x in inputs.items()}
    outputs = {name: np.asarray(y) for name, y in engine.run(given).items()}
    return {name: y.astype(str) if y.dtype == object else y for name, y in outputs.items()}


def assert_outputs(got, wanted, tolerance):
    assert list(got) == list(wanted)
    for name, array in wanted.items():
        if array.dtype.kind == "f":
            assert_close({name: got[name]}, {name: array}, tolerance)
        else:
            np.testing.assert_array_equal(got[name], array, strict=True)


def engine_facts(path, scratch):
    """What the engine says of itself, and what it writes when it is saved again. A later
    release may add to each list."""
    load_plugin()
    engine = load(path)
    report = engine.describe()
    engine.save(scratch / "again.ingot")
    again = EngineFile(scratch / "again.ingot")
    model = onnx.load_model_from_string(again.sections["MODEL"])
    ends = report["inputs"] + report["outputs"]
    on_nodes = [entry for node in model.graph.node for entry in node.metadata_props]
    types = {t.data_type for t in model.graph.initializer if t.external_data}
    facts = {
        "ends": [f"{end['name']}: {end['dtype']} {end['shape']}" for end in ends],
        "precision": [report["precision"]],
        "metadata": [f"{entry.key}={entry.value}" for entry in model.metadata_props],
        "records": again.sections.get("TUNING", b"").decode().splitlines(),
        "node metadata": sorted({f"{e.key.rstrip('.0123456789')}={e.value}" for e in on_nodes}),
        "types of large weights": sorted(map(onnx.TensorProto.DataType.Name, types)),
    }
    if any(entry.key == "ingot.vision.labels" for entry in model.metadata_props):
        results = ingot.Classifier(path)(PHOTO)
        facts["photo"] = [f"{found.label}: {found.score:.2f}" for found in results]
    return facts


def check_engine(path, scratch):
    facts, inputs, outputs = read_case(path)
    tolerance, found = facts.pop("tolerance"), engine_facts(path, scratch)
    for key, wanted in facts.items():
        lost = [fact for fact in wanted if fact not in found.get(key, [])]
        assert not lost, f"{path.name} has lost {key}: {lost}"
    for copy in path, scratch / "again.ingot":
        assert_outputs(run(load(copy), inputs), outputs, tolerance)


def input_scale(engine, scratch):
    engine.export(scratch / "export.onnx")
    graph = onnx.load(scratch / "export.onnx").graph
    name = next(node.input[1] for node in graph.node if node.op_type == "QuantizeLinear")
    return float(onnx.numpy_helper.to_array(next(t for t in graph.initializer if t.name == name)))


def cache_facts(path, scratch):
    model = path.with_suffix(".onnx")
    report = ingot.calibrate(model, cache=path).calibration
    engines = {method: ingot.calibrate(model, cache=path, method=method) for method in METHODS}
    return {
        "samples": report["samples"],
        "method": report["method"],
        "input scales": {m: f"{input_scale(engine, scratch):.4g}" for m, engine in engines.items()},
    }


def check_cache(path, scratch):
    facts, inputs, outputs = read_case(path)
    tolerance = facts.pop("tolerance")
    found = cache_facts(path, scratch)
    for key, wanted in facts.items():
        assert found[key] == wanted, f"{path.name} has lost {key!r}"
    engine = ingot.calibrate(path.with_suffix(".onnx"), cache=path)
    assert_outputs(run(engine, inputs), outputs, tolerance)
