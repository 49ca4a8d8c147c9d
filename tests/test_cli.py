"""The command line itself, and `build`, `inspect` and `bench`."""

import os
import re
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from cli_support import (
    as_json,
    classifier_model,
    echo_model,
    file_size_limit,
    noise_photo,
    save_model,
    value,
)
from libingot import BUILD_DIR

COMMANDS = ["build", "run", "bench", "inspect"]


@pytest.fixture
def model(tmp_path):
    return classifier_model(tmp_path)


def test_version_and_overview(cli):
    assert re.fullmatch(r"ingot \d+\.\d+\.\d+\n", cli("--version").stdout)
    overview = cli("--help").stdout
    assert all(f"\n  {command} " in overview for command in COMMANDS)
    assert cli(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help(cli, command):
    text = cli(command, "--help").stdout
    assert text.startswith(f"Usage: ingot {command} MODEL")
    for flag in ["device", "no-fallback", "threads", "precision", "shape", "optimize", "json"]:
        assert f"  --{flag} " in text
    assert max(map(len, text.splitlines())) <= 100
    assert cli("help", command).stdout == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cast MODEL", "there is no command 'cast'"),
        ("inspect", "inspect needs a MODEL"),
        ("inspect MODEL extra", "did not expect 'extra'"),
        ("inspect MODEL --thread=2", "no option --thread;"),
        ("inspect MODEL --threads", "--threads needs a value"),
        ("inspect MODEL --threads --json", "--threads needs a value"),
        ("inspect MODEL --threads many", "many"),
        ("inspect MODEL --device abacus", "abacus"),
        ("inspect MODEL --precision fp7", "fp7"),
        ("inspect MODEL --json=yes", "--json takes no value"),
        ("build MODEL", "-o ENGINE.ingot"),
        ("build MODEL -o e.ingot --batch 0", "--batch takes a whole number, 1 or more"),
        ("build MODEL -o e.ingot --mean 1,2", "--mean takes one number or three"),
        ("bench MODEL --batch 1,,2", "such as 1,2,4,8"),
        ("bench MODEL --batch 1,2,", "such as 1,2,4,8"),
        ("bench MODEL --duration 2s", "a number of seconds"),
        ("run MODEL", "run needs photos, or --input"),
        ("run MODEL a.jpg --input x.npy", "not both"),
        ("run MODEL x.npy --top 3", "--top is for photos"),
        ("run MODEL a.jpg --draw out.gif", "end the name with .jpg or .png"),
        ("run MODEL a.jpg --threshold 0,5", "--threshold takes a number from 0 to 1"),
        ("run MODEL a.jpg --head yolo", "one of classes, yolov5,"),
    ],
)
def test_wrong_usage(cli, model, line, message):
    words = [model if word == "MODEL" else word for word in line.split()]
    done = cli(*words, status=2, cwd=model.parent)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("command", [["inspect"], ["bench"], ["build", "-o", "e.ingot"]])
