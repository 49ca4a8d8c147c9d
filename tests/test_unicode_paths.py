"""Spaces and Chinese characters in every path and name, with no locale."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import scenes
from cli_support import as_json, noise_photo
from graphs import oracle
from plugin_support import PLUGIN, CustomGraph
from python_support import write_script
from serving import Server, infer, write_adder
from text_samples import SAMPLES, furnish

MODEL, PHOTO = "分类 模型.onnx", "照片 1.png"
X = np.linspace(-1, 1, 3072, dtype=np.float32).reshape(1, 3, 32, 32)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A folder whose path has over 255 bytes, as Chinese names soon do."""
    folder = tmp_path / ("我的 项目" * 12) / ("第二 版本" * 12)
    (folder / "临时 文件").mkdir(parents=True)
    for name in [name for name in os.environ if name.startswith(("LC_", "PYTHONUTF8"))]:
        monkeypatch.delenv(name)
    for name in ("LANG", "LC_ALL"):
        monkeypatch.setenv(name, "C")
    monkeypatch.setenv("INGOT_PYTHON", os.environ.get("INGOT_PYTHON", sys.executable))
    monkeypatch.setenv("TMPDIR", str(folder / "临时 文件"))
    furnish(folder)
    weights = {"save_as_external_data": True, "location": "权重 文件.data", "size_threshold": 0}
    onnx.save(onnx.load(folder / "classifier.onnx"), folder / MODEL, **weights)
    (folder / "校准 照片").mkdir()
    noise_photo(folder / "校准 照片", name=PHOTO)
    np.save(folder / "输入 1.npy", X)
    return folder


def assert_logits(home, logits, tolerance=1e-4):
    wanted = oracle((home / "classifier.onnx").read_bytes())({"images": X})["logits"]
    np.testing.assert_allclose(np.reshape(logits, wanted.shape), wanted, atol=tolerance)


def test_building_and_running(cli, home):
    engine, cache, again = home / "引擎 1.ingot", home / "校准 缓存", home / "引擎 2.ingot"
    shutil.copy(home / "labels.txt", home / "类别 名称.txt")
    flags = "--no-tune", "--labels", home / "类别 名称.txt"
    calibrating = "--calibrate", home / "校准 照片", "--save-calibration", cache
    built = as_json(cli("build", home / MODEL, "-o", engine, *flags, *calibrating, "--json"))
    assert built["engine"] == str(engine)
    cli("build", home / MODEL, "-o", again, *flags, "--calibration-cache", cache)
    assert again.read_bytes() == engine.read_bytes()

    cli("export", home / MODEL, "-o", home / "导出 模型.onnx")
    arrays = f"--input=images={home / '输入 1.npy'}", "--output-dir", home / "输出 目录"
    (output,) = as_json(cli("run", home / "导出 模型.onnx", *arrays, "--json"))["outputs"]
    assert output["file"] == str(home / "输出 目录/output_0.npy")
    assert_logits(home, np.load(output["file"]))

    done = cli("run", engine, home / PHOTO, home / "b.png", "--draw", home / "标注 图.png")
    assert "猫" in done.stdout
    assert (home / "标注 图_1.png").stat().st_size


def test_reports(cli, home):
    model, page = home / MODEL, home / "报告 页.html"
    for command in [
        ["inspect"],
        ["bench", "--runs=1", "--input", f"images={home / '输入 1.npy'}"],
        ["profile", "--runs=1", "--trace", home / "时间 线.json"],
        ["compare", model, "--samples", home / "输入 1.npy"],
    ]:
        cli(command[0], model, *command[1:], "--threads=1", "--html", page)
        assert MODEL in page.read_text("utf-8"), command[0]
        page.unlink()
    assert json.loads((home / "时间 线.json").read_bytes())
    data = "--data", home / "classes.csv", "--labels", home / "labels.txt"
    (result,) = as_json(cli("eval", model, *data, "--json"))["results"]
    assert (result["model"], result["top1"]) == (str(model), pytest.approx(1 / 3, abs=1e-5))


