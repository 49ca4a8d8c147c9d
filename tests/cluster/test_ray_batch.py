"""`ingot batch --ray` on a real cluster. The last test kills the second node."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from batch_support import read_results, start_batch, write_photos
from cli_support import as_json, classifier_model
from serving import wait_until

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def workers(node):
    found = []
    for process in node.processes():
        with suppress(psutil.Error):
            found += [process] * ("--pipe" in process.cmdline())
    return found


def line_count(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


DECODER = """
import numpy as np, ingot

@ingot.decoder("strongest")
def strongest(outputs, width, height):
    (features,) = outputs.values()
    return np.float32([[0, 0, width, height]]), [0.5], [features.argmax()]
"""


def test_options_mean_what_they_do_locally(cli, cluster, tmp_path):
    write_photos(tmp_path / "my 照片", 6)
    (tmp_path / "my 照片/0/1.jpg").rename(tmp_path / "my 照片" / os.fsdecode(b"\xd5\xd5.jpg"))
    (tmp_path / "my 照片/bad.jpg").write_text("no photo")
    Path("labels.txt").write_text("".join(f"类 {i}\n" for i in range(16)), "utf-16")
    Path("decoder.py").write_text(DECODER)
    model = classifier_model(tmp_path, (1, 3, "height", "width"))
    command = ["batch", model, "my 照片", "--json", "--labels", "labels.txt", "--outputs", "flat"]
    command += ["--plugin", "decoder.py", "--head", "strongest", "--shape", "images=1x3x48x56"]
    command += ["--precision", "fp16", "--keep", "fp32:conv", "--output-dir", "out"]
    local = as_json(cli(*command, status=1))
    expected = read_results(Path("results.jsonl"))
    assert expected["0/5.jpg"]["results"][0]["label"].startswith("类")
    array = np.load("out/0/5.jpg/output_0.npy")
    os.unlink("out/0/5.jpg/output_0.npy")
    Path("results.jsonl").write_text(json.dumps(expected["0/0.jpg"]) + '\n{"file": "0/5')

    on_ray = as_json(cli(*command, "--ray", cluster.address, "--workers", 1, status=1))
    assert on_ray == local | {"resumed": 1, "scored": 5}
    assert read_results(Path("results.jsonl")) == expected
    np.testing.assert_array_equal(np.load("out/0/5.jpg/output_0.npy"), array)


def test_refusals(cli, cluster, tmp_path):
    write_photos(tmp_path / "photos", 2)
    command = "batch", classifier_model(tmp_path), "photos", "--ray"
    done = cli(*command, cluster.address, "--threads", 3, status=1)
    assert "no node of the cluster has 3 CPUs" in done.stderr
    done = cli(*command, cluster.address, "--device", "opencl:99", "--workers", 1, status=1)
    assert "ingot: on the node 127.0.0.1:" in done.stderr
    assert "Traceback" not in done.stderr
    assert "2 files left" in done.stderr


def test_ten_thousand_photos_while_a_node_is_killed(cli, cluster, tmp_path):
    write_photos(tmp_path / "photos", 10_000)
    model, results = classifier_model(tmp_path, (1, 3, 64, 64)), Path("results.jsonl")
    cli("batch", model, "photos", "-o", "local.jsonl")
    head, doomed = cluster.nodes

    command = model, "photos", "--ray", cluster.address, "--json"
    with start_batch(*command, stdout=subprocess.PIPE) as process:
        try:
            # The head is held up, so that the other node surely has work, done and undone.
            (held,) = wait_until(lambda: workers(head), "the head's worker")
            held.suspend()
            before = line_count(results)
            victims = wait_until(lambda: workers(doomed), "the other node's workers")
            wait_until(lambda: line_count(results) > before + 2000, "that node's results")
            victims[0].suspend()
            doomed.kill()
            at_the_kill = line_count(results)
            held.resume()
            summary = json.loads(process.communicate(timeout=400)[0])
        finally:
            process.kill()

    print(f"the node was killed at {at_the_kill} results")
    assert at_the_kill < 9000
    assert (process.returncode, summary["scored"], summary["failed"]) == (0, 10_000, [])
    assert line_count(results) == 10_000
    assert read_results(results) == read_results(Path("local.jsonl"))
