"""The trained networks from Transformers, with the inputs and outputs that Optimum gives them."""

# Modules are untyped where PyTorch is absent, and calling one is untyped where it is present.
# mypy: allow-subclassing-any, allow-untyped-calls

from collections.abc import Callable
from typing import Any

import numpy as np
import transformers
from torch import Tensor, nn

from engines import Arrays
from real import samples
from real.catalog import MODELS
from real.decoding import PAST, PRESENT, WHISPER_PREFIX
from real.network import Axes, Network

BATCH = {0: "batch"}
TOKENS = {0: "batch", 1: "sequence"}
PICTURES = {0: "batch", 2: "height", 3: "width"}


class ByName(nn.Module):
    """Passes the inputs by name, and picks fields of the result."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


class CachedDecoder(nn.Module):
    """Takes and returns the key-value cache as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        ids, mask, positions, *past = tensors
        cache: Any = transformers.DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, index)
        result = self.model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        return result.logits, *(
            part for layer in cache.layers for part in (layer.keys, layer.values)
        )


class WhisperDecoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(self, *tensors: Tensor) -> tuple[Tensor]:
        ids, sound = tensors
        # Without a mask, Transformers calls torch.diff, which the legacy exporter lacks.
        result = self.decoder(
            input_ids=ids, attention_mask=ids >= 0, encoder_hidden_states=sound, use_cache=False
        )
        return (self.head(result.last_hidden_state),)


def pretrained(kind: Any, name: str) -> Any:
    return kind.from_pretrained(MODELS[name].repository)


def by_name(model: nn.Module, inputs: Arrays, axes: dict[int, str], outputs: Axes) -> Network:
    module = ByName(model, list(inputs), list(outputs)).eval()
    return Network(module, inputs, dict.fromkeys(inputs, axes), outputs)


def bert_ner() -> Network:
    model = pretrained(transformers.BertForTokenClassification, "bert_ner")
    inputs = samples.encoded_sentences("bert_ner", [samples.NEWS])
    return by_name(model, inputs, TOKENS, {"logits": TOKENS})


def gpt2() -> Network:
    model = pretrained(transformers.GPT2LMHeadModel, "gpt2")
    heads, width = model.config.n_head, model.config.n_embd
    parts = [
        f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")
    ]
    prompt = samples.tokenizer("gpt2").encode(samples.PROMPT).ids

    def inputs(batch: int, past: int) -> Arrays:
        total = past + len(prompt)
        return {
            "input_ids": np.tile(prompt, (batch, 1)),
            "attention_mask": np.ones((batch, total), np.int64),
            "position_ids": np.tile(np.arange(past, total), (batch, 1)),
            **{PAST + p: np.zeros((batch, heads, past, width // heads), np.float32) for p in parts},
        }

    input_axes = {
        "input_ids": TOKENS,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": TOKENS,
        **{PAST + part: {0: "batch", 2: "past"} for part in parts},
    }
    output_axes = {"logits": TOKENS, **{PRESENT + part: {0: "batch", 2: "total"} for part in parts}}
    return Network(CachedDecoder(model).eval(), inputs(1, 0), input_axes, output_axes, inputs(2, 3))


def vit() -> Network:
    model = pretrained(transformers.ViTForImageClassification, "vit")
    inputs = {"pixel_values": samples.photo(224, 224)[None] * 2 - 1}
    return by_name(model, inputs, BATCH, {"logits": BATCH})


def dinov2() -> Network:
    model = pretrained(transformers.Dinov2Model, "dinov2")
    inputs = {"pixel_values": samples.normalized_photo(224, 336)}
    outputs = {"last_hidden_state": {0: "batch", 1: "patches"}, "pooler_output": BATCH}
    return by_name(model, inputs, PICTURES, outputs)


def detr() -> Network:
    model = pretrained(transformers.DetrForObjectDetection, "detr")
    inputs = {"pixel_values": samples.normalized_photo(480, 720)}
    return by_name(model, inputs, PICTURES, {"logits": BATCH, "pred_boxes": BATCH})


def whisper_encoder() -> Network:
    model = pretrained(transformers.WhisperForConditionalGeneration, "whisper_encoder")
    extract = pretrained(transformers.WhisperFeatureExtractor, "whisper_encoder")
    features = extract(samples.speech(), sampling_rate=samples.SPEECH_RATE, return_tensors="np")
    inputs = {"input_features": np.ascontiguousarray(features.input_features)}
    return by_name(model.model.encoder, inputs, BATCH, {"last_hidden_state": BATCH})


def whisper_decoder() -> Network:
    """Its inputs are those of a transcription's last step."""
    model = pretrained(transformers.WhisperForConditionalGeneration, "whisper_decoder")
    encoder = whisper_encoder()
    text = f"{WHISPER_PREFIX} {samples.SPOKEN}"
    ids = samples.tokenizer("whisper_decoder").encode(text, add_special_tokens=False).ids
    inputs = {"input_ids": np.array([ids]), "encoder_hidden_states": encoder.run(encoder.inputs)[0]}
    axes = {"input_ids": TOKENS, "encoder_hidden_states": BATCH}
    return Network(WhisperDecoder(model).eval(), inputs, axes, {"logits": TOKENS})


def wav2vec2() -> Network:
    model = pretrained(transformers.Wav2Vec2ForCTC, "wav2vec2")
    inputs = {"input_values": samples.standardized(samples.speech())}
    return by_name(model, inputs, {0: "batch", 1: "samples"}, {"logits": {0: "batch", 1: "frames"}})


MAKERS: dict[str, Callable[[], Network]] = {
    make.__name__: make
    for make in (bert_ner, gpt2, vit, dinov2, detr, whisper_encoder, whisper_decoder, wav2vec2)
}
