"""Pictures to boxes on a device, through the Python package and the server, are as on the CPU."""

import base64
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_memory import SIZE, DeviceMemory
from device_checks import DEVICE
from onnx import helper
from PIL import Image

import ingot
from cli_support import save_model, value
from serving import Server, write_adder

CELLS = 8 * 12 + 4 * 6 + 2 * 3  # Of a 96x64 input.
ON_DEVICE = f'parameters {{ key: "ingot.device" value {{ string_value: "{DEVICE}" }} }}\n'
IN_THREES = "dynamic_batching { preferred_batch_size: 3 max_queue_delay_microseconds: 50000000 }"


def write_detector(path, batch="n"):
    """A YOLOv5 whose objectness is a picture's levels, so that every device gives the same bits."""
    rows = np.random.default_rng(0).uniform(0.5, 1, (1, 3 * CELLS, 8)).astype(np.float32)
    rows[..., :4] *= 60
    rows[..., 4] = 0
    constants = {"rows": rows, "column": np.eye(8, dtype=np.float32)[4]}
    shapes = {"flat": [0, -1, 1], "first": [3000], "end": [3000 + 3 * CELLS], "axis": [1]}
    nodes = [
        helper.make_node("Reshape", ["images", "flat"], ["levels"]),
        helper.make_node("Slice", ["levels", "first", "end", "axis"], ["some"]),
        helper.make_node("Mul", ["some", "column"], ["objectness"]),
        helper.make_node("Add", ["objectness", "rows"], ["found"]),
    ]
    ends = [value("images", [batch, 3, 64, 96])], [value("found", [batch, 3 * CELLS, 8])]
    path.parent.mkdir(parents=True, exist_ok=True)
    constants |= {name: np.int64(numbers) for name, numbers in shapes.items()}
    return save_model(path, nodes, *ends, constants, {"ingot.vision.head": "yolov5"})


def noise(*sizes):
    random = np.random.default_rng(1)
    return [random.integers(0, 256, (height, width, 3), np.uint8) for width, height in sizes]


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    return ingot.Detector(write_detector(tmp_path_factory.mktemp("cpu") / "m.onnx"))


@pytest.mark.parametrize(("batch", "prepared"), [("n", None), ("n", 6), (2, None)])
def test_a_list_gives_the_cpus_boxes_in_its_order(tmp_path, on_cpu, batch, prepared):
    model = write_detector(tmp_path / "m.onnx", batch)
    detector = ingot.Detector(model, device=DEVICE, batch=prepared)
    pictures = noise(*[(96, 64), (96, 64), (50, 64), (96, 70), (96, 70)] * 3)
    wanted = [list(found) for found in on_cpu(pictures)]
    assert all(wanted) and wanted[0] != wanted[1]
    for _ in range(2):
        assert [list(found) for found in detector(pictures)] == wanted
        assert list(detector(pictures[3])) == wanted[3]
        zeros = np.zeros((2, 3, 64, 96), np.float32)
        np.testing.assert_array_equal(detector.engine(zeros), on_cpu.engine(zeros))
    with pytest.raises(ingot.IngotError, match="must be uint8"):
        detector([*pictures, np.zeros((4, 4, 3))])


def test_an_iterator_may_refill_one_array(tmp_path, on_cpu):
    detector = ingot.Detector(write_detector(tmp_path / "m.onnx"), device=DEVICE)
    pictures, array = noise(*[(96, 64)] * 4), np.empty((64, 96, 3), np.uint8)
    refills = (np.positive(picture, out=array) for picture in pictures)
    assert [*map(list, detector(refills))] == [*map(list, on_cpu(pictures))]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    on_device = ON_DEVICE + "instance_group { kind: KIND_GPU count: 1 }\n"
    limit = 'parameters { key: "ingot.memory-limit" value { string_value: "2M" } }'
    for name, batch, config in [
        ("threes", "n", f"{on_device} max_batch_size: 3 {IN_THREES}"),
        ("fixed", 2, on_device),
        ("cramped", "n", on_device + limit),
        ("host", "n", "instance_group { kind: KIND_CPU count: 1 }"),
    ]:
        write_detector(repository / name / "1/model.onnx", batch)
        (repository / name / "config.pbtxt").write_text(config)
    write_adder(repository, "adder", config=on_device)
    # PoCL's LLVM replaces the loading thread's signal stack, which ASan then fails to unmap.
    env = {"ASAN_OPTIONS": f"use_sigaltstack=0:detect_leaks={int(DEVICE.startswith('cuda'))}"}
    flags = "--allow-client-shm=true", "--log-verbose=1"
    with Server("--model-repository", repository, *flags, env=env) as running:
        yield running


