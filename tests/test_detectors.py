"""The two trained detectors' raw outputs on a real photo, against ONNX Runtime's."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from graphs import assert_close, instruction_sets, load


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize(
    ("name", "side", "scale", "dtype", "tolerance"),
    [
        ("yolox_nano", 416, 1, np.float32, 5e-4),
        # Its output is float16, whose steps are up to 1e-3 of the value.
        ("yolov5n_fp16", 640, 1 / 255, np.float16, 2e-3),
    ],
)
def test_from_both_files(data, tmp_path, isa, name, side, scale, dtype, tolerance):
    model = data(f"models/{name}.onnx")
    photo = Image.open(data("coco/images/000000001584.jpg")).resize((side, side))
    feeds = {"images": (np.asarray(photo).transpose(2, 0, 1)[None] * scale).astype(dtype)}
    session = onnxruntime.InferenceSession(model)
    wanted = {session.get_outputs()[0].name: session.run(None, feeds)[0]}
    engine = load(model, isa)
    engine.save(tmp_path / "engine")
    for each in (engine, load(tmp_path / "engine", isa)):
        assert_close(each.run(feeds), wanted, tolerance)