@pytest.mark.parametrize("command", [["run"], ["eval", "--data"]])
def test_a_message_has_the_whole_path(cli, home, command):
    missing = home / "没有 这个.png"
    said = cli(command[0], home / MODEL, *command[1:], missing, status=1).stderr
    assert str(missing) in said


def test_a_message_with_little_room_keeps_the_end_of_the_path(cli, home):
    (home / "yolo/boxes.txt").write_text("0 1 2")
    said = cli("eval", home / "planted.onnx", "--data", home / "yolo", status=1).stderr
    assert "版本/yolo/boxes.txt', line 1" in said
    ends = home / "planted.onnx", home / PHOTO, "--jsonl", home / "没有 这个/结果.jsonl"
    assert "/没有 这个/结果.jsonl'" in scenes.run(*ends, status=1).stderr
    (home / "labels.csv").write_text(f"b.png,x{'猫' * 100}", "utf-8")
    assert "猫' is not" in cli("eval", home / MODEL, "--data", home, status=1).stderr


def test_batch(cli, home):
    photos, results = home / "校准 照片", home / "结果 1.jsonl"
    (photos / "子 目录").mkdir()
    (photos / "子 目录/损坏 1.jpg").write_text("no photo")
    scoring = "batch", home / "planted.onnx", photos, "-o", results
    assert "子 目录/损坏 1.jpg" in cli(*scoring, status=1).stdout
    noise_photo(photos / "子 目录", name="损坏 1.jpg")
    cli(*scoring)
    entries = map(json.loads, results.read_text("utf-8").splitlines())
    labels = [(entry["file"], entry["results"][0]["label"]) for entry in entries]
    assert labels == [
        (PHOTO, "猫"),
        ("子 目录/损坏 1.jpg", "猫"),
    ]  # The first is from the first run.

    (home / "数组 目录").mkdir()
    np.save(home / "数组 目录/输入 1.npy", X)
    results, outputs = home / "结果 2.jsonl", home / "输出 目录"
    cli("batch", home / MODEL, home / "数组 目录", "-o", results, "--output-dir", outputs)
    assert_logits(home, np.load(outputs / "输入 1.npy/output_0.npy"))


def test_doctor(cli, home):
    def report(model):
        return as_json(cli("doctor", home / model, "--device=cpu", "--no-self-test", "--json"))

    assert [tried["fits"] for tried in report(MODEL)["models"]] == [True]
    (home / "权重 文件.data").unlink()
    problems = [finding["problem"] for finding in report(MODEL)["findings"]]
    assert any("权重 文件.data" in problem for problem in problems), problems


def test_vendors_commands(cli, home):
    X.tofile(raw := home / "输入 1.bin")
    quickly = "--builderOptimizationLevel=0", "--duration=0", "--warmUp=0", "--device=cpu"
    files = f"--saveEngine={home / '引擎 1.plan'}", f"--exportOutput={home / '输出 1.json'}"
    cli("trtexec", f"--onnx={home / MODEL}", f"--loadInputs=images:{raw}", *files, *quickly)
    assert_logits(home, json.loads((home / "输出 1.json").read_bytes())[0]["values"])
    flags = "--precision_mode=force_fp32", "--device=cpu"
    cli("atc", f"--model={home / MODEL}", f"--output={home / '离线 模型'}", *flags)
    files = "--model", home / "离线 模型.om", "--input", raw, "--output", home / "输出 目录"
    cli("msame", *files, "--device=cpu")
    (written,) = (home / "输出 目录").glob("*/*")
    assert written.name == "离线 模型_output_0.bin"
    assert_logits(home, np.fromfile(written, np.float32))


@pytest.mark.usefixtures("_plugin_python")
def test_plugins(cli, home):
    shutil.copy(PLUGIN, home / "插件 1.so")
    (home / "插件 2.py").write_text(
        "import ingot\n@ingot.kernel('test::Next')\ndef 加一(x):\n    return x + 1\n", "utf-8"
    )
    g = CustomGraph()
    model = g.model(g.custom("Next", g.custom("Scale", g.input(*X.shape))))
    (home / MODEL).write_bytes(model)
    plugins = "--plugin", home / "插件 1.so", "--plugin", home / "插件 2.py"
    cli("run", home / MODEL, home / "输入 1.npy", *plugins, "--output-dir", home)
    np.testing.assert_allclose(np.load(home / "output_0.npy"), 2 * X + 1, atol=1e-6)


