"""Reading and drawing photos, with Pillow as the oracle, and the trained detectors."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from cli_support import (
    as_json,
    echo_model,
    file_size_limit,
    noise,
    noise_photo,
    planted_model,
)

PICTURE = Image.fromarray(noise(37, 22))


def encoded(picture, kind, **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def raw_png(width, height, depth, colour_type, rows, interlaced=False):
    """For the kinds that Pillow reads but does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def as_pillow_shows(content):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    white = Image.new("RGBA", picture.size, "white")
    return np.asarray(Image.alpha_composite(white, picture).convert("RGB"))


@pytest.fixture
def check_pixels(cli, tmp_path):
    def check(content, expected=None, tolerance=0):
        expected = as_pillow_shows(content) if expected is None else expected
        photo = tmp_path / "told by content.bin"
        photo.write_bytes(content)
        model = echo_model(tmp_path, [1, *expected.shape], np.uint8)
        flags = ["--head", "none", "--resize", "stretch", "--output-dir", tmp_path, "--json"]
        (entry,) = as_json(cli("run", model, photo, *flags))["photos"]
        assert (entry["height"], entry["width"]) == expected.shape[:2]
        got = np.load(tmp_path / "output_0.npy")[0]
        assert np.abs(got.astype(int) - expected).max() <= tolerance

    return check


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {}),
        ("RGB", {"progressive": True}),
        ("RGB", {"subsampling": 0, "restart_marker_blocks": 2}),
        ("RGB", {"keep_rgb": True}),
        ("L", {}),
    ],
)
def test_jpeg(check_pixels, mode, options):
    check_pixels(encoded(PICTURE.convert(mode), "JPEG", **options), tolerance=1)


@pytest.mark.parametrize("transform", [0, 2], ids=["CMYK", "YCCK"])
def test_jpeg_for_print(check_pixels, transform):
    content = bytearray(encoded(Image.frombytes("CMYK", (37, 22), noise(37, 22, 4)), "JPEG"))
    content[content.index(b"Adobe") + 11] = transform
    check_pixels(bytes(content), tolerance=1)


def test_jpeg_with_harmless_extras(check_pixels):
    content = encoded(PICTURE, "JPEG")
    padded = content.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"a motion photo's video"
    check_pixels(padded, as_pillow_shows(content), tolerance=1)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_png(check_pixels, mode):
    picture = PICTURE.convert(mode)
    if "A" in mode:
        picture.putalpha(PICTURE.getchannel("G"))
    check_pixels(encoded(picture, "PNG"), tolerance=int("A" in mode))


def test_png_with_a_small_palette_and_a_transparent_colour(check_pixels):
    check_pixels(encoded(PICTURE.quantize(4), "PNG", bits=2, transparency=1))


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (3, 2), (4, 6)])
def test_png_of_16_bits(check_pixels, channels, colour_type):
    deep = np.random.default_rng(0).integers(0, 65536, (22, 37, channels)).astype(">u2")
    deep[..., 3:] = 65535
    expected = np.broadcast_to(np.rint(deep[..., :3] / 257), (22, 37, 3))
    check_pixels(raw_png(37, 22, 16, colour_type, deep), expected)


def test_interlaced_png(check_pixels):
    adam7 = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    rows = [row for x, y, dx, dy in adam7 for row in np.asarray(PICTURE)[y::dy, x::dx]]
    check_pixels(raw_png(37, 22, 8, 2, rows, interlaced=True))


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F], tags[0x0112] = "Maker", orientation
    return tags.tobytes()


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "endian"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_orientation(check_pixels, orientation, kind, endian):
    check_pixels(encoded(PICTURE, kind, exif=exif(orientation, endian)), tolerance=1)


def test_orientation_after_a_pngs_pixels(check_pixels):
    content = encoded(PICTURE, "PNG")
    late = content[:-12] + chunk(b"eXIf", exif(6)[6:]) + content[-12:]
    check_pixels(late, np.rot90(np.asarray(PICTURE), -1))


