"""Seeds and words for the harnesses that read files: ONNX, engines, caches and arrays."""

import io
import re
import subprocess
from itertools import chain, islice, product

import numpy as np
import onnx

import onnx_cases
from graphs import Graph
from libingot import BUILD_DIR, Engine, IngotError
from quantized_graphs import QuantizedGraph

LARGEST = 6000


def network(g):
    x = g.Relu(g.conv(g.input(1, 3, 6, 6), 3, 8))
    y = g.conv(g.conv(x, 8, 8, group=8), 8, 8, (1, 1))
    y = g.MaxPool(g.Concat(g.Add(x, g.Mul(y, g.Sigmoid(y))), x, axis=1), kernel_shape=[2, 2])
    y = g.Flatten(g.GlobalAveragePool(y))
    return g.Softmax(g.dense(g.Relu(g.dense(y, 16, 20)), 20, 4))


def attention(g):
    x = g.LayerNormalization(g.input("batch", "tokens", 8), g.normal(8), g.normal(8))
    q, k, v = (g.Reshape(g.dense(x, 8, 8), [0, 0, 2, 4]) for _ in range(3))
    scores = g.MatMul(g.Transpose(q, perm=[0, 2, 1, 3]), g.Transpose(k, perm=[0, 2, 3, 1]))
    mixed = g.MatMul(g.Softmax(g.Mul(scores, 0.5)), g.Transpose(v, perm=[0, 2, 1, 3]))
    return g.Gelu(g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), g.Shape(x)))


def integers(g):
    x = g.pair(g.Relu(g.coded_conv(g.pair(g.input(1, 4, 5, 5)), 4, 8)))
    x = g.pair(g.Add(x, g.pair(g.coded_conv(x, 8, 8, group=8))))
    return g.coded_dense(g.pair(g.Flatten(g.GlobalAveragePool(x))), 8, 4)


def model_of(build, kind=Graph):
    g = kind()
    return g.model(build(g))


def networks():
    return [model_of(network), model_of(attention), model_of(integers, QuantizedGraph)]


def node_cases():
    """One of ONNX's cases for each use of an operator. Inputs after the first become constants
    too, as a mutator reaches only what is in the model."""
    seen = set()
    for folder in sorted((onnx_cases.DATA / "node").iterdir()):
        if "expanded" in folder.name or (folder / "model.onnx").stat().st_size > LARGEST:
            continue
        model = onnx.load(folder / "model.onnx")
        graph = model.graph
        use = tuple((n.op_type, len(n.input), *(a.name for a in n.attribute)) for n in graph.node)
        if use in seen:
            continue
        seen.add(use)
        yield model.SerializeToString()
        for index, info in list(enumerate(graph.input))[:0:-1]:
            path = folder / f"test_data_set_0/input_{index}.pb"
            if info.type.HasField("tensor_type") and path.stat().st_size < 1000:
                graph.initializer.append(onnx.load_tensor(path))
                graph.initializer[-1].name = info.name
                del graph.input[index]
        yield model.SerializeToString()


def onnx_seeds(folder):
    yield from networks()
    yield from node_cases()


def engine_seeds(folder):
    builds = [(model, {}) for model in networks()]
    builds += [(model_of(network), {"precision": p}) for p in ("fp16", "bf16")]
    builds += [(model_of(attention), {"shape": "x0=1x3x8", "keep": "fp32:Softmax"})]
    builds += [(model_of(network), {"tune": 1, "batch": 2})]
    cases = ((model, {}) for model in islice(node_cases(), 1, None, 6))
    for model, options in chain(builds, cases):
        try:
            Engine(model, threads=1, **options).save(folder / "seed.ingot")
        except IngotError:
            continue  # A case that Ingot refuses.
        yield (folder / "seed.ingot").read_bytes()
    cache_seeds(folder)
    yield (folder / "seed.ingot").read_bytes()


def write_calibrated(folder):
    (folder / "calibrated.onnx").write_bytes(model_of(network))


def cache_seeds(folder):
    (folder / "samples").mkdir(exist_ok=True)
    for i in range(4):
        np.save(folder / f"samples/{i}.npy", np.float32(Graph(i).normal(1, 3, 6, 6)))
    command = [BUILD_DIR / "ingot", "build", "calibrated.onnx", "-o", "seed.ingot", "--no-tune"]
    command += ["--calibrate", "samples", "--save-calibration", "seed.cache"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    names = ["x0", *(n.output[0] for n in onnx.load(folder / "calibrated.onnx").graph.node)]
    text = "TRT-8601-EntropyCalibration2\n" + "".join(f"{name}: 3c010a14\n" for name in names)
    texts = [text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")]
    return [(folder / "seed.cache").read_bytes(), *texts]


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def npy_seeds(folder):
    kinds = ["<f4", ">f8", "<f2", "?", "i1", ">u2", "<i8", "<U3", ">U1", "S2", "c8", "V2", "i4,f4"]
    for kind, shape in product(kinds, [(), (0, 2), (2, 1, 3)]):
        array = np.ones(shape, kind) if kind != "V2" else np.zeros(shape, kind)
        yield saved(np.save, array)
        yield saved(np.lib.format.write_array, array.T, version=(2, 0))
    for save in (np.savez, np.savez_compressed):
        yield saved(save, x=np.ones((2, 3), np.float32), words=np.array(["a", "中文"]))


def onnx_words():
    words = {"ai.onnx.ml", "com.microsoft", "location", "offset", "length"}
    for schema in onnx.defs.get_all_schemas():
        words |= {schema.name, *schema.attributes}
    return words


def engine_words():
    sources = (BUILD_DIR.parent / "src").glob("*/*.[ch]")
    keys = {key for path in sources for key in re.findall(r'"(ingot\.[\w.]+)"', path.read_text())}
    return {"MODEL", "TUNING", "fp16", "bf16", "int8", "\t", *keys, *onnx_words()}


def cache_words():
    return {"TRT-", ": ", "\r\n", "7f7fffff", "00800000", "7b7fffff", "max", "mse", "entropy"}


def npy_words():
    words = "descr fortran_order shape True False '<U '|V1 '<f1 (0, 4294967296, 9223372036854775807"
    return {*words.split(), "PK\1\2", "PK\5\6", "PK\6\6", "PK\6\7", ".npy", "L,"}
