"""The models that the server's harnesses serve, and seeds and words for those harnesses."""

import gzip
import io
import json
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
from google.protobuf import json_format
from PIL import Image
from tritonclient.grpc import service_pb2

from cli_support import classifier_model, value
from config_support import parse_text
from scheduling_support import node, parameter, tensor, write_config
from serving import write_adder, write_echo, write_model

SOURCES = Path(__file__).parents[2] / "apps/serve"
TYPES = {"BOOL": bool, "INT8": np.int8, "UINT16": np.uint16, "INT32": np.int32, "INT64": np.int64}
TYPES |= {"UINT64": np.uint64, "FP64": np.float64}
ENDS = tensor("input", "x", [4]) + tensor("output", "y", [4], more='label_filename: "labels"')
WARM_UP = """model_warmup { name: "w" batch_size: 1 count: 1
  inputs { key: "x" value { data_type: TYPE_FP32 dims: 4 random_data: true } } }"""
BATCHES = """max_batch_size: 4 response_cache { enable: true }
dynamic_batching { preferred_batch_size: [1, 2] priority_levels: 2 default_priority_level: 1
  default_queue_policy { timeout_action: DELAY allow_timeout_override: true max_queue_size: 4 } }"""
SEQUENCES = """max_batch_size: 2 sequence_batching { max_sequence_idle_microseconds: 1000 %s
  control_input { name: "start" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } }
  state { input_name: "state" output_name: "next" data_type: TYPE_FP32 dims: 4
    initial_state { name: "first" data_type: TYPE_FP32 dims: 4 zero_data: true } } }"""
RAGGED = """max_batch_size: 4 dynamic_batching { }
input { name: "x" data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }
output { name: "y" data_type: TYPE_FP32 dims: -1 }
batch_input { kind: BATCH_ELEMENT_COUNT target_name: "n" data_type: TYPE_FP32 source_input: "x" }
batch_output { kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y" source_input: "x" }"""
STEP = """step { model_name: "adder" model_version: -1
  input_map { key: "x" value: "%s" } output_map { key: "y" value: "%s" } }"""
CHAIN = f"""platform: "ensemble" max_batch_size: 4 {tensor("input", "x", [4])}
{tensor("output", "y", [4])} ensemble_scheduling {{ {STEP % ("x", "m")} {STEP % ("m", "y")} }}"""
CROPS = 'backend: "ingot_crop"' + tensor("input", "PHOTO", [1], "STRING")
CROPS += tensor("input", "BOXES", [-1, 4]) + tensor("output", "CROPS", [-1, 3, 4, 4])


def write_repositories(folder):
    """`served` has a model of each kind. The one model of `configured` has all their files."""
    served = folder / "served"
    write_adder(served, "adder", config=BATCHES + ENDS)
    write_echo(served, "text", object)
    nodes = [node("Identity", [name], [name.lower()]) for name in TYPES]
    inputs = [value(name, ["n", "m"], kind) for name, kind in TYPES.items()]
    write_model(
        served, "types", nodes, inputs, [value(n.lower(), ["n", "m"], TYPES[n]) for n in TYPES]
    )
    nodes = [node("Add", ["x", "state"], ["next"]), node("Mul", ["next", "start"], ["y"])]
    x, state, y, after = (value(name, ["n", 4]) for name in ("x", "state", "y", "next"))
    ends = [x, state, value("start", ["n", 1])], [y, after]
    write_model(served, "sequence", nodes, *ends, config=SEQUENCES % "" + ENDS)
    ends = [value("x", ["all"]), value("n", ["rows"])], [value("y", ["all"])]
    write_model(served, "ragged", [node("Neg", ["x"], ["y"])], *ends, config=RAGGED)
    write_config(served, "chain", CHAIN)
    write_config(served, "crops", CROPS)
    write_config(served, "photo", "")
    classifier_model(folder, ("n", 3, 8, 8)).rename(served / "photo/1/model.onnx")
    fuzzed = write_adder(folder / "configured", "fuzzed", version=2)
    (fuzzed / "1").mkdir()
    for path in served.glob("*/1/model.onnx"):
        for version in "12":
            name = "model" if path.parts[-3] == "adder" else path.parts[-3]
            (fuzzed / version / f"{name}.onnx").write_bytes(path.read_bytes())
    for model in (served / "adder", served / "sequence", fuzzed):
        (model / "labels").write_text("a\nb\nc\nd\n")


