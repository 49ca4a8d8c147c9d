"""Video frames into a model's input, against ITU-R's formulas, FFmpeg and Pillow."""

import platform
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from cli_support import echo_model, noise
from frame_support import FORMATS, SHARES, SHARING, guarded, noise_frame, noise_planes
from libingot import Engine, Frame, IngotError, Vision, library

ISAS = [
    "portable",
    *{"x86_64": ["avx2", "avx512"], "aarch64": ["neon"]}.get(platform.machine(), []),
]


@pytest.fixture
def settings(tmp_path):
    def make(shape, dtype=np.uint8, **options):
        engine = Engine(echo_model(tmp_path, shape, dtype))
        return Vision(engine, **{"head": "none", "resize": "stretch"} | options)

    return make


@pytest.fixture
def as_rgb(settings):
    def convert(frame, width, height):
        return settings([1, height, width, 3], layout="nhwc").preprocess(frame)

    return convert


@pytest.fixture(params=ISAS)
def isa(request, monkeypatch):
    monkeypatch.setenv("INGOT_CPU_ISA", request.param)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("size", [(1, 1), (32, 2), (47, 5), (48, 3), (49, 4), (301, 7)])
def test_every_format(isa, as_rgb, name, size):
    got = as_rgb(noise_frame(name, size), *size)
    assert np.abs(got - noise_planes(name, size)[1].astype(float)).max() < 0.51


@pytest.mark.parametrize("matrix", SHARES)
@pytest.mark.parametrize("full", [False, True])
def test_matrices_and_ranges(as_rgb, matrix, full):
    size = (200, 150)
    frame = noise_frame("yuv444", size, matrix=matrix, range="full" if full else "limited")
    assert np.abs(as_rgb(frame, *size) - noise_planes("yuv444", size, matrix, full)[1]).max() < 0.51


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("name", ["yuv420", "yuv422", "yuv444"])
@pytest.mark.parametrize(("matrix", "levels"), [("bt601", "limited"), ("bt709", "full")])
def test_conversion_is_ffmpegs(as_rgb, name, matrix, levels):
    """On noise, any other way to sample chroma would be off by a hundred levels."""
    planes = [np.clip(p, 40, 215) for p in noise_planes(name, (64, 48))[0]]
    command = (
        f"ffmpeg -v error -f rawvideo -pix_fmt {name}p -s 64x48 -i - -f rawvideo -pix_fmt rgb24 "
        f"-vf scale=in_color_matrix={matrix}:in_range={levels} -"
    )
    raw = b"".join(p.tobytes() for p in planes)
    done = subprocess.run(command.split(), input=raw, capture_output=True, check=True)
    theirs = np.frombuffer(done.stdout, np.uint8).reshape(48, 64, 3).astype(int)
    ours = as_rgb(Frame(name, (64, 48), planes, matrix=matrix, range=levels), 64, 48)
    assert np.abs(ours - theirs).max() <= 3  # Its fast path truncates.


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotations_and_regions(isa, as_rgb, name, rotation):
    size = (151, 140)
    upright = np.rot90(as_rgb(noise_frame(name, size), *size), -rotation // 90)
    height, width = upright.shape[:2]
    np.testing.assert_array_equal(
        as_rgb(noise_frame(name, size, rotation=rotation), width, height), upright
    )
    for region in (3, 5, 130, 20), (4, 2, 67, 9), (width - 1, height - 1, 1, 1):
        left, top, across, down = region
        got = as_rgb(noise_frame(name, size, region, rotation=rotation), across, down)
        np.testing.assert_array_equal(got, upright[top : top + down, left : left + across])


@pytest.mark.parametrize("width", [20, 70, 131, 200, 279, 333, 900])
@pytest.mark.parametrize(
    ("resample", "method"), [("antialias", Image.BILINEAR), ("bicubic", Image.BICUBIC)]
)
def test_resizing_is_pillows(isa, settings, as_rgb, width, resample, method):
    frame = noise_frame("nv12", (width, 45))
    across = Image.fromarray(as_rgb(frame, width, 45)).resize((70, 45), method)
    got = settings([1, 33, 70, 3], resample=resample).preprocess(frame)
    np.testing.assert_array_equal(got, across.resize((70, 33), method))


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ([1, 3, 64, 64], np.float16, {"resize": "letterbox", "resample": "bilinear"}),
        ([1, 3, 40, 75], np.float32, {"resize": "letterbox-truncated", "channels": "bgr"}),
        ([1, 50, 50, 3], np.float32, {"resize": "crop", "resample": "bicubic"}),
        ([1, 1, 20, 300], np.float32, {"resample": "nearest"}),
    ],
)
@pytest.mark.parametrize("size", [(192, 108), (77, 131)])
def test_a_frame_is_as_its_photo_under_every_isa(
    settings, as_rgb, monkeypatch, shape, dtype, options, size
):
    frame = noise_frame("yuv420", size)
    photo = as_rgb(frame, *size)
    wanted = settings(shape, dtype, **options).preprocess(photo)
    np.testing.assert_array_equal(
        settings(shape, dtype, **options).preprocess(Frame("rgb", size, [guarded(photo)])), wanted
    )
    for name in ISAS:
        monkeypatch.setenv("INGOT_CPU_ISA", name)
        np.testing.assert_array_equal(settings(shape, dtype, **options).preprocess(frame), wanted)


