"""The trained picture models see what is in the photo: an espresso, with a spoon, on a table."""

import numpy as np
from real_models import each_export, ingot_outputs, ingot_run, stored_inputs

from real import samples
from real.agreement import cosine


@each_export("vit")
def test_photo_is_classified(name, exporter):
    best = ingot_outputs(name, exporter)["logits"].argmax()
    assert samples.settings(name)["id2label"][str(best)] == "espresso"


@each_export("dinov2")
def test_embedding_survives_a_mirror_but_not_shuffled_rows(name, exporter):
    photo = stored_inputs(name, exporter)["pixel_values"]
    batch = np.concatenate(
        [photo, photo[..., ::-1], np.random.default_rng(0).permutation(photo, 2)]
    )
    plain, mirrored, shuffled = ingot_run(name, exporter)({"pixel_values": batch})["pooler_output"]
    assert cosine(plain, mirrored) > 0.9
    assert cosine(plain, shuffled) < 0.3


@each_export("detr")
def test_cup_and_spoon_are_found(name, exporter):
    outputs, labels = ingot_outputs(name, exporter), samples.settings(name)["id2label"]
    odds = np.exp(outputs["logits"][0])
    scores = (odds / odds.sum(1, keepdims=True))[:, :-1]  # The last class is "nothing".
    centres = {
        labels[str(label)]: outputs["pred_boxes"][0, query, :2]
        for query, label in np.argwhere(scores > 0.9)
    }
    np.testing.assert_allclose(centres["cup"], [0.48, 0.4], atol=0.1)
    np.testing.assert_allclose(centres["spoon"], [0.63, 0.5], atol=0.1)