@pytest.mark.parametrize("tags", [exif(6)[:20], b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0"])
def test_damaged_exif_is_ignored(check_pixels, tags):
    expected = as_pillow_shows(encoded(PICTURE, "JPEG"))
    check_pixels(encoded(PICTURE, "JPEG", exif=tags), expected, tolerance=1)


JPEG, PNG = encoded(PICTURE, "JPEG"), encoded(PICTURE, "PNG")
PROGRESSIVE = encoded(PICTURE, "JPEG", progressive=True)
BAD_PHOTOS = [
    (b"", "is empty"),
    (JPEG[:100], "JPEG that is cut short"),
    (JPEG[:-50], "JPEG that is cut short"),
    (PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")], "JPEG that is cut short"),
    (JPEG[:-200] + JPEG[-2:], "damaged JPEG"),
    (JPEG.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "save it as an 8-bit JPEG"),
    (PNG[:20], "PNG that is cut short"),
    (PNG[:-100], "PNG that is cut short"),
    (PNG[:200] + b"????" + PNG[204:], "damaged PNG"),
    (raw_png(90000, 90000, 8, 2, []), "90000x90000, and the limit is 268 million pixels"),
    (
        b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
        "a HEIC picture, which ingot does not read; convert it",
    ),
    (b"\0\0\0\x18ftypisom\0\0\0\0", "a video"),
    (encoded(PICTURE, "WEBP"), "a WebP picture"),
    (encoded(PICTURE, "GIF"), "a GIF picture"),
    (encoded(PICTURE, "BMP"), "a BMP picture"),
    (encoded(PICTURE, "TIFF"), "a TIFF picture"),
    (b"<!DOCTYPE html>", "a web page"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (b"hello", "not a JPEG or PNG"),
]


@pytest.fixture
def detector(tmp_path):
    """Finds class 2 at (20, 30) to (70, 50) in any photo of 96x64."""
    return planted_model(tmp_path, np.array([[[20, 30, 70, 50, 0.9, 2], [0] * 6]], np.float32))


@pytest.mark.parametrize(("content", "message"), BAD_PHOTOS, ids=[m for _, m in BAD_PHOTOS])
def test_bad_photo(cli, detector, tmp_path, content, message):
    (tmp_path / "photo.jpg").write_bytes(content)
    done = cli("run", detector, "photo.jpg", status=1, cwd=tmp_path)
    assert "'photo.jpg'" in done.stderr
    assert message in done.stderr


def test_several_photos_go_on_past_a_bad_one(cli, detector, tmp_path):
    photos = [
        noise_photo(tmp_path),
        tmp_path,
        noise_photo(tmp_path, 192, 128, os.fsdecode(b"caf\xe9.jpg")),
    ]
    flags = ["--json", "--draw", tmp_path / "out.png", "--output-dir", tmp_path / "raw"]
    done = cli("run", detector, *photos, *flags, status=1)
    first, bad, last = as_json(done)["photos"]
    assert first["results"] == [
        {"class_id": 2, "label": None, "score": 0.9, "box": [20, 30, 70, 50]}
    ]
    assert "name the files in it" in bad["error"]
    assert last["results"][0]["box"] == [40, 60, 140, 100]
    assert "1 of 3 photos failed" in done.stderr
    assert "--labels FILE" in done.stderr
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out_0.png", "out_2.png"]
    assert sorted(path.name for path in tmp_path.glob("raw/*")) == ["photo_0", "photo_2"]


def test_draw_paints_a_frame_and_a_tag(cli, detector, tmp_path):
    Image.new("RGB", (96, 64), (9, 9, 9)).save(tmp_path / "dark.png")
    for name in "out.png", "out.JPG":
        cli("run", detector, "dark.png", "--draw", name, cwd=tmp_path)
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    painted = (drawn != 9).any(axis=2)
    frame = np.zeros((64, 96), bool)
    frame[30:50, 20:70] = True
    frame[31:49, 21:69] = False
    np.testing.assert_array_equal(painted[30:], frame[30:])
    assert painted[19:30, 20:90].all()
    assert 50 < (drawn[19:30] == 0).all(axis=2).sum() < 250  # The letters.
    with Image.open(tmp_path / "out.JPG") as jpeg:
        assert jpeg.format == "JPEG"
        assert np.abs(np.asarray(jpeg).astype(int) - drawn).mean() < 3


@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
def test_draw_loses_nothing(cli, detector, tmp_path, name):
    photo = noise_photo(tmp_path, 300, 200)
    (tmp_path / name).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli(
        "run", detector, photo, "--draw", tmp_path / name, status=1, preexec_fn=file_size_limit(999)
    )
    assert f"{name}': File too large" in done.stderr
    assert (
        "an input of this command" in cli("run", detector, photo, "--draw", photo, status=1).stderr
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "head", "label", "scores"),
    [
        ("yolov5n_fp16", "yolov5", "bus", [0.86, 0.84, 0.81]),
        ("yolox_nano", "yolox", None, [0.95, 0.86, 0.85]),
    ],
)
def test_trained_detectors_find_the_buses(cli, data, name, head, label, scores):
    photo = data("coco/images/000000001584.jpg")
    summary = as_json(cli("run", data(f"models/{name}.onnx"), photo, "--json"))
    assert summary["settings"]["head"] == head
    best = summary["photos"][0]["results"][:3]
    assert [(found["class_id"], found["label"]) for found in best] == [(5, label)] * 3
    assert [found["score"] for found in best] == pytest.approx(scores, abs=0.011)

    truth = np.loadtxt(data("coco/labels/000000001584.txt"))
    centre, size = np.split(
        truth[truth[:, 0] == 5, 1:] * np.tile(Image.open(photo).size, 2), 2, axis=1
    )
    for corners in np.hstack([centre - size / 2, centre + size / 2]):
        assert min(np.abs(corners - found["box"]).max() for found in best) < 30
