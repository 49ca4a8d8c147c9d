"""The limits on photos, arrays and other files, and small files that declare huge sizes."""

import io
import json
import re
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from cli_support import as_json, classifier_model, echo_model, noise_photo, planted_model
from graphs import Graph
from limits_page import hollow, numbers, stated


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return classifier_model(tmp_path_factory.mktemp("limits"))


@pytest.fixture
def look(guarded, model, tmp_path):
    """Runs a model on a photo's bytes. With a `refusal`, that must fail with those words."""

    def run(photo, refusal=None, **options):
        (tmp_path / "photo").write_bytes(photo)
        arguments = "run", model, tmp_path / "photo", "--resize=stretch", "--resample=nearest"
        done = guarded(*arguments, status=1 if refusal else 0, **options)
        assert not refusal or refusal in done.stderr, done.stderr

    return run


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, more=b"", is_whole=True):
    """Black, with a bit for each pixel."""
    header = chunk(b"IHDR", struct.pack(">IIB4x", width, height, 1))
    rows = bytes(height * (1 + (width + 7) // 8) if is_whole else 1)
    return (
        b"\x89PNG\r\n\x1a\n" + header + more + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND")
    )


def jpeg(width, height, **options):
    file = io.BytesIO()
    Image.new("L", (width, height)).save(file, "JPEG", **options)
    return file.getvalue()


def claiming(photo, width, height):
    at = max(photo.find(b"\xff\xc0"), photo.find(b"\xff\xc2")) + 5
    return photo[:at] + struct.pack(">HH", height, width) + photo[at + 4 :]


def test_pixels(look):
    """At the limit the pixels are asked for, which a test cannot afford to give."""
    most = stated("Pixels of a photo")
    side, limit = int(most**0.5), f"the limit is {most // 10**6} million pixels"
    look(png(side, side, is_whole=False), "Not enough image data", memory=2 << 30)
    look(png(side + 1, side, is_whole=False), limit)
    look(png(2**31 - 1, 2**31 - 1, is_whole=False), limit)
    look(claiming(jpeg(8, 8), side + 1, side), limit)
    look(claiming(jpeg(8, 8, progressive=True), 65000, 65000), limit)


def test_sides(look):
    of_png, of_jpeg = numbers("A side of a PNG, and of a JPEG")
    look(png(of_png, 1))
    look(png(of_png + 1, 1), f"the limit is {of_png} pixels a side")
    look(jpeg(of_jpeg, 1))
    look(claiming(jpeg(8, 8), of_jpeg + 1, 1), f"limit of {of_jpeg} pixels a side")


def test_compressed_texts_are_not_unpacked(guarded, model, tmp_path):
    texts = chunk(b"zTXt", b"note\0\0" + zlib.compress(b"x" * 7_000_000)) * 100
    (tmp_path / "p.png").write_bytes(png(8, 8, texts))
    guarded("run", model, tmp_path / "p.png", memory=200 << 20)


def test_scans(look):
    photo = jpeg(8, 8, progressive=True)
    first = photo.index(b"\xff\xda")
    end = photo.index(b"\xff\xc4", first)
    # Without a point transform the first scan is complete, and so may come again.
    scan = photo[first : first + 9] + b"\0" + photo[first + 10 : end]
    most = stated("Scans of a JPEG")
    look(photo[:first] + scan * most + b"\xff\xd9")
    look(photo[:first] + scan * (most + 1) + b"\xff\xd9", f"limit of {most} scans")


def test_large_files(guarded, model, tmp_path):
    photo = hollow(tmp_path / "p.png", stated("A photo's file") + 1, png(8, 8))
    assert "over 1.0 GiB" in guarded("run", model, photo, status=1).stderr
    cache = hollow(tmp_path / "cache", stated("A calibration cache") + 1)
    building = "build", model, "-o", tmp_path / "m.ingot", "--calibration-cache", cache
    assert "over 1 GiB" in guarded(*building, status=1).stderr


def test_label_file(guarded, model, tmp_path):
    most, labels = stated("A label file"), tmp_path / "labels.txt"
    labels.write_text("a\nb\nc\nd\ne\nf".ljust(most))
    running = "run", model, noise_photo(tmp_path), "--labels", labels
    guarded(*running)
    labels.write_text("a\nb\nc\nd\ne\nf".ljust(most + 1))
    assert f"over {most >> 20} MiB" in guarded(*running, status=1).stderr


def test_side_of_an_input(guarded, tmp_path):
    most = stated("A side of a model's picture input")
    running = "run", classifier_model(tmp_path, (1, 3, "h", "w")), noise_photo(tmp_path)
    guarded(*running, f"--size={most}x1", "--resize=stretch")
    assert f"to {most}" in guarded(*running, f"--size={most + 1}x1", status=2).stderr


def test_the_head_may_be_any_output(guarded, tmp_path):
    def run(count, status):
        outputs = [np.zeros((1, 2, 2, 2), np.float32)] * (count - 1) + [np.float32([[0, 0, 9]])]
        running = "run", planted_model(tmp_path, outputs), noise_photo(tmp_path)
        return guarded(*running, "--head=classes", "--json", status=status)

    most = stated("Outputs among which a head is found")
    assert re.search(r'"class_id": (\d+)', run(most, 0).stdout)[1] == "2"
    assert f"finding its head is {most}" in run(most + 1, 1).stderr


def test_columns(guarded, model, tmp_path):
    def run(count, status):
        between = ",x" * (count - 2)
        (tmp_path / "labels.csv").write_text(f"file{between},class\nphoto.png{between},1\n")
        return guarded("eval", model, "--data", tmp_path, status=status)

    noise_photo(tmp_path)
    most = stated("Columns in `eval`'s CSV")
    run(most, 0)
    assert f"limit of {most} columns" in run(most + 1, 1).stderr


def test_batch_sizes(guarded, model):
    most = stated("Sizes in `bench --batch`")
    timing = "bench", model, "--runs=1", "--warmup=0"
    guarded(*timing, "--batch=1" + ",1" * (most - 1))
    assert f"up to {most} sizes" in guarded(*timing, "--batch=1" + ",1" * most, status=2).stderr


def archive(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("images.npy", contents)
    return file.getvalue()


def npy(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def test_arrays_that_claim_more_than_they_hold(guarded, model, tmp_path):
    def refusal(contents):
        (tmp_path / "a.npz").write_bytes(contents)
        building = "build", model, "-o", tmp_path / "m.ingot", "--calibrate", tmp_path / "a.npz"
        return guarded(*building, status=1).stderr

    assert "cut short" in refusal(archive(npy((25 * 10**9,))))
    sound = archive(
        npy((1, 3, 32, 32)) + np.random.default_rng(0).random(3072, np.float32).tobytes()
    )
    start, end = sound.index(b"PK\1\2"), sound.index(b"PK\5\6")
    for size in stated("An .npz file's arrays") * len(sound), 2**32 - 2:
        assert "damaged" in refusal(
            sound[: start + 24] + struct.pack("<I", size) + sound[start + 28 :]
        )
    ending = sound[end : end + 10] + struct.pack("<H", 1000) + sound[end + 12 :]
    assert "damaged" in refusal(sound[:start] + sound[start:end] * 1000 + ending)


def test_runs_of_a_profile(guarded, tmp_path):
    most, model = stated("Runs of a profile"), echo_model(tmp_path, [1])
    assert (
        as_json(guarded("profile", model, f"--runs={most}", "--warmup=0", "--json"))["runs"] == most
    )
    assert (
        f"to {most} runs"
        in guarded("profile", model, f"--runs={most + 1}", "--warmup=0", status=2).stderr
    )


def test_a_trace(guarded, tmp_path):
    """A long name in a loop fills it with few events."""
    most, trace = stated("A trace"), tmp_path / "trace.json"

    def step(_, go, x):
        y = g.Softmax(x)
        g.nodes[-1].name = "n" * 100_000
        return [go, y]

    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.loop(400, True, [g.input(4)], step)))
    done = guarded("profile", tmp_path / "m.onnx", "--runs=1", "--warmup=0", "--trace", trace)
    assert f"ends early, as it reached {most >> 20} MiB" in done.stderr
    assert most < trace.stat().st_size < most * 1.01
    assert json.loads(trace.read_bytes())["traceEvents"]
    trace.unlink()