def ask(server, model, given, status=200):
    """`given` is a file's bytes, pixels, or the model's own input."""
    if isinstance(given, bytes):
        tensor = {"name": "PHOTO", "datatype": "BYTES", "shape": [1]}
        contents = len(given).to_bytes(4, "little") + given
    else:
        name, kind = ("PIXELS", "UINT8") if given.dtype == np.uint8 else ("images", "FP32")
        tensor, contents = {"name": name, "datatype": kind, "shape": given.shape}, given.tobytes()
    tensor["parameters"] = {"binary_data_size": len(contents)}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    answer = server.json(f"/v2/models/{model}/infer", head + contents, status, headers)
    return answer.get("error") or {output["name"]: output["data"] for output in answer["outputs"]}


def ask_together(server, *requests):
    with ThreadPoolExecutor(len(requests)) as threads:
        return list(threads.map(lambda request: ask(server, "threes", *request), requests))


def assert_boxes(answer, wanted):
    assert wanted and answer["SIZE"] == [wanted.width, wanted.height]
    assert answer["CLASSES"] == [found.class_id for found in wanted]
    np.testing.assert_allclose(answer["SCORES"], [found.score for found in wanted], 1e-6)
    np.testing.assert_allclose(answer["BOXES"], np.ravel([found.box for found in wanted]), 1e-6)


def as_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def test_served_pixels_and_files_share_a_batch_on_the_device(server, on_cpu):
    a, b, c = noise((96, 64), (96, 64), (33, 70))
    for _ in range(3):
        answers = ask_together(server, [a], [as_png(b)], [c])
        for answer, wanted in zip(answers, on_cpu([a, b, c]), strict=True):
            assert_boxes(answer, wanted)
    assert server.log.count("'threes' prepared a batch of 3 on") == 3
    first, refusal, last = ask_together(server, [a], [as_png(b)[:99], 400], [c])
    assert "cut short" in refusal and "'threes' prepared a batch of 2 on" in server.log
    assert_boxes(first, on_cpu(a))
    assert_boxes(last, on_cpu(c))


def test_a_tensor_in_the_batch_still_gets_the_whole_output(server, on_cpu):
    (a, b), zeros = noise((96, 64), (40, 50)), np.zeros((1, 3, 64, 96), np.float32)
    first, whole, last = ask_together(server, [a], [zeros], [as_png(b)])
    assert_boxes(first, on_cpu(a))
    assert_boxes(last, on_cpu(b))
    np.testing.assert_allclose(whole["found"], on_cpu.engine(zeros).ravel(), 1e-6)


@pytest.mark.parametrize(("model", "is_on_device"), [("fixed", 1), ("cramped", 0), ("host", 0)])
def test_a_large_picture_is_prepared_where_it_can_be(server, on_cpu, model, is_on_device):
    [picture] = noise((1200, 800))
    assert_boxes(ask(server, model, picture), on_cpu(picture))
    assert server.log.count(f"'{model}' prepared a batch") == is_on_device


def test_pixels_of_the_wrong_shape_are_refused(server):
    for shape, message in [((0, 5, 3), "give from 1 to"), ((4, 4, 4), "Expected [-1,-1,3]")]:
        assert message in ask(server, "fixed", np.zeros(shape, np.uint8), 400)
    assert "takes no photos" in ask(server, "adder", noise((4, 4))[0], 400)


@pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs CUDA or its stand-in")
def test_cuda_shared_memory_holds_tensors_and_pixels(server, on_cpu):
    memory = DeviceMemory(os.environ.get("INGOT_CUDA_LIBRARY", "libcuda.so.1"))
    contents = np.linspace(0.3, 0.9, SIZE // 4, dtype=np.float32)
    memory.write(contents)
    handle = {"b64": base64.b64encode(memory.handle.raw).decode()}
    region = {"raw_handle": handle, "device_id": 0, "byte_size": SIZE}
    server.json("/v2/cudasharedmemory/region/r/register", region)

    def shared(name, size, offset=0, **more):
        keys = "shared_memory_region", "shared_memory_byte_size", "shared_memory_offset"
        return {
            "name": name,
            "parameters": dict(zip(keys, ("r", size, offset), strict=True)),
        } | more

    request = {"inputs": [shared("PIXELS", 60, datatype="UINT8", shape=[4, 5, 3])]}
    outputs = server.json("/v2/models/fixed/infer", request)["outputs"]
    picture = contents.view(np.uint8)[:60].reshape(4, 5, 3)
    assert_boxes({output["name"]: output["data"] for output in outputs}, on_cpu(picture))
    given, wanted = shared("x", 16, datatype="FP32", shape=[1, 4]), shared("y", 16, 32)
    server.json("/v2/models/adder/infer", {"inputs": [given], "outputs": [wanted]})
    server.json("/v2/cudasharedmemory/region/r/unregister", {})
    contents[8:12] = contents[:4] + 1
    np.testing.assert_equal(memory.read(), contents)
    assert "'adder' reads 'x' in place on cuda" in server.log
