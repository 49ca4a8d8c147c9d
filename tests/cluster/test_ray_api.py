"""ingot.ray on a real cluster. Every model's files are deleted before an actor starts."""

import json
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from ray_cluster import free_port

import ingot
from batch_support import write_photos
from cli_support import classifier_model, noise, noise_photo, planted_model, save_model, value
from manual.pages import python_examples

pytestmark = pytest.mark.cluster


def doubler(folder, shape):
    node = helper.make_node("Add", ["x", "x"], ["y"])
    return save_model(folder / "doubler.onnx", [node], [value("x", shape)], [value("y", shape)])


def one_actor(ray):
    return {"compute": ray.data.ActorPoolStrategy(size=1)}


def test_arrays_through_a_fixed_batch(ray, tmp_path):
    path = classifier_model(tmp_path, (4, 3, 32, 32))
    images = np.random.default_rng(0).random((24, 3, 32, 32), np.float32)
    engine = ingot.load(path)
    expected = np.concatenate([engine(images[i : i + 4]) for i in range(0, 24, 4)])
    rows = [{"id": i, "pixels": x, "note": i or None} for i, x in enumerate(images[:23])]
    dataset = ray.data.from_items(rows, override_num_blocks=2)
    scored = ingot.ray.map_batches(dataset, path, inputs="pixels", batch_size=10, **one_actor(ray))
    path.unlink()
    got = sorted(scored.take_all(), key=lambda row: row["id"])
    assert [*got[0]] == ["id", "note", "logits"]
    assert [row["note"] for row in got] == [None, *range(1, 23)]
    np.testing.assert_array_equal([row["logits"] for row in got], expected[:23])


def test_rows_of_several_lengths_on_the_card_that_ray_grants(ray, tmp_path):
    contents = doubler(tmp_path, ["batch", "length"]).read_bytes()

    def make(device, threads):
        assert (device, threads) == ("cuda", 2)
        return ingot.load(contents, device, threads=threads, fallback=False)

    rows = [{"x": np.arange(n, dtype=np.float32)} for n in (3, 1, 5)]
    dataset = ray.data.from_items(rows, override_num_blocks=1)
    options = {"keep_inputs": True, "num_cpus": 2, "num_gpus": 1} | one_actor(ray)
    got = ingot.ray.map_batches(dataset, make, **options).take_all()
    assert [row["y"].tolist() for row in got] == [(2 * row["x"]).tolist() for row in rows]
    assert [len(row["x"]) for row in got] == [3, 1, 5]


def test_an_engine_takes_what_is_granted_over_what_it_had(ray, tmp_path):
    from ingot._ray_models import Parcel

    engine = ingot.load(doubler(tmp_path, [2]), threads=1)
    parcel = Parcel(engine, None)

    @ray.remote
    def device():
        return parcel.open().describe()["device"]

    assert ray.get(device.options(num_cpus=2).remote())["threads"] == 2
    assert ray.get(device.options(num_cpus=0.5).remote())["threads"] == 1
    assert ray.get(device.options(num_gpus=0.5).remote())["name"] == "cuda:0"
    assert ray.get(ray.put(engine))([1, 2]).tolist() == [2, 4]


def test_columns_that_do_not_fit(ray, tmp_path):
    import pyarrow as pa

    from ingot._ray_data import BatchScorer
    from ingot._ray_models import Parcel

    summed = helper.make_node("ReduceSum", ["x"], ["y"], keepdims=0)
    total = save_model(tmp_path / "sum.onnx", [summed], [value("x", ["n"])], [value("y", [])])
    parcels = [Parcel(path, None) for path in (doubler(tmp_path, ["n"]), total)]

    @ray.remote
    def refusal(parcel, *names):
        try:
            BatchScorer(parcel, None, False)(pa.table(dict.fromkeys(names, np.float32([1, 2]))))
        except ingot.InputError as error:
            return str(error)

    assert "no column 'x', only ['a']" in ray.get(refusal.remote(parcels[0], "a"))
    assert "replace the column 'y'" in ray.get(refusal.remote(parcels[0], "x", "y"))
    assert "no row for each" in ray.get(refusal.remote(parcels[1], "x"))