def test_serving_a_repository(cli, home):
    repository = home / "模型 仓库"
    cli("tune", home / MODEL, "-o", repository / "调优 模型", "--budget=1", "--max-batch=1")
    config = "name: '加法 器' default_model_filename: '模型 1.onnx'"
    adder = write_adder(repository, "加法 器") / "1"
    (adder / "model.onnx").rename(adder / "模型 1.onnx")
    (adder.parent / "config.pbtxt").write_text(config, "utf-8")
    script = "def execute(self, requests): return [respond(y=x_of(r) + 1) for r in requests]"
    write_script(repository, "脚本 模型", script)
    flags = "--device=cpu", "--model-control-mode=explicit", "--load-model=*"
    ones = np.ones((1, 4), np.float32)
    with Server(repository, *flags) as server:
        for protocol in "http", "grpc":
            with server.client(protocol) as client:
                client.unload_model("加法 器")
                assert not client.is_model_ready("加法 器")
                client.load_model("加法 器")
                for name, x in ("加法 器", ones), ("脚本 模型", ones[0]):
                    np.testing.assert_equal(infer(client, name, {"x": x}).as_numpy("y"), x + 1)
                assert_logits(home, infer(client, "调优 模型", {"images": X}).as_numpy("logits"))
        names = {row["name"] for row in server.json("/v2/repository/index", {})}
        assert names == {"加法 器", "脚本 模型", "调优 模型"}
        assert 'model="加法 器"' in server.metrics()


def test_serving_one_file(home):
    with Server(home / MODEL, "--device=cpu") as server, server.client("grpc") as client:
        assert_logits(home, infer(client, "分类 模型", {"images": X}).as_numpy("logits"))


def test_video(home):
    clip = scenes.encode(home / "大门 录像.mp4", scenes.crossing(3))
    finder = scenes.square_finder(home / "检测 模型.onnx")
    outputs = "--jsonl", home / "结果 1.jsonl", "--mot", home / "轨迹 1.txt", "--track"
    scenes.run(finder, clip, home / "校准 照片", *outputs, "-o", home / "标注 录像.mp4")
    frames = scenes.records((home / "结果 1.jsonl").read_text("utf-8"))
    assert sorted(frame["stream"] for frame in frames) == ["大门-录像"] * 3 + ["校准-照片"]
    assert (home / "轨迹 1_0.txt").read_text()
    assert len(scenes.decode(home / "标注 录像_0.mp4")) == 3
    (home / "现场 配置.ini").write_text(SAMPLES["site.ini"], "utf-8")
    assert [frame["stream"] for frame in scenes.frames_of(home / "现场 配置.ini")] == ["大门"]


PYTHON_PROGRAM = """
import pickle, numpy as np, ingot
from pathlib import Path
home = Path(__file__).parent
model, photo = home / "分类 模型.onnx", home / "照片 1.png"
ingot.load(model).save(home / "引擎 1.ingot")
engine = pickle.loads(pickle.dumps(ingot.load(str(home / "引擎 1.ingot"))))
np.save(home / "输出 1.npy", engine(np.load(home / "输入 1.npy")))
ingot.calibrate(model, home / "校准 照片", save_cache=home / "校准 缓存")
ingot.calibrate(model, cache=home / "校准 缓存").export(home / "导出 模型.onnx")
results = ingot.Detector(home / "planted.onnx")(photo)
results.save(home / "标注 图.jpg")
(frame,) = ingot.video(home / "planted.onnx", {"大门": home / "校准 照片"})
print(results[0].label, frame.stream, frame.objects[0].label)
"""


def test_python(home):
    (home / "程序 1.py").write_text(PYTHON_PROGRAM, "utf-8")
    done = subprocess.run([sys.executable, home / "程序 1.py"], capture_output=True, check=False)
    assert done.stdout.decode() == "猫 大门 猫\n", done.stderr.decode(errors="replace")
    assert_logits(home, np.load(home / "输出 1.npy"))
    assert (home / "导出 模型.onnx").exists()
    assert (home / "标注 图.jpg").exists()
