"""What reaches the model's input, against Pillow and ONNX Runtime's Resize."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

from cli_support import (
    as_json,
    classifier_model,
    echo_model,
    noise,
    noise_photo,
    save_model,
    value,
)

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SIZES = [(200, 131), (131, 200), (17, 9), (48, 32), (1, 1), (700, 3)]


@pytest.fixture
def prepared(cli, tmp_path):
    def prepare(size, shape, flags="", dtype=np.float32, metadata=None):
        model, photo = echo_model(tmp_path, shape, dtype, metadata), noise_photo(tmp_path, *size)
        cli("run", model, photo, "--head", "none", "--output-dir", tmp_path, *flags.split())
        return np.load(tmp_path / "output_0.npy")

    return prepare


def pillow_resized(size, to, method=Image.BILINEAR):
    """Across, then down. Pillow's own order depends on its release, and changes the rounding."""
    across = Image.fromarray(noise(*size)).resize((to[0], size[1]), method)
    return np.asarray(across.resize(to, method))


def plainly_resized(folder, size, to):
    """Bilinear with half-pixel centres and no antialiasing, which is OpenCV's."""
    node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear")
    sizes = {"sizes": np.array([1, 3, to[1], to[0]])}
    model = save_model(
        folder / "resize.onnx", [node], [value("x", None)], [value("y", None)], sizes
    )
    planes = noise(*size).transpose(2, 0, 1)[None].astype(np.float32)
    return onnxruntime.InferenceSession(model).run(None, {"x": planes})[0][0].transpose(1, 2, 0)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("name", "method"), [("antialias", Image.BILINEAR), ("bicubic", Image.BICUBIC)]
)
def test_resampling_is_pillows(prepared, size, name, method):
    got = prepared(size, [1, 32, 48, 3], f"--resize stretch --resample {name}", np.uint8)
    np.testing.assert_array_equal(got[0], pillow_resized(size, (48, 32), method))


def test_nearest(prepared):
    got = prepared((201, 131), [1, 32, 48, 3], "--resize stretch --resample nearest", np.uint8)
    np.testing.assert_array_equal(got[0], pillow_resized((201, 131), (48, 32), Image.NEAREST))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("centred", [True, False])
def test_letterbox(prepared, tmp_path, size, centred):
    resize = "letterbox" if centred else "letterbox-top-left --pad 7"
    got = prepared(size, [1, 32, 48, 3], f"--resample bilinear --resize {resize}", np.uint8)
    scale = min(48 / size[0], 32 / size[1])
    width, height = (max((round if centred else int)(side * scale), 1) for side in size)
    left, top = ((48 - width) // 2, (32 - height) // 2) if centred else (0, 0)
    expected = np.full((32, 48, 3), 114.0 if centred else 7.0)
    expected[top : top + height, left : left + width] = plainly_resized(
        tmp_path, size, (width, height)
    )
    assert np.abs(got[0] - expected).max() <= 1.01


def centre_cropped(size, shorter, side):
    """torchvision's Resize and CenterCrop."""
    width, height = (int(shorter * length / min(size)) for length in size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return pillow_resized(size, (width, height))[top : top + side, left : left + side]


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (256, 256), (40, 31)])
def test_default_is_imagenets(prepared, size):
    expected = (centre_cropped(size, 256, 224) / 255 - MEAN) / STD
    got = prepared(size, [1, 3, 224, 224])
    np.testing.assert_allclose(got[0].transpose(1, 2, 0), expected, atol=1e-6)


def test_ultralytics_classifier(prepared):
    metadata = {"task": "classify", "imgsz": "[64, 64]"}
    got = prepared((200, 131), ["n", 3, "h", "w"], metadata=metadata)
    np.testing.assert_allclose(
        got[0].transpose(1, 2, 0), centre_cropped((200, 131), 64, 64) / 255, atol=1e-6
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("flags", "formula"),
    [
        ("--channels bgr", lambda x: ((x / 255 - MEAN) / STD)[..., ::-1]),
        ("--scale 1/255", lambda x: x / 255),
        ("--mean 0.5 --std .5", lambda x: x / 127.5 - 1),
        (
            "--scale 2e-1 --mean -1,2,3 --std 4 --channels bgr",
            lambda x: (x[..., ::-1] / 5 - [-1, 2, 3]) / 4,
        ),
    ],
)
def test_normalisation(prepared, dtype, flags, formula):
    got = prepared((9, 7), [1, 7, 9, 3], f"--resize stretch {flags}", dtype)
    np.testing.assert_allclose(
        got[0], formula(noise(9, 7)), rtol=4 * np.finfo(dtype).eps, atol=1e-9
    )


def test_one_channel_and_a_fixed_batch(prepared):
    got = prepared((9, 7), [2, 1, 7, 9])
    grey = np.asarray(Image.fromarray(noise(9, 7)).convert("L"))
    np.testing.assert_allclose(got[:, 0], [grey / 255, 0 * grey], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "flags", "metadata", "expected"),
    [
        (["n", 3, "h", "w"], "", None, (1, 3, 224, 224)),
        (["n", "num_channels", "h", "w"], "--size 20", None, (1, 3, 20, 20)),
        (["n", "h", "w", 3], "--size 30x20", None, (1, 20, 30, 3)),
        (["n", 3, "h", "w"], "", {"imgsz": "[32, 64]"}, (1, 3, 32, 64)),
        (["n", 3, "h", "w"], "--shape x=4x3x8x12", {"imgsz": "[32, 64]"}, (1, 3, 8, 12)),
        ([1, 3, 8, 3], "--layout nhwc", None, (1, 3, 8, 3)),
    ],
)
def test_input_size(prepared, shape, flags, metadata, expected):
    assert prepared((9, 7), shape, flags, metadata=metadata).shape == expected


def test_an_assumed_size_is_announced(cli, tmp_path):
    model = classifier_model(tmp_path, ("n", 3, "h", "w"))
    settings = as_json(cli("run", model, noise_photo(tmp_path), "--json"))["settings"]
    assert (
        "size 224x224 (assumed, as the model takes any; --size sets it)" in settings["description"]
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "flags", "message"),
    [
        ([1, 128], np.float32, "", "takes no photo: input 'x' lacks the four axes"),
        ([1, 4, 8, 8], np.float32, "", "no axis of 1 or 3 channels"),
        ([1, 3, 8, 8], np.int64, "", "is int64, not a float or uint8"),
        ([1, 3, 8, 3], np.float32, "", "give --layout nchw or --layout nhwc"),
        ([1, 3, 8, 8], np.float32, "--layout nhwc", "give --layout nchw"),
        ([1, 3, 8, 8], np.float32, "--size 16", "height is fixed at 8"),
        ([1, 3, 8, 8], np.float32, "--channels gray", "give rgb or bgr"),
        ([1, 1, 8, 8], np.float32, "--mean 0.1,0.2,0.3", "give --mean one number"),
        ([1, 3, 8, 8], np.float32, "--mean 123.7,116.3,103.5", "add --scale 1"),
    ],
)
def test_inputs_that_do_not_fit(cli, tmp_path, shape, dtype, flags, message):
    model, photo = echo_model(tmp_path, shape, dtype), noise_photo(tmp_path)
    assert message in cli("run", model, photo, "--head", "none", *flags.split(), status=1).stderr
