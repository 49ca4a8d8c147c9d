"""The text models give results that mean something."""

import numpy as np
from real_models import each_export, ingot_outputs, ingot_run, peer_run, stored_inputs

from real import samples
from real.agreement import check_agreement
from real.catalog import MODELS
from real.decoding import PAST, generate


@each_export("minilm", "minilm_int8")
def test_each_sentence_is_nearest_to_its_paraphrase(name, exporter):
    mask = stored_inputs(name, exporter)["attention_mask"][..., None]
    vectors = (ingot_outputs(name, exporter)["last_hidden_state"] * mask).sum(1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -1)
    assert similarity.argmax(1).tolist() == [1, 0, 3, 2]
    assert similarity[:2, 2:].max() + 0.3 < similarity.max(1).min()


@each_export("bert_ner")
def test_names_are_tagged(name, exporter):
    labels = samples.settings(name)["id2label"]
    tokens = samples.tokenizer(name).encode(samples.NEWS).tokens
    best = ingot_outputs(name, exporter)["logits"][0].argmax(-1)
    tags = {token: labels[str(index)] for token, index in zip(tokens, best, strict=True)}
    wanted = {
        "Marie": "B-PER",
        "Warsaw": "B-LOC",
        "United": "B-ORG",
        "Nations": "I-ORG",
        "physics": "O",
    }
    assert {token: tags[token] for token in wanted} == wanted


@each_export("gpt2")
def test_generation_through_the_cache_gives_onnx_runtimes_tokens(name, exporter):
    prompt, count = stored_inputs(name, exporter), MODELS[name].new_tokens
    assert prompt[f"{PAST}0.key"].size == 0
    run = ingot_run(name, exporter)
    got, want = generate(run, prompt, count), generate(peer_run(name, exporter), prompt, count)
    assert got["tokens"].shape == (1, 50)
    assert got["tokens"].tolist() == want["tokens"].tolist()
    check_agreement(name, [got["logits"]], [want["logits"]])
    assert "computer" in samples.tokenizer(name).decode(got["tokens"][0].tolist())

    # The whole text in one call, with no cache, must predict the same.
    ids = np.concatenate([prompt["input_ids"], got["tokens"][:, :-1]], 1)
    whole = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(ids.size)[None],
    }
    check_agreement(name, [run(prompt | whole)["logits"][:, -count:]], [want["logits"]])
