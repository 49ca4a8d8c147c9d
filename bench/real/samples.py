"""Real inputs: sentences, a photo and speech. None needs PyTorch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from engines import Arrays
from real.catalog import MODELS, repository_file

PHOTO = Path(__file__).resolve().parents[2] / "examples" / "demo" / "photo.jpg"
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

# Two pairs, each of one meaning.
SENTENCES = (
    "A man is playing a guitar on the stage while the crowd sings along.",
    "The musician performs a song for the audience at a concert.",
    "Heavy rain flooded the streets of the town overnight, and several roads are still closed.",
    "A storm left much of the city under water.",
)
NEWS = (
    "Marie Curie left Warsaw for Paris, where she studied physics and later shared a laboratory "
    "with Pierre Curie. Long after her death, a committee of the United Nations met in Geneva to "
    "discuss the safe use of the elements that she had discovered, and Siemens sent engineers "
    "from Germany to explain how hospitals could measure the dose that each patient received."
)
PROMPT = "The history of computing began when"
SPOKEN = "The quick brown fox jumps over the lazy dog."
# In British English, which the voice was trained on.
SPOKEN_PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɒks dʒˈʌmps ˌəʊvə ðə lˈeɪzi dˈɒɡ."  # noqa: RUF001
SPEECH_RATE = 16_000


def photo(height: int, width: int) -> NDArray[np.float32]:
    """3 x height x width, from 0 to 1."""
    with Image.open(PHOTO) as picture:
        resized = picture.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(
        np.asarray(resized, np.float32).transpose(2, 0, 1) / 255, np.float32
    )


def normalized_photo(height: int, width: int) -> NDArray[np.float32]:
    """1 x 3 x height x width, as networks trained on ImageNet expect."""
    centred = photo(height, width) - IMAGENET_MEAN[:, None, None]
    return np.asarray(centred[None] / IMAGENET_DEVIATION[:, None, None], np.float32)


def tokenizer(name: str) -> Any:
    from tokenizers import Tokenizer
    from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

    if name == "bert_ner":  # Its repository has only the vocabulary.
        return BertWordPieceTokenizer(str(repository_file(name, "vocab.txt")), lowercase=False)
    return Tokenizer.from_file(str(repository_file(name, "tokenizer.json")))


def encoded_sentences(name: str, sentences: Sequence[str]) -> Arrays:
    """A BERT's three inputs, padded to the longest sentence."""
    encoder = tokenizer(name)
    encoder.enable_padding()
    rows = encoder.encode_batch(list(sentences))
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


def settings(name: str, file: str = "config.json") -> Any:
    return json.loads(repository_file(name, file).read_text(encoding="utf-8"))


def voice_settings() -> Any:
    return settings("piper", f"{MODELS['piper'].published_file}.json")


def voice_inputs() -> Arrays:
    """Piper's inputs for SPOKEN. With both noise scales at zero, the sound is always the same."""
    ids_of = voice_settings()["phoneme_id_map"]
    symbols = [symbol for phoneme in f"^{SPOKEN_PHONEMES}" for symbol in (phoneme, "_")] + ["$"]
    ids = [number for symbol in symbols for number in ids_of[symbol]]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, length, noise in the durations.
    }


def at_speech_rate(voice: NDArray[Any]) -> NDArray[np.float32]:
    """Piper's output, resampled for the recognisers, between two short silences."""
    count = voice.size * SPEECH_RATE // voice_settings()["audio"]["sample_rate"]
    resampled = np.fft.irfft(np.fft.rfft(voice.ravel()), count) * count / voice.size
    return np.pad(resampled, SPEECH_RATE // 4).astype(np.float32)


def standardized(sound: NDArray[np.float32]) -> NDArray[np.float32]:
    """A batch of one, as wav2vec2 expects."""
    return np.asarray((sound[None] - sound.mean()) / sound.std(), np.float32)


def speech() -> NDArray[np.float32]:
    """SPOKEN in Piper's voice, as ONNX Runtime computes it."""
    import onnxruntime

    voice = repository_file("piper", str(MODELS["piper"].published_file))
    return at_speech_rate(onnxruntime.InferenceSession(voice).run(None, voice_inputs())[0])
