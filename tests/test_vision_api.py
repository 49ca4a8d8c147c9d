"""What include/ingot_vision.h offers beyond the program's use of it."""

import ctypes
import re
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import onnxruntime
import pytest

from cli_support import classifier_model, noise
from libingot import BUILD_DIR


class Result(ctypes.Structure):
    _fields_ = (("class_id", c_int), ("score", c_float), ("box", c_float * 4))


class Api:
    """Calls ingot_NAME(); a status comes back as its message, or None."""

    def __init__(self):
        self.lib = ctypes.CDLL(str(BUILD_DIR / "libingot.so"))

    def call(self, result, name, *arguments):
        function = getattr(self.lib, f"ingot_{name}")
        function.restype = result
        return function(*arguments)

    def failure(self, name, *arguments):
        status = c_void_p(self.call(c_void_p, name, *arguments))
        message = self.call(c_char_p, "status_message", status).decode() if status else None
        self.call(None, "status_free", status)
        return message

    def make(self, name, *arguments):
        handle = c_void_p()
        assert self.failure(name, *arguments, byref(handle)) is None
        return handle


@pytest.fixture
def api():
    return Api()


def address(array):
    return c_void_p(array.ctypes.data)


def test_a_batch_of_crops(api, tmp_path):
    model = classifier_model(tmp_path, ("n", 3, 16, 16))
    engine, options = api.make("engine_load", bytes(model), None), api.make("vision_options_create")
    for key, text in (b"resize", b"stretch"), (b"scale", b"1/255"), (b"activation", b"none"):
        assert api.failure("vision_options_set", options, key, text) is None
    vision, context = api.make("vision_create", engine, options), api.make("context_create", engine)
    results = api.make("vision_results_create")
    api.call(None, "vision_options_free", options)
    api.call(None, "engine_free", engine)

    def decode(item):
        return api.failure("vision_decode", vision, context, c_size_t(item), 16, 16, results)

    def preprocess(crop, item, capacity):
        row_bytes = c_size_t(crop.strides[0])
        return api.failure(
            "vision_preprocess",
            vision,
            address(crop),
            16,
            16,
            row_bytes,
            address(item),
            c_size_t(capacity),
        )

    frame, batch = noise(50, 40), np.zeros((2, 3, 16, 16), np.float32)
    crops = [frame[3:19, 5:21], frame[24:, 34:]]
    assert "the buffer holds 8 bytes, but a picture needs 3072" in preprocess(crops[0], batch, 8)
    for crop, item in zip(crops, batch, strict=True):
        assert preprocess(crop, item, item.nbytes) is None
        np.testing.assert_allclose(item, crop.transpose(2, 0, 1) / 255, atol=1e-6)

    assert "run it first" in decode(0)
    shape = (c_int64 * 4)(*batch.shape)
    assert api.failure("context_set_input", context, None, 1, 4, shape, address(batch)) is None
    assert api.failure("context_run", context) is None
    (logits,) = onnxruntime.InferenceSession(model).run(None, {"images": batch})
    for item in 0, 1:
        assert decode(item) is None
        best = api.call(ctypes.POINTER(Result), "vision_results_get", results, c_size_t(0)).contents
        assert (best.class_id, best.score) == (
            logits[item].argmax(),
            pytest.approx(logits[item].max(), rel=1e-4),
        )
    assert "no item 2 in a batch of 2" in decode(2)
    assert api.call(c_size_t, "vision_results_count", results) == 0
    for name, handle in ("vision_results", results), ("context", context), ("vision", vision):
        api.call(None, f"{name}_free", handle)


def test_every_key_is_a_flag_and_is_checked(api, cli):
    keys = []
    while key := api.call(c_char_p, "vision_key", c_size_t(len(keys))):
        keys.append(key.decode())
    photo_help = cli("run", "--help").stdout.partition("Photo options")[2]
    assert sorted(keys) == sorted(re.findall(r"^  --(\S+)", photo_help, re.MULTILINE))
    options = api.make("vision_options_create")
    assert "no photo option 'colour'" in api.failure(
        "vision_options_set", options, b"colour", b"rgb"
    )
    for key in set(keys) - {"labels"}:
        for text in b"", b"nan", b"1/0", b"1e", b"1,", b"1x2x3", b"1,2,3,4":
            assert f"--{key} takes" in api.failure(
                "vision_options_set", options, key.encode(), text
            )
    api.call(None, "vision_options_free", options)
