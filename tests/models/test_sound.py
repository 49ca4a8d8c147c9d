"""Piper speaks a sentence, and the recognisers write it down."""

import itertools

import numpy as np
from real_models import each_export, ingot_outputs, ingot_run

from real import samples
from real.catalog import PUBLISHED
from real.decoding import WHISPER_PREFIX

MOST_TOKENS = 30


def wav2vec2_transcript(logits):
    letters = {
        index: letter for letter, index in samples.settings("wav2vec2", "vocab.json").items()
    }
    text = "".join(letters[index] for index, _ in itertools.groupby(logits[0].argmax(-1)))
    return text.replace("<pad>", "").replace("|", " ").strip()


@each_export("piper")
def test_voice_has_the_length_and_pitch_of_speech(name, exporter):
    sound = ingot_outputs(name, exporter)["output"].ravel()
    rate = samples.voice_settings()["audio"]["sample_rate"]
    assert 2 < sound.size / rate < 5
    power = np.abs(np.fft.rfft(sound)) ** 2
    hertz = np.fft.rfftfreq(sound.size, 1 / rate)
    assert power[(hertz > 100) & (hertz < 2000)].sum() > 0.6 * power.sum()


@each_export("wav2vec2")
def test_wav2vec2_transcribes_what_ingot_speaks(name, exporter):
    sound = samples.at_speech_rate(ingot_outputs("piper", PUBLISHED)["output"])
    outputs = ingot_run(name, exporter)({"input_values": samples.standardized(sound)})
    assert wav2vec2_transcript(outputs["logits"]) == samples.SPOKEN.upper().rstrip(".")


@each_export("whisper_decoder")
def test_whisper_transcribes(name, exporter):
    sound = ingot_outputs("whisper_encoder", exporter)["last_hidden_state"]
    decode, tokenizer = ingot_run(name, exporter), samples.tokenizer(name)
    ids = tokenizer.encode(WHISPER_PREFIX, add_special_tokens=False).ids
    while ids[-1] != tokenizer.token_to_id("<|endoftext|>") and len(ids) < MOST_TOKENS:
        logits = decode({"input_ids": np.array([ids]), "encoder_hidden_states": sound})["logits"]
        ids.append(int(logits[0, -1].argmax()))
    assert tokenizer.decode(ids).strip() == samples.SPOKEN