def config_seeds(folder):
    def of(name):
        return f'default_model_filename: "{name}.onnx"\n'

    texts = [BATCHES + ENDS + WARM_UP, CHAIN, CROPS, of("ragged") + RAGGED, of("types"), of("text")]
    texts += [of("sequence") + SEQUENCES % s + ENDS for s in ("direct { }", "oldest { }")]
    texts += [of("photo") + parameter("ingot.vision.mean", "1,2,3")]
    texts += [parameter("ingot.precision", "fp16") + "instance_group { count: 2 kind: KIND_CPU }"]
    texts += ["version_policy { specific { versions: [1, 2] } }" + ENDS + "max_batch_size: 2"]
    texts += ['input { name: "x" data_type: TYPE_FP32 dims: [2, 2] reshape { shape: [1, 4] } }']
    yield from (json_format.MessageToJson(parse_text(text)).encode() for text in texts)
    yield from (text.encode() for text in texts)
    yield texts[0].encode("utf-16")
    if data := os.environ.get("INGOT_TEST_DATA"):
        for path in Path(data).glob("triton-configs/*/config.pbtxt"):
            yield re.sub(rb"(?m)^(#|name:).*\n", b"", path.read_bytes())


def photo(kind):
    file = io.BytesIO()
    Image.new("RGB", (9, 7), "teal").save(file, kind)
    return file.getvalue()


def inferences():
    """A model's name, its inputs as (name, type, array), and the rest of the request."""
    x = [("x", "FP32", np.float32([[1.5, -2e-3, 3, 4]]))]
    for model in ("adder", "chain", "ragged"):
        yield model, x, {"id": "7"}
    yield "adder", x, {"parameters": {"priority": 2, "timeout": 90000, "binary_data_output": True}}
    yield "adder", x, {"outputs": [{"name": "y", "parameters": {"classification": 2}}]}
    region = {"shared_memory_region": "r", "shared_memory_byte_size": 16, "shared_memory_offset": 8}
    yield "adder", x, {"outputs": [{"name": "y", "parameters": region}]}
    for name, ends in (5, False), ("five", True):
        flags = {"sequence_id": name, "sequence_start": True, "sequence_end": ends}
        yield "sequence", x, {"parameters": flags}
    yield "text", [("x", "BYTES", np.array([[b"a\n", "中".encode()]], object))], {}
    yield "types", [(name, name, np.ones((1, 2), kind)) for name, kind in TYPES.items()], {}
    picture = ("PHOTO", "BYTES", np.array([photo("png")], object))
    yield "crops", [picture, ("BOXES", "FP32", np.float32([[1, 1, 5, 6]]))], {}


def raw(array):
    if array.dtype != object:
        return array.tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in array.flat)


def http(path, body=None, headers=""):
    if isinstance(body, dict):
        body = json.dumps(body, default=lambda text: text.decode("latin-1")).encode()
    length = f"Content-Length: {len(body)}\r\n" if body is not None else ""
    method = "POST" if length else "GET"
    head = f"{method} /v2/{path} HTTP/1.1\r\nHost: localhost\r\n{headers}{length}\r\n"
    return head.encode() + (body or b"")


def http_seeds(folder):
    register = http("systemsharedmemory/region/s/register", {"key": "/s", "byte_size": 64})
    for model, inputs, rest in inferences():
        path = f"models/{model}/infer"
        heads = [{"name": name, "datatype": kind, "shape": a.shape} for name, kind, a in inputs]
        pairs = list(zip(heads, (array for *_, array in inputs), strict=True))
        yield http(path, {"inputs": [h | {"data": a.tolist()} for h, a in pairs], **rest})
        sized = [h | {"parameters": {"binary_data_size": len(raw(a))}} for h, a in pairs]
        head = json.dumps({"inputs": sized, **rest}).encode()
        body = head + b"".join(raw(array) for _, array in pairs)
        split = f"Inference-Header-Content-Length: {len(head)}\r\n"
        yield http(path, body, split)
    for name, pack in ("gzip", gzip.compress), ("deflate", zlib.compress):
        yield http(
            path, pack(body), f"{split}Content-Encoding: {name}\r\nAccept-Encoding: {name}\r\n"
        )
    x, adder = {"name": "x", "datatype": "FP32", "shape": [1, 4]}, "models/adder/versions/1/infer"
    shared = {"shared_memory_region": "r", "shared_memory_byte_size": 16}
    yield http(adder, {"inputs": [x | {"parameters": shared}]})
    yield http(adder, bytes(16), "Inference-Header-Content-Length: 0\r\nExpect: 100-continue\r\n")
    chunked = http(adder, b"").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    body = json.dumps({"inputs": [x | {"data": [1, 2, 3, 4]}]}).encode()
    yield chunked + b"%x;a=b\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(body), body)
    yield http("models/photo/photo?top=2&confidence=0.1", photo("jpeg"))
    yield http("models/photo/infer", b"--b\r\nA: b\r\n\r\n%s\r\n--b--\r\n" % photo("png"))
    paths = "health/ready models/stats overview logging trace/setting systemsharedmemory/status"
    for path in ["", *paths.split(), *(f"models/ch%61in{p}" for p in ("", "/config", "/stats"))]:
        yield http(path, None, "Origin: http://localhost\r\nConnection: keep-alive\r\n")
    yield http("repository/index", {"ready": True})
    yield http("repository/models/a/load", {"parameters": {"config": "{}", "file:1/a": "YQ=="}})
    yield http("repository/models/a/unload", {"parameters": {"unload_dependents": True}})
    yield http("logging", {"log_verbose_level": 1, "log_info": True, "log_format": "ISO8601"})
    yield http("trace/setting", {"trace_level": ["OFF"]})
    yield register + http("systemsharedmemory/region/s/unregister", b"")
    handle = {"raw_handle": {"b64": "YQ=="}, "device_id": 0, "byte_size": 4}
    yield http("cudasharedmemory/region/c/register", handle)