def test_missing_model(cli, tmp_path, command):
    assert "absent.onnx" in cli(*command, "absent.onnx", status=1, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_lost_standard_output_is_a_failure(model):
    with open("/dev/full", "w") as full:
        command = [BUILD_DIR / "ingot", "inspect", model]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert "standard output: No space left on device" in done.stderr


# ---- inspect ----


def test_inspect(cli, tmp_path):
    model = classifier_model(tmp_path, ("n", 3, "height", "width"))
    assert "which --shape declares" in cli("inspect", model).stdout
    text = cli("inspect", model, "--shape", "images=2x3x40x48", "--layers").stdout
    assert "images  float32 [n, 3, height, width], prepared for [2, 3, 40, 48]" in text
    assert re.search(r"a run needs [\d.]+ \w+ more", text)
    assert "head classes" in text
    assert "size 48x40" in text
    assert re.search(r"\d+  \w*Conv .* conv\n", text)


def test_common_options_reach_the_engine(cli, model):
    report = as_json(
        cli("inspect", model, "--json", "--threads=1", "--optimize", 0, "--no-fallback")
    )
    assert (report["device"]["threads"], report["optimize"]) == (1, 0)
    assert report["inputs"][0]["shape"] == [1, 3, 32, 32]


def test_fallbacks_are_named_as_the_report_has_them(cli, tmp_path):
    pads = {"pads": np.array([0, 1, 0, 1], np.int64)}
    node = helper.make_node("Pad", ["x", "pads"], ["y"], "mirror", mode="reflect")
    inputs, outputs = [value("x", [2, 4], np.float64)], [value("y", [2, 6], np.float64)]
    model = save_model(tmp_path / "pad.onnx", [node], inputs, outputs, pads)
    assert as_json(cli("inspect", model, "--json"))["layers"][0]["fallback"]
    for done in cli("inspect", model), cli("build", model, "-o", tmp_path / "pad.ingot"):
        assert "'mirror' (Pad) runs on the reference kernel" in done.stdout
        assert "Photos" not in done.stdout


# ---- build ----


def test_built_engine_agrees_with_onnxruntime(cli, model, tmp_path):
    engine = tmp_path / "any.name"
    done = cli("build", model, "-o", engine)
    assert "tuning" in done.stderr
    assert "a run needs" in done.stdout
    rewrites = as_json(cli("inspect", model, "--json"))["rewrites"]
    assert rewrites
    assert all(rewrite["description"] in done.stdout for rewrite in rewrites)
    report = as_json(cli("inspect", engine, "--json"))
    assert (report["format"], report["tuning"]) == ("ingot", "tuned")

    x = np.random.default_rng(0).normal(size=(1, 3, 32, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    cli("run", engine, "--input", f"images={tmp_path}/x.npy", "--output-dir", tmp_path)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"images": x})
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), expected, atol=1e-5)


def test_build_untuned_for_a_batch(cli, model, tmp_path):
    engine = tmp_path / "e.ingot"
    report = as_json(cli("build", model, "-o", engine, "--no-tune", "--batch", 4, "--json"))
    assert (report["tuning"], report["file_bytes"]) == ("none", engine.stat().st_size)
    assert report["settings"]["head"] == "classes"
    assert as_json(cli("bench", engine, "--runs", 1, "--json"))["results"][0]["batch"] == 4


def test_build_stores_photo_options(cli, tmp_path):
    model, engine = classifier_model(tmp_path, (1, 3, "h", "w")), tmp_path / "e.ingot"
    labels, photo = tmp_path / "labels.txt", noise_photo(tmp_path)
    labels.write_text("\n".join("abcdeé"))
    flags = [
        "--labels",
        labels,
        "--size",
        "48x40",
        "--resize",
        "stretch",
        "--mean",
        "0.5",
        "--top",
        6,
    ]
    expected = as_json(cli("run", model, photo, "--json", *flags))["photos"][0]["results"]
    report = as_json(cli("build", model, "-o", engine, "--json", "--no-tune", *flags))
    assert report["inputs"][0]["prepared_shape"] == [1, 3, 40, 48]
    labels.unlink()

    stored = as_json(cli("run", engine, photo, "--json"))
    assert stored["photos"][0]["results"] == expected
    assert (
        "stored in the engine: size, resize, mean, top, labels" in stored["settings"]["description"]
    )
    assert (
        as_json(cli("run", engine, photo, "--json", "--top", 2))["photos"][0]["results"]
        == expected[:2]
    )


def test_build_refuses_photo_options_that_do_not_fit(cli, model, tmp_path):
    done = cli("build", model, "-o", tmp_path / "e.ingot", "--head", "yolov5", status=1)
    assert "head yolov5 reads BxNx(5+C), but the model gives 1x6" in done.stderr
    assert list(tmp_path.iterdir()) == [model]


def test_build_never_replaces_what_is_not_its_own(cli, model, tmp_path):
    before = model.read_bytes()
    (tmp_path / "link").symlink_to(model)
    os.mkfifo(tmp_path / "pipe")
    for path, message in [
        (model, "it is an input of this command"),
        (tmp_path / "link", "it is an input of this command"),
        (tmp_path / "pipe", "a device or a pipe"),
        (tmp_path, "it is a folder"),
        (tmp_path / "absent" / "e.ingot", "create its folder first"),
    ]:
        assert message in cli("build", model, "-o", path, status=1).stderr
    assert model.read_bytes() == before