@pytest.mark.parametrize(
    ("size", "box"),
    [((100, 62), (0, 1, 48, 29)), ((49, 100), (16, 0, 15, 32)), ((147, 98), (0, 0, 48, 32))],
)
def test_a_truncated_letterbox(settings, size, box):
    left, top, width, height = box
    wanted = np.full((32, 48, 3), 9, np.uint8)
    wanted[top : top + height, left : left + width] = (
        Image.fromarray(noise(*size))
        .resize((width, size[1]), Image.BILINEAR)
        .resize((width, height), Image.BILINEAR)
    )
    vision = settings([1, 32, 48, 3], resize="letterbox-truncated", pad=9)
    np.testing.assert_array_equal(vision.preprocess(noise(*size)), wanted)


def test_batches_of_changing_size(settings):
    vision = settings(["n", 3, 16, 24], np.float32)
    frames = [noise_frame(name, (33 + i, 21)) for i, name in enumerate(SHARING)]
    for count, batch in (2, 4), (5, 5), (1, 1):
        vision.set_frames(frames[:count], batch)
        vision.run()
        got = vision.engine.outputs()["y"]
        assert len(got) == batch
        np.testing.assert_array_equal(got[:count], [vision.preprocess(f) for f in frames[:count]])
        assert not got[count:].any()


PLANE = np.zeros((4, 8), np.uint8)


@pytest.mark.parametrize(
    ("name", "size", "planes", "properties", "message"),
    [
        ("yuyv", (4, 4), [PLANE], {}, "no pixel format 'yuyv'; convert the frame to rgb"),
        ("grey", (0, 4), [PLANE], {}, "a frame of 0x4"),
        ("yuv420", (8, 4), [PLANE, PLANE], {}, "plane 2 is NULL, but yuv420 has 3"),
        ("rgb", (3, 4), [PLANE], {}, "8 bytes apart, but rgb of width 3 needs 9"),
        ("nv12", (7, 4), [PLANE, PLANE[:, :7].copy()], {}, "plane 1 are 7 bytes apart.* needs 8"),
        ("p010", (5, 4), [PLANE, PLANE], {}, "needs 10"),
        ("grey", (8, 4), [PLANE[::-1]], {}, "-8 bytes apart; give rows that run downwards"),
        ("grey", (8, 4), [PLANE], {"rotation": 45}, "rotation is 0, 90, 180 or 270, not '45'"),
        ("grey", (8, 4), [PLANE], {"gamma": 2}, "no property 'gamma'"),
    ],
)
def test_bad_frames(name, size, planes, properties, message):
    with pytest.raises(IngotError, match=message):
        Frame(name, size, planes, **properties)


@pytest.mark.parametrize(
    "region", [(-1, 0, 2, 2), (0, 0, 0, 1), (0, 0, 8, 4), (3, 7, 1, 2), (2, 0, 2**31 - 1, 1)]
)
def test_bad_regions(region):
    with pytest.raises(IngotError, match="within the upright picture's 4x8"):
        Frame("grey", (8, 4), [PLANE], rotation=90).set_region(*region)


def test_a_refused_batch_leaves_no_input(settings):
    vision, good = settings([2, 3, 8, 8]), noise_frame("nv12", (9, 9))
    emptied = noise_frame("nv12", (9, 9))
    with pytest.raises(IngotError):
        emptied.set_pixels("nv12", (9, 9), [PLANE])
    for frames, batch, message in [
        ([good] * 3, 2, "3 frames in a batch of 2"),
        ([], 0, "give a batch of 1 or more"),
        ([good], 1, "must have shape"),
        ([good, emptied], 2, "frame 1: the frame has no pixels"),
        ([noise_frame("nv12", (9, 9), memory="device")], 2, "cannot read a frame in device memory"),
    ]:
        vision.set_frames([good], 2)
        with pytest.raises(IngotError, match=message):
            vision.set_frames(frames, batch)
        with pytest.raises(IngotError, match="is not set"):
            vision.run()


@pytest.mark.parametrize(
    "name",
    [
        "frame_create",
        "frame_set_pixels",
        "frame_set",
        "frame_set_region",
        "vision_preprocess_frame",
        "vision_set_frames",
        "vision_run",
    ],
)
def test_null_is_refused(name):
    lib = library()
    function = getattr(lib, f"ingot_{name}")
    status = function(*(kind() for kind in function.argtypes))
    assert b"NULL" in lib.ingot_status_message(status)
    lib.ingot_status_free(status)
