"""The real models' names, sources and files. Importing this does not need PyTorch."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from catalog import MODELS_DIR, inputs_path

PUBLISHED = "published"
EXPORTERS = ("dynamo", "legacy")
TOLERANCE = 1e-3
LEAST_COSINE = 0.999


@dataclass(frozen=True)
class RealModel:
    repository: str | None  # On Hugging Face. None: torchvision's network with seeded weights.
    published_file: str | None = None  # The repository's own ONNX file, taken as it is.
    failing_exporters: Mapping[str, str] = field(default_factory=dict)  # With the reasons.
    quantized: bool = False
    new_tokens: int = 0  # How many tokens one use of it generates through its key-value cache.

    @property
    def exporters(self) -> list[str]:
        if self.published_file:
            return [PUBLISHED]
        return [name for name in EXPORTERS if name not in self.failing_exporters]


MODELS = {
    "minilm": RealModel("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": RealModel(
        "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", quantized=True
    ),
    "piper": RealModel(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ),
    "bert_ner": RealModel("dslim/bert-base-NER"),
    "gpt2": RealModel("openai-community/gpt2", new_tokens=50),
    "vit": RealModel("google/vit-base-patch16-224"),
    "dinov2": RealModel("facebook/dinov2-small"),
    "detr": RealModel("facebook/detr-resnet-50"),
    "faster_rcnn": RealModel(
        None,
        failing_exporters={
            "dynamo": "it cannot follow batched_nms, which branches on the box count"
        },
    ),
    "deeplabv3": RealModel(None),
    "swin_t": RealModel(None),
    "r3d_18": RealModel(None),
    "whisper_encoder": RealModel("openai/whisper-tiny"),
    "whisper_decoder": RealModel("openai/whisper-tiny"),
    "wav2vec2": RealModel("facebook/wav2vec2-base-960h"),
}


def repository_file(name: str, file: str) -> Path:
    """A file from the model's repository, downloaded once into Hugging Face's own cache."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = MODELS[name].repository
    assert repository
    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def model_path(name: str, exporter: str, folder: Path) -> Path:
    return folder / f"{name}.{exporter}.onnx"


def is_complete(path: Path) -> bool:
    return path.exists() and inputs_path(path).exists()


def obtained(name: str, exporter: str, folder: Path = MODELS_DIR) -> Path:
    """The model's ONNX file. A missing one is fetched or exported, in a process of its own."""
    path = model_path(name, exporter, folder)
    if not is_complete(path):
        command = [sys.executable, "-m", "real.export", str(folder.resolve()), "--models", name]
        # A sanitizer that was preloaded for Ingot has no business in the exporter.
        environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
        subprocess.run(
            [*command, "--exporter", exporter],
            cwd=Path(__file__).parents[1],
            env=environment,
            stdout=sys.stderr,
            check=True,
        )
    return path
