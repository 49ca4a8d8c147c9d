"""Fetches the trained microsoft/resnet-50, and writes resnet-50.onnx and labels.txt."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"
OPSET = 17
IR_VERSION = 8


class ResNetWriter:
    """Collects the ONNX nodes of a ResNet v1.5 whose weights have Transformers' names."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def node(self, op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def parameters(self, layer: str, *kinds: str) -> list[str]:
        names = [f"{layer}.{kind}" for kind in kinds]
        self.initializers += [numpy_helper.from_array(self.weights[name], name) for name in names]
        return names

    def conv_norm(self, layer: str, x: str, stride: int = 1) -> str:
        conv, norm = f"{layer}.convolution", f"{layer}.normalization"
        size = self.weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.node("Conv", conv, [x, *self.parameters(conv, "weight")], **window)
        statistics = self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", norm, [x, *statistics], epsilon=1e-5)

    def conv_norm_relu(self, layer: str, x: str, stride: int = 1) -> str:
        return self.node("Relu", f"{layer}.relu", [self.conv_norm(layer, x, stride)])

    def bottleneck(self, block: str, x: str, stride: int) -> str:
        y = self.conv_norm_relu(f"{block}.layer.0", x)
        y = self.conv_norm_relu(f"{block}.layer.1", y, stride)
        y = self.conv_norm(f"{block}.layer.2", y)
        if f"{block}.shortcut.convolution.weight" in self.weights:
            x = self.conv_norm(f"{block}.shortcut", x, stride)
        return self.node("Relu", f"{block}.relu", [self.node("Add", f"{block}.add", [y, x])])

    def model(self, depths: list[int], classes: int) -> onnx.ModelProto:
        x = self.conv_norm_relu("resnet.embedder.embedder", "pixel_values", stride=2)
        x = self.node("MaxPool", "pool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                x = self.bottleneck(f"resnet.encoder.stages.{stage}.layers.{index}", x, stride)
        x = self.node("Flatten", "features", [self.node("GlobalAveragePool", "average", [x])])
        self.node(
            "Gemm", "logits", [x, *self.parameters("classifier.1", "weight", "bias")], transB=1
        )
        graph = helper.make_graph(
            self.nodes,
            "resnet-50",
            [
                helper.make_tensor_value_info(
                    "pixel_values", TensorProto.FLOAT, ["batch", 3, 224, 224]
                )
            ],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes])],
            self.initializers,
        )
        return helper.make_model(
            graph,
            producer_name="ingot-demo",
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )


def download(name: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Read when the client is imported.
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except Exception as error:  # The types depend on the client's release and its HTTP library.
        sys.exit(
            f"error: cannot download {name} of {REPOSITORY} from huggingface.co: {error}\n"
            "The demo needs the network once. Check the connection (HTTPS_PROXY sets a proxy, "
            "HF_ENDPOINT a mirror; HF_HUB_OFFLINE must be unset), then run it again."
        )


def write_whole(path: Path, contents: bytes) -> None:
    """A file that exists is taken for done, so half of one must never have the final name."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(contents)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        sys.exit(f"error: cannot write {path}: {error.strerror}. Check the folder and its space.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the two files")
    folder = parser.parse_args().folder
    model_path, labels_path = folder / "resnet-50.onnx", folder / "labels.txt"
    if model_path.exists() and labels_path.exists():
        return

    print(f"Downloading {REPOSITORY} (103 MB, Apache-2.0) from huggingface.co", file=sys.stderr)
    config = json.loads(download("config.json").read_bytes())
    weights_path = download("model.safetensors")
    try:
        weights = load_file(weights_path)
    except SafetensorError as error:
        sys.exit(f"error: {weights_path.resolve()} is damaged ({error}). Delete it and run again.")
    labels = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    model = ResNetWriter(weights).model(config["depths"], len(labels))
    write_whole(model_path, model.SerializeToString())
    write_whole(labels_path, "".join(f"{label}\n" for label in labels).encode())
    print(f"Wrote {model_path} and {labels_path}", file=sys.stderr)


if __name__ == "__main__":
    main()
