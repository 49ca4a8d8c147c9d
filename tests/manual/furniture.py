"""Tiny stand-ins for the files that the manual speaks of, under the names that it gives them."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from cli_support import planted_model, save_model, value
from graphs import oracle
from manual.pages import ROOT
from scenes import BLUE, colour_namer, encode, picture, square_finder

SIZE, SIDE = (768, 576), 120
CORNERS = [(90 + 20 * i, 30 + 20 * i) for i in range(16)]
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def placed(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def parsed(name, graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17, "mine": 1]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(w, key) for key, w in weights.items())
    onnx.save(model, placed(name))


def classifier(name, pixels="images"):
    node = helper.make_node
    nodes = [
        node("Conv", [pixels, "stem"], ["low"], "/stem/Conv", strides=[28, 28]),
        node("Relu", ["low"], ["positive"]),
        node("Conv", ["positive", "head"], ["high"], "/head/Conv"),
        node("GlobalAveragePool", ["high"], ["pooled"]),
        node("Flatten", ["pooled"], ["features"]),
        node("MatMul", ["features", "dense"], ["logits"]),
    ]
    weights = {"stem": normal(8, 3, 2, 2), "head": normal(8, 8, 1, 1), "dense": normal(8, 4)}
    ends = [value(pixels, ["batch", 3, 224, 224])], [value("logits", ["batch", 4])]
    save_model(placed(name), nodes, *ends, weights)


def detector(name):
    """Finds coloured squares at a tenth of 640x640, behind layers that are named as YOLOv5's."""
    model = onnx.load(square_finder(name, side=64))
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["small" if tensor == "images" else tensor for tensor in node.input]
    graph.node[-1].output[0] = "tenths"
    front = [
        helper.make_node("Conv", ["images", "same"], ["a"], "/model.0/Conv", strides=[10, 10]),
        helper.make_node("Conv", ["a", "same"], ["b"], "/model.24/m.0/Conv"),
        helper.make_node("Conv", ["b", "same"], ["small"], "/model.24/m.1/Conv"),
    ]
    nodes = [*front, *graph.node, helper.make_node("Mul", ["tenths", "ten"], ["boxes"])]
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    weights |= {"same": np.eye(3, dtype="f")[..., None, None], "ten": np.float32([10] * 4 + [1, 1])}
    ends = [value("images", ["batch", 3, 640, 640])], graph.output
    save_model(name, nodes, *ends, weights, {"names": "['person', 'truck', 'car']"})


def transformer(name, *inputs):
    listed = ", ".join(f"int64[batch, n] {each}" for each in ("input_ids", *inputs))
    graph = f"""g ({listed}) => (float[batch, n, 384] last_hidden_state) {{
        tokens = Gather(table, input_ids)
        pooled = ReduceMean<axes = [1]>(tokens)
        mixed = Add(tokens, pooled)
        last_hidden_state = Softmax(mixed)
    }}"""
    parsed(name, graph, table=normal(4, 384))


def write_models():
    for name in "model", "resnet50", "models/resnet/1/model":
        classifier(f"{name}.onnx")
    classifier("build/demo/resnet-50.onnx", "pixel_values")
    for name in "yolov5s", "yolox_nano", "best":
        detector(f"{name}.onnx")
    colour_namer("makes.onnx")
    transformer("bert.onnx", "attention_mask")
    transformer("hub/onnx/model.onnx", "attention_mask", "token_type_ids")
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "man": 1, "meal": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("hub/tokenizer.json")
    parsed("models/add/1/model.onnx", "g (float[n, 2] x) => (float[n, 2] y) {y = Add(x, x)}")
    parsed("gated.onnx", "g (float[n, 3, 224, 224] x) => (y) {y = mine.Gate(x)}")
    rows = np.float32([[[0.1, 0.2, 0.5, 0.6, 0.9, 0]]])
    planted_model(Path(), {"detections": rows}).rename("rows.onnx")


