"""Greedy decoding, on any engine."""

import numpy as np

from engines import Arrays, Run

PAST, PRESENT = "past_key_values.", "present."
WHISPER_PREFIX = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"


def generate(run: Run, prompt: Arrays, count: int) -> Arrays:
    """The next `count` tokens and their logits. After the prompt, each call sees one token."""
    inputs, tokens, logits = prompt, [], []
    for _ in range(count):
        outputs = run(inputs)
        logits.append(outputs["logits"][:, -1])
        tokens.append(logits[-1].argmax(-1))
        inputs = {
            "input_ids": tokens[-1][:, None],
            "attention_mask": np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], constant_values=1),
            "position_ids": inputs["position_ids"][:, -1:] + 1,
            **{k.replace(PRESENT, PAST): v for k, v in outputs.items() if k.startswith(PRESENT)},
        }
    return {"tokens": np.stack(tokens, 1), "logits": np.stack(logits, 1)}
