"""What users stored with a release opens, whole, in every later one."""

import shutil

import numpy as np
import onnx
import pytest
import xxhash
from stored_files import STORED, check_cache, check_engine, digest

import ingot
from graphs import EngineFile

FIRST = STORED / "format-1"
SUMS = {
    folder / name: checksum
    for folder in sorted({FIRST, *STORED.iterdir()})
    for checksum, name in map(str.split, (folder / "SHA256SUMS").read_text().splitlines())
}


def stored(suffix):
    paths = [path for path in SUMS if path.suffix == suffix]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def test_nothing_stored_was_changed_or_removed():
    assert {path: digest(path) for path in STORED.glob("*/*.*")} == SUMS
    assert {EngineFile(path).version for path in FIRST.glob("*.ingot")} == {1}


@stored(".ingot")
def test_engine(path, tmp_path):
    check_engine(path, tmp_path)


@stored(".cache")
def test_cache(path, tmp_path):
    check_cache(path, tmp_path)


def test_a_cache_remembers_how_its_photos_were_scaled(caplog):
    ingot.calibrate(FIRST / "photos.onnx", cache=FIRST / "photos.cache", mean=0, std=1)
    assert caplog.text.count(" 0.5,0.5,0.5") == 2  # The mean and the deviation.


# The checks can fail: each of these takes from a copy what a later reader might overlook.


def copy_of(name, folder):
    shutil.copytree(FIRST, folder / "copy")
    return folder / "copy" / name


def drop_metadata(key):
    def drop(model):
        entries = model.metadata_props
        entries.remove(next(entry for entry in entries if entry.key == key))

    return drop


def drop_node_metadata(model):
    for node in model.graph.node:
        node.ClearField("metadata_props")


def change_a_weight(model):
    tensor = next(t for t in model.graph.initializer if t.dims == [16, 1, 3, 3])
    tensor.raw_data = (np.frombuffer(tensor.raw_data, np.float32) * np.float32(1.01)).tobytes()


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        ("fp32-tuned-with-photo-settings", None, "lost records"),
        ("fp32-tuned-with-photo-settings", drop_metadata("ingot.vision.channels"), "lost metadata"),
        ("fp32-tuned-with-photo-settings", change_a_weight, "Not equal to tolerance"),
        ("bf16", drop_metadata("ingot.precision"), "lost precision"),
        ("fp16", drop_node_metadata, "lost node metadata"),
    ],
)
def test_a_loss_from_an_engine_is_seen(tmp_path, name, harm, message):
    file = EngineFile(path := copy_of(f"{name}.ingot", tmp_path))
    if harm:
        harm(model := onnx.load_model_from_string(file.sections["MODEL"]))
        file.sections["MODEL"] = model.SerializeToString()
    path.write_bytes(file.rebuilt() if harm else file.with_records([]))
    with pytest.raises(AssertionError, match=message):
        check_engine(path, tmp_path)


@pytest.mark.parametrize(
    ("field", "unknown", "message"),
    [
        (b"\x12\x07entropy", b"\x7a\x07entropy", "'method'"),
        (b"\x2a\x80\x02", b"\x7a\x80\x02", "Not equal to tolerance"),  # Sixteen channels' numbers.
    ],
)
def test_a_loss_from_a_cache_is_seen(tmp_path, field, unknown, message):
    path = copy_of("arrays.cache", tmp_path)
    head, body = path.read_bytes()[:16], path.read_bytes()[24:].replace(field, unknown)
    path.write_bytes(head + xxhash.xxh64_intdigest(body).to_bytes(8, "little") + body)
    with pytest.raises(AssertionError, match=message):
        check_cache(path, tmp_path)