def write_pictures():
    """A blue square goes down and to the right, over the lines that the pages draw."""
    frames = [picture((BLUE, *corner, SIDE), size=SIZE) for corner in CORNERS]
    shutil.copy(encode("street.mp4", frames, "-preset", "ultrafast", rate=5), "entrance.mp4")
    names = ["cat", "street", "entrance", "val2017/1", "imagenet/val/0/a", "imagenet/val/1/b"]
    names += [f"{folder}/{i}" for folder in ("photos", "street") for i in range(4)]
    for name, frame in zip(names, frames, strict=False):
        Image.fromarray(frame).save(placed(f"{name}.jpg"))
    Path("cut.jpg").write_bytes(Path("cat.jpg").read_bytes()[:1000])


def write_arrays():
    x, ids = normal(1, 3, 224, 224), np.int64([[1, 2, 3]])
    for name in "x", "batch", "arrays/a":
        np.save(placed(f"{name}.npy"), x)
    np.savez("from_pytorch.npz", **oracle("model.onnx")({"images": x}))
    np.save("ids.npy", ids)
    np.save("mask.npy", np.ones_like(ids))
    np.savez("inputs.npz", input_ids=ids, attention_mask=np.ones_like(ids))
    with placed("batches/0.bin").open("wb") as file:
        file.truncate(16 * x.nbytes)


def write_texts():
    box = {"id": 1, "image_id": 1, "category_id": 3, "bbox": [*CORNERS[3], SIDE, SIDE]}
    coco = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": SIZE[0], "height": SIZE[1]}],
        "annotations": [box],
        "categories": [{"id": 3, "name": "car"}],
    }
    texts = {
        "classes.txt": "cat\ndog\ncup\nbus\n",
        "build/demo/labels.txt": "cat\ndog\ncup\nbus\n",
        "coco.txt": "person\ntruck\ncar\n",
        "keys": "a-key-of-the-tests\n",
        "layers.json": '["fp32:Conv", "int8:/model.0/*"]',
        "instances_val2017.json": json.dumps(coco),
        "gt.txt": "1,1,10,10,20,20,1,-1,-1,-1\n",
        "tracks.txt": "1,1,10,10,20,20,0.9,-1,-1,-1\n",
        "config_infer_primary.txt": "[property]\nonnx-file=yolov5s.onnx\nnet-scale-factor=0.004\n",
        "config_nvdsanalytics.txt": "[property]\nconfig-width=768\nconfig-height=576\n"
        "[line-crossing-stream-0]\nenable=1\nline-crossing-East=0;0;9;0;300;0;300;576\n",
        "deepstream_app_config.txt": f"[source0]\nenable=1\ntype=2\nuri=file://{Path.cwd()}/street.mp4"
        "\n[primary-gie]\nenable=1\nconfig-file=config_infer_primary.txt\n",
    }
    for name, text in texts.items():
        placed(name).write_text(text)


def write_program(name, *command):
    placed(name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    Path(name).chmod(0o755)


def furnish(cli, programs):
    """Fills the working directory, and adds to the installed programs in `programs`."""
    shutil.copytree(ROOT / "examples", "examples")
    write_models()
    write_pictures()
    write_arrays()
    write_texts()
    for name in "model", "resnet50", "yolov5s":
        cli("build", f"{name}.onnx", "-o", f"{name}.ingot", "--no-tune")
    cli("build", "resnet50.onnx", "-o", "resnet50-int8.ingot", "--no-tune", "--calibrate", "photos")
    for name in programs / "python", programs / "python3", ".venv/bin/python":
        write_program(name, sys.executable)
    write_program(".venv-test/bin/python", sys.executable)
    write_program(programs / "curl", sys.executable, Path(__file__).with_name("curl.py"))
    write_program("build/ingot", programs / "ingot")
    shutil.copy(ROOT / "bench/mot_scores.py", placed("bench/mot_scores.py"))