def test_a_file_that_kills_its_worker_is_a_failure(ray, tmp_path):
    import pyarrow as pa

    from ingot._ray_batch import FileScorer, _make_job

    (tmp_path / "fatal.py").write_text(
        "import os, ingot\ningot.decoder('fatal')(lambda *given: os.kill(os.getppid(), 9))"
    )
    flags = [("plugin", str(tmp_path / "fatal.py")), ("head", "fatal")]
    job = _make_job(classifier_model(tmp_path).read_bytes(), str(tmp_path), "", flags)
    names = pa.table({"name": [noise_photo(tmp_path).name.encode(), b"absent.jpg"]})
    lines = ray.get(ray.remote(lambda: FileScorer(job)(names)["line"].to_pylist()).remote())
    fatal, absent = map(json.loads, lines)
    assert fatal["file"] == "photo.png"
    assert "ended twice (Killed)" in fatal["error"]
    assert "No such file" in absent["error"]


def example(marker):
    (block,) = [block for block in python_examples("docs/ray.md").values() if marker in block]
    return block


def test_the_example_of_a_folder(ray, tmp_path, monkeypatch):
    import pyarrow.parquet

    monkeypatch.chdir(tmp_path)
    classifier_model(tmp_path).rename("model.onnx")
    Path("classes.txt").write_text("a\nb\nc\nd\ne\nf\n")
    write_photos(tmp_path / "photos", 5)
    Path("photos/bad.jpg").write_text("no photo")
    exec(example("map_batches(").replace("/mnt", str(tmp_path)), {})
    rows = {row["path"]: row for row in pyarrow.parquet.read_table("results").to_pylist()}
    bad = rows.pop(str(tmp_path / "photos/bad.jpg"))
    assert bad["results"] == []
    assert bad["error"].startswith("the picture")
    classifier = ingot.Classifier("model.onnx", labels="classes.txt", top=3)
    assert len(rows) == 5
    for path, row in rows.items():
        found = [
            {"class_id": r.class_id, "label": r.label, "score": r.score} for r in classifier(path)
        ]
        assert row == {"path": path, "results": found, "error": None}


def detector(folder):
    boxes = np.zeros((1, 300, 6), np.float32)
    boxes[0, 0] = [12, 8, 48, 32, 0.5, 1]
    (folder / "labels.txt").write_text("person\nbus\n")
    made = ingot.Detector(planted_model(folder, boxes), labels=folder / "labels.txt")
    for name in "planted.onnx", "labels.txt":
        (folder / name).unlink()
    return made


BUS = [{"class_id": 1, "label": "bus", "score": 0.5, "box": [12, 8, 48, 32]}]


def test_pictures_as_arrays(ray, tmp_path):
    dataset = ray.data.from_items([{"image": noise(96, 64)}] * 3, override_num_blocks=1)
    scored = ingot.ray.map_batches(dataset, detector(tmp_path), **one_actor(ray))
    assert scored.take_all() == [{"results": BUS, "error": None}] * 3


def test_serve(ray, tmp_path, monkeypatch):
    from ray import serve

    port = free_port()

    def post(route, body):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}{route}", body, 60) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    monkeypatch.chdir(tmp_path)
    doubler(tmp_path, ["n"]).rename("model.onnx")
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    try:
        scope = {}
        exec(example("deployment("), scope)
        got = scope["handle"].remote({"x": np.float32([1, 2])}).result()
        assert got["y"].tolist() == [2, 4]
        assert post("/", b'{"x": [1.5, 3]}') == (200, {"y": [3, 6]})
        for body, cause in (b"{", "not JSON"), (b"[]", "no JSON object"), (b"{}", "'x' is missing"):
            status, reply = post("/", body)
            assert status == 400
            assert cause in reply["error"]

        application = ingot.ray.deployment(detector(tmp_path))
        handle = serve.run(application, name="boxes", route_prefix="/boxes")
        assert handle.remote(noise(96, 64)).result() == BUS
        photo = noise_photo(tmp_path).read_bytes()
        assert post("/boxes", photo) == (200, {"results": BUS})
        assert post("/boxes", photo[:50])[0] == 400
    finally:
        serve.shutdown()
