"""`ingot batch` on one machine. tests/cluster has it on Ray."""

import fcntl
import json
import os
import pty
import select
import stat
import subprocess

import numpy as np
import onnxruntime
import pytest

from batch_support import read_results, start_batch, write_photos
from cli_support import as_json, classifier_model, echo_model, file_size_limit, planted_model
from serving import PATIENCE, wait_until


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return classifier_model(tmp_path)


@pytest.fixture
def photos(tmp_path):
    write_photos(tmp_path / "my 照片", 12)
    return tmp_path / "my 照片"


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results.jsonl"


def test_gives_what_run_gives(cli, model, photos, results, tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\nc\nd\ne\nf\n")
    (photos / "notes.txt").write_text("not a photo")
    options = "--labels", "labels.txt", "--top", 2
    done = cli("batch", model, photos, "--workers", 3, *options)
    assert "12 of 12 files" in done.stdout
    assert "skipped 1 stray file" in done.stderr
    got = read_results(results)
    assert len(got) == 12
    ran = as_json(cli("run", model, *(photos / name for name in got), "--json", *options))
    for (name, entry), expected in zip(got.items(), ran["photos"], strict=True):
        del expected["inference_ms"]
        assert entry == expected | {"file": name}


def test_boxes(cli, model, photos, results, tmp_path):
    boxes = np.zeros((1, 300, 6), np.float32)
    boxes[0, 0] = [8, 8, 16, 24, 0.9, 3]
    cli("batch", planted_model(tmp_path, boxes, (1, 3, 32, 40)), photos)
    for entry in read_results(results).values():
        assert [(r["class_id"], r["box"]) for r in entry["results"]] == [(3, [8, 8, 16, 24])]


def test_arrays_agree_with_onnx_runtime(cli, model, results, tmp_path):
    (tmp_path / "arrays").mkdir()
    arrays = np.random.default_rng(0).normal(size=(8, 1, 3, 32, 32)).astype(np.float32)
    for i, array in enumerate(arrays):
        np.save(tmp_path / "arrays" / f"{i}.npy", array)
    np.save(tmp_path / "arrays" / "wide.npy", arrays[0].astype(np.float64))
    assert "add --output-dir" in cli("batch", model, "arrays", status=2).stderr
    options = "--output-dir", "out", "--workers", 4, "--json"
    done = cli("batch", model, "arrays", *options, status=1, umask=0o027)
    (failure,) = as_json(done)["failed"]
    assert failure["file"] == "wide.npy"
    assert "astype('float32')" in failure["error"]
    session = onnxruntime.InferenceSession(model)
    for i, array in enumerate(arrays):
        saved = tmp_path / "out" / f"{i}.npy" / "output_0.npy"
        assert read_results(results)[f"{i}.npy"]["outputs"][0]["file"] == str(saved)
        assert stat.S_IMODE(saved.stat().st_mode) == 0o640
        expected = session.run(None, {"images": array})[0]
        np.testing.assert_allclose(np.load(saved), expected, rtol=1e-4, atol=1e-5)


def test_lists_failures_and_tries_only_them_again(cli, model, photos, results):
    good = (photos / "0/0.jpg").read_bytes()
    (photos / "cut.jpg").write_bytes(good[:200])
    (photos / "gone.png").symlink_to("nowhere")
    done = cli("batch", model, photos, status=1)
    assert [line.split(":")[0] for line in done.stdout.splitlines()[1:]] == [
        "  cut.jpg",
        "  gone.png",
    ]
    assert "cut short" in done.stdout
    assert len(read_results(results)) == 12
    (photos / "cut.jpg").write_bytes(good)
    (photos / "gone.png").unlink()
    summary = as_json(cli("batch", model, photos, "--json"))
    counts = {"files": 13, "resumed": 12, "scored": 1, "left": 0, "failed": []}
    assert summary == {"results": "results.jsonl"} | counts


def test_resumes_after_kills(cli, model, results, tmp_path):
    write_photos(tmp_path / "many", 200)
    options = "many", "--size", "64x64"
    model = classifier_model(tmp_path, (1, 3, "height", "width"))
    cli("batch", model, *options, "-o", "whole.jsonl")
    size = 0
    for _ in range(3):
        with start_batch(model, *options, "--workers", 2) as process:
            wait_until(
                lambda size=size: (
                    (results.exists() and results.stat().st_size > size)
                    or process.poll() is not None
                )
            )
            process.kill()
        size = results.stat().st_size
    cli("batch", model, *options)
    assert read_results(results) == read_results(tmp_path / "whole.jsonl")


def test_resumes_from_any_cut(cli, model, photos, results):
    cli("batch", model, photos, "--workers", 1)
    whole = results.read_bytes()
    line = whole.index(b"\n")
    for size in 0, 1, line, line + 1, line + 30, len(whole) - 1, len(whole):
        results.write_bytes(whole[:size])
        summary = as_json(cli("batch", model, photos, "--workers", 1, "--json"))
        assert summary["resumed"] == whole[:size].count(b"\n")
        assert results.read_bytes() == whole


def test_a_full_disk_stops_it_and_loses_nothing(cli, model, photos, results):
    done = cli("batch", model, photos, status=1, preexec_fn=file_size_limit(1000))
    assert done.stderr.count("cannot write") == 1
    assert "the same command resumes" in done.stderr
    assert as_json(cli("batch", model, photos, "--json"))["resumed"] > 0
    assert len(read_results(results)) == 12


def test_odd_names_are_told_apart(cli, model, photos, results):
    names = [b"\xd5\xd5.jpg", b"\xc6\xac.jpg", b"\xd5\xd6.jpg", b"??.jpg", b'a\n"b".JPG']
    for name in names:
        (photos / os.fsdecode(name)).write_bytes((photos / "0/0.jpg").read_bytes())
        assert as_json(cli("batch", model, photos, "--json"))["scored"] in (1, 13)
    assert {os.fsdecode(name) for name in names} < set(read_results(results))


def test_resumes_only_its_own_results(cli, model, photos, results, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("a\nb\nc\nd\ne\nf\n")
    options = "--labels", labels
    cli("batch", model, photos, *options)
    before = results.read_bytes()
    cli("batch", model.name, photos.name, "--labels", labels.name, "--threads", 1)

    def refusal(*arguments):
        return cli("batch", *arguments, status=1).stderr

    assert "another --labels" in refusal(model, photos)
    assert "another --top" in refusal(model, photos, *options, "--top", 1)
    assert "another folder" in refusal(model, photos / "0", *options)
    with results.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is writing" in refusal(model, photos, *options)
    labels.write_text("f\ne\nd\nc\nb\na\n")
    assert "another --labels" in refusal(model, photos, *options)
    assert "another model" in refusal(classifier_model(tmp_path, (1, 3, 16, 16)), photos, *options)
    (tmp_path / "results.jsonl.job").unlink()
    assert "will not add to" in refusal(model, photos, *options)
    assert "is an input" in refusal(model, photos, "-o", model)
    assert results.read_bytes() == before


def test_results_as_an_editor_saves_them(cli, model, photos, results):
    cli("batch", model, photos)
    text = results.read_text()
    results.write_text(text.replace("\n", "\r\n\r\n"), newline="")
    assert as_json(cli("batch", model, photos, "--json"))["resumed"] == 12
    spoilt = [(start + text).encode() for start in ("\ufeff", "[]\n", "\0" * 9)]
    for saved in text.encode("utf-16"), text.replace("\n", "\r").encode(), *spoilt:
        results.write_bytes(saved)
        assert "line 1 of" in cli("batch", model, photos, status=1).stderr
        assert results.read_bytes() == saved


def test_wrong_usage(cli, model, photos, results, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, status, message in [
        ([], 2, "a model and one folder"),
        (["absent"], 1, "No such file"),
        (["empty"], 1, "has no .jpg"),
        ([photos / "0/0.jpg"], 1, "not a folder"),
        ([photos, "--workers", 0], 2, "--workers"),
        ([photos, "--head", "none"], 2, "add --output-dir"),
        ([photos, "--output-dir", photos / "out"], 2, "lies within"),
        ([photos, "--pipe", "--json"], 2, "does not go with --json"),
        ([photos, "--ray", "auto", "--device", "cuda:1"], 2, "with no number"),
    ]:
        assert message in cli("batch", model, *arguments, status=status).stderr
    cli("batch", echo_model(tmp_path, [4]), photos, status=1)
    assert not results.exists()


def test_ray_names_what_to_install(cli, model, photos):
    environment = os.environ | {"INGOT_PYTHON": "/absent/python"}
    done = cli("batch", model, photos, "--ray", "auto", status=1, env=environment)
    assert "pip install 'PATH[ray]'" in done.stderr
    assert "12 files left" in done.stderr


def test_pipe(cli, model, photos, results):
    cli("batch", model, photos)
    done = cli("batch", model, photos, "--pipe", input="0/3.jpg\0absent.jpg\0")
    scored, absent = map(json.loads, done.stdout.splitlines())
    assert scored == read_results(results)["0/3.jpg"]
    assert "No such file" in absent["error"]
    done = cli("batch", model, photos, "--pipe", input="0/../../x.jpg\0", status=1)
    assert "not a name within" in done.stderr


def test_a_terminal_gets_a_bar(model, photos):
    ours, theirs = pty.openpty()
    with start_batch(model, photos, stderr=theirs, stdout=subprocess.DEVNULL) as process:
        assert process.wait() == 0
    shown = b""
    while b" of 12" not in shown:
        assert select.select([ours], [], [], PATIENCE)[0], shown
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"[##----------------------] file 1 of 12" in shown