def grpc(method, *messages, headers="", pack=None):
    text = f"/inference.GRPCInferenceService/{method}\ncontent-type: application/grpc{headers}\n\n"
    bodies = [(pack or bytes)(message.SerializeToString()) for message in messages]
    return text.encode() + b"".join(struct.pack(">?I", bool(pack), len(b)) + b for b in bodies)


def with_typed_parameters(part):
    keys = {bool: "bool_param", int: "int64_param", str: "string_param"}
    typed = {key: {keys[type(v)]: v} for key, v in part.get("parameters", {}).items()}
    return part | {"parameters": typed}


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def whole_connection(request):
    """Two streams, of which the client resets one."""
    head, body = grpc("ModelInfer", request).split(b"\n\n", 1)
    fields = [(b":method", b"POST"), (b":scheme", b"http"), (b":authority", b"localhost")]
    fields += [(b":path", head.split()[0]), (b"content-type", b"application/grpc")]
    block = b"".join(b"\0%c%s%c%s" % (len(k), k, len(v), v) for k, v in fields)
    calls = [frame(1, 4, i, block) + frame(0, 1, i, body) for i in (1, 3)]
    start = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"")
    return start + b"".join(calls) + frame(3, 0, 1, bytes(4)) + frame(6, 0, 0, bytes(8))


def grpc_seeds(folder):
    fields = {"BOOL": "bool", "INT8": "int", "UINT16": "uint", "INT32": "int"}
    for model, inputs, rest in inferences():
        rest = with_typed_parameters(rest)
        rest["outputs"] = [with_typed_parameters(output) for output in rest.get("outputs", [])]
        heads = [{"name": name, "datatype": kind, "shape": a.shape} for name, kind, a in inputs]
        request = service_pb2.ModelInferRequest(model_name=model, inputs=heads, **rest)
        request.raw_input_contents.extend(raw(array) for *_, array in inputs)
        yield grpc("ModelInfer", request, headers="\ngrpc-timeout: 5S")
        yield grpc("ModelStreamInfer", request, request)
        yield whole_connection(request)
        del request.raw_input_contents[:]
        for given, (_, kind, array) in zip(request.inputs, inputs, strict=True):
            name = fields.get(kind, kind.lower())
            getattr(given.contents, f"{name}_contents").extend(array.ravel().tolist())
        yield grpc("ModelInfer", request)
    shared = {"shared_memory_region": "r", "shared_memory_byte_size": 16}
    x = {"name": "x", "datatype": "FP32", "shape": [1, 4], "parameters": shared}
    inputs = [with_typed_parameters(x)]
    yield grpc("ModelInfer", service_pb2.ModelInferRequest(model_name="adder", inputs=inputs))
    yield grpc("ModelInfer", request, headers="\ngrpc-encoding: gzip", pack=gzip.compress)
    samples = {"name": "chain", "model_name": "adder", "version": "1", "key": "/r", "byte_size": 64}
    for method in service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods:
        request = getattr(service_pb2, method.input_type.name)()
        for name in sorted(samples.keys() & method.input_type.fields_by_name.keys()):
            setattr(request, name, samples[name])
        if method.name == "RepositoryModelLoad":
            request.parameters["file:1/a"].bytes_param = b"a"
        elif method.name == "LogSettings":
            request.settings["log_verbose_level"].uint32_param = 1
        elif method.name == "TraceSetting":
            request.settings["trace_level"].value.append("OFF")
        yield grpc(method.name, request)
    yield b"/grpc.health.v1.Health/Check\ncontent-type: application/grpc\n\n" + bytes(5)


def words_in(*patterns):
    """The strings without blanks, and the names of fields, in the server's source."""
    text = "".join(path.read_text() for pattern in patterns for path in SOURCES.glob(pattern))
    words = re.findall(r'"([\w.:/-]{2,40})"', text) + re.findall(r"ROW\(\d+, (\w+)", text)
    numbers = [
        "-1",
        "2147483647",
        "4294967296",
        "9223372036854775807",
        "1e999",
        "18446744073709551615",
    ]
    return {word for word in words if not word.endswith(".h")} | set(numbers)


def config_words():
    return words_in("config/*.c", "repository/*.c", "scheduling/*.c") | {": ", " { ", "} ", "\\x"}


def request_words():
    return words_in("protocol/*.c", "transport/*.c", "scheduling/tensors.c") | {"\r\n", "\\ud83d"}