def test_full_disk_keeps_the_old_engine(cli, model, tmp_path):
    engine = tmp_path / "e.ingot"
    engine.write_text("old")
    done = cli("build", model, "-o", engine, "--no-tune", status=1, preexec_fn=file_size_limit(512))
    assert "e.ingot" in done.stderr
    assert "File too large" in done.stderr
    assert engine.read_text() == "old"
    assert set(tmp_path.iterdir()) == {model, engine}


# ---- bench ----


def test_bench_gives_one_result_at_the_models_shape(cli, tmp_path):
    model = classifier_model(tmp_path, (3, 3, 32, 32))
    summary = as_json(cli("bench", model, "--runs", 7, "--warmup", 0, "--json"))
    (result,) = summary["results"]
    assert (result["batch"], result["runs"], result["shapes"]) == (3, 7, {"images": [3, 3, 32, 32]})
    times = [result[f"{name}_ms"] for name in ["min", "median", "p90", "p95", "p99", "max"]]
    assert times == sorted(times)
    assert result["items_per_second"] == pytest.approx(3000 / result["median_ms"], rel=1e-4)
    assert min(result["weight_bytes"], result["context_bytes"]) > 0
    assert result["peak_resident_bytes"] > result["weight_bytes"] + result["context_bytes"]
    assert "recommended_batch" not in summary


def test_bench_sweeps_a_model_exported_with_batch_one(cli, model):
    summary = as_json(cli("bench", model, "--batch", "1,4,2", "--duration", 0.02, "--json"))
    assert [result["shapes"]["images"][0] for result in summary["results"]] == [1, 4, 2]
    rates = {result["batch"]: result["items_per_second"] for result in summary["results"]}
    enough = [batch for batch, rate in rates.items() if rate >= 0.9 * max(rates.values())]
    assert summary["recommended_batch"] == min(enough)
    lines = cli("bench", model, "--batch", "1,2", "--runs", 2, "--warmup", 0).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["batch", "1", "2"]
    assert re.match("Little is gained past batch 1|Throughput is still rising at batch 2", lines[4])


def test_bench_names_the_node_that_forbids_a_batch(cli, tmp_path):
    node = helper.make_node("Squeeze", ["x", "axes"], ["y"], "drop_batch")
    axes = {"axes": np.array([0], np.int64)}
    model = save_model(tmp_path / "m.onnx", [node], [value("x", [1, 4])], [value("y", [4])], axes)
    done = cli("bench", model, "--batch", "1,2", "--runs", 1, "--json", status=1)
    assert "drop_batch" in done.stderr
    assert [result["batch"] for result in as_json(done)["results"]] == [1]
    assert "drop_batch" in as_json(done)["error"]


def test_bench_asks_for_undeclared_axes(cli, tmp_path):
    model = echo_model(tmp_path, ["batch", "length"], np.int64)
    assert "--shape x=1x?" in cli("bench", model, status=1).stderr
    done = cli("bench", model, "--shape", "x=1x9", "--batch", 2, "--runs", 1, "--json")
    assert as_json(done)["results"][0]["shapes"] == {"x": [2, 9]}


def test_bench_uses_ones_or_the_given_input(cli, tmp_path):
    node = helper.make_node("Gather", ["table", "ids"], ["y"], "look_up")
    inputs, outputs = [value("ids", ["n", 3], np.int64)], [value("y", ["n", 3, 4])]
    table = {"table": np.ones((2, 4), np.float32)}
    model = save_model(tmp_path / "m.onnx", [node], inputs, outputs, table)
    quick = ["bench", model, "--runs", 1, "--warmup", 0, "--json"]
    assert as_json(cli(*quick))["results"][0]["shapes"] == {"ids": [1, 3]}
    np.save(tmp_path / "ids.npy", np.zeros((2, 3), np.int64))
    done = cli(*quick, "--input", tmp_path / "ids.npy", "--batch", "1,5")
    assert [result["shapes"]["ids"] for result in as_json(done)["results"]] == [[1, 3], [5, 3]]
    np.save(tmp_path / "ids.npy", np.full((2, 3), 7, np.int64))
    assert "look_up" in cli(*quick, "--input", tmp_path / "ids.npy", status=1).stderr
