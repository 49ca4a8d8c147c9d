"""Every text format gives one result, however it was saved. docs/text-files.md has the rules."""

import json
import re

import numpy as np
import pytest

import ingot
import scenes
from cli_support import as_json
from config_support import check, parse_json, parse_text
from graphs import EngineFile
from serving import Server, write_echo
from text_samples import NAMES, SAMPLES, furnish


def windows(text):
    return text.replace("\n", "\r\n")


def comments_in_gbk(text):
    lines = text.splitlines(keepends=True)
    return b"".join(line.encode("gbk" if line.startswith("#") else "utf-8") for line in lines)


# Each form has several changes at once, which keeps the number of runs small.
FORMS = {
    "Notepad": lambda text: windows(text).rstrip().encode("utf-8-sig"),
    "PowerShell": lambda text: windows(text).encode("utf-16"),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", " \t\n\n")).encode(),
    "old Mac, GBK comments": lambda text: comments_in_gbk(text).replace(b"\n", b"\r"),
    "joined": lambda text: ("\ufeff" + text.replace("\n", "\n\ufeff") + "\x1a").encode("utf-32-be"),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def result_of_every_form(path, read, more=()):
    """What `read` gives for the sample of that name, which it must give for every form too."""
    text = SAMPLES[path.name]
    path.write_text(text, "utf-8")
    wanted = read()
    others = {form: save(text) for form, save in FORMS.items()} | dict(more)
    for form, contents in others.items():
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        assert read() == wanted, form
    return wanted


@pytest.mark.parametrize("name", ["labels.txt", "labels.json"])
def test_labels(folder, name):
    def read():
        results = ingot.Classifier("classifier.onnx", labels=name, top=6)("b.png")
        return [found.label for found in sorted(results, key=lambda found: found.class_id)]

    assert result_of_every_form(folder / name, read, {"one line": ";".join(NAMES)}) == NAMES


def test_classes_in_csv(folder):
    def read():
        (score,) = ingot.evaluate("classifier.onnx", data="classes.csv", labels="labels.txt")
        return score.top1

    text = SAMPLES["classes.csv"]
    more = {
        "semicolons": "sep=;\n" + text.replace(",", ";"),
        "tabs, capitals": text.replace(",", "\t").replace("file\tclass", "FILE\tCLASS"),
        "quoted": re.sub("[^,\n]+", r'"\g<0>"', text),
    }
    # The model says "bus" of all three photos, which is class 3.
    assert result_of_every_form(folder / "classes.csv", read, more) == pytest.approx(1 / 3)


@pytest.mark.parametrize(("name", "data"), [("yolo/boxes.txt", "yolo"), ("coco.json", "coco.json")])
def test_boxes(folder, name, data):
    score = result_of_every_form(
        folder / name, lambda: ingot.evaluate("planted.onnx", data=data)[0].map50
    )
    assert score == pytest.approx((1 + 51 / 101) / 2)  # One of the second class's two is found.


def test_keep_rules_in_the_program_and_in_python(cli, folder):
    def read():
        cli("export", "classifier.onnx", "--precision=fp16", "--keep=keep.json", "-o", "a.onnx")
        ingot.load("classifier.onnx", precision="fp16", keep="keep.json").export("b.onnx")
        return {(folder / name).read_bytes() for name in ("a.onnx", "b.onnx")}

    ingot.load("classifier.onnx", precision="fp16", keep=["fp32:conv", "fp32:MatMul"]).export("c")
    commented = """// The "first" layer's
    {'conv': 'fp32', /* "relu": "fp32", */ "MatMul": "fp32",  // The last
    } // The end"""
    wanted = {(folder / "c").read_bytes()}
    assert result_of_every_form(folder / "keep.json", read, {"comments": commented}) == wanted


def test_a_keep_pattern_is_not_taken_for_a_comment(cli, folder):
    (folder / "keep.json").write_text("""{"/*a,}'*///": "fp32", 'b"': "fp32"}""")
    said = cli("inspect", "classifier.onnx", "--keep=keep.json", status=1).stderr
    with pytest.raises(ingot.ArgumentError) as raised:
        ingot.load("classifier.onnx", keep="keep.json")
    assert "/*a,}'*///" in said and "/*a,}'*///" in str(raised.value)


def test_tensorrt_cache(folder):
    def read():
        engine = ingot.calibrate("classifier.onnx", cache="tensorrt.cache")
        assert "IntegerConv" in [layer["op"] for layer in engine.describe()["layers"]]
        return engine(np.linspace(-1, 1, 3072, dtype=np.float32).reshape(1, 3, 32, 32)).tolist()

    capitals = re.sub(": .*", lambda digits: digits[0].upper(), SAMPLES["tensorrt.cache"])
    result_of_every_form(folder / "tensorrt.cache", read, {"capitals": capitals})


@pytest.mark.parametrize(
    ("flag", "name"), [("--insert_op_conf", "aipp.cfg"), ("--keep_dtype", "keep_dtype.cfg")]
)
def test_files_for_atc(cli, folder, flag, name):
    def build(*flags):
        cli("atc", "--model=classifier.onnx", "--output=net", "--device=cpu", *flags)
        return EngineFile(folder / "net.ingot").sections["MODEL"]

    assert result_of_every_form(folder / name, lambda: build(f"{flag}={name}")) != build()


def test_config_pbtxt(tmp_path):
    text = SAMPLES["config.pbtxt"]
    models, _ = check(tmp_path, {f"m{i}": save(text) for i, save in enumerate(FORMS.values())})
    configs = [parse_json(model["config"]) for model in models.values()]
    assert configs == [parse_text(text)] * len(FORMS)


def test_labels_and_keys_of_the_server(tmp_path):
    config = "output { name: 'y' data_type: TYPE_FP32 dims: 6 label_filename: 'labels.txt' }"
    for number, save in enumerate(FORMS.values()):
        model = write_echo(tmp_path, f"m{number}", shape=[6], config=config)
        (model / "labels.txt").write_bytes(save(SAMPLES["labels.txt"]))
    keys = "# 密钥\n" + "".join(f"key{number}\n" for number in range(len(FORMS)))
    (tmp_path / "keys").write_bytes(FORMS["joined"](keys))
    x = {"name": "x", "datatype": "FP32", "shape": [6], "data": [6, 5, 4, 3, 2, 1]}
    body = {"inputs": [x], "outputs": [{"name": "y", "parameters": {"classification": 6}}]}
    with Server(tmp_path, "--device=cpu", "--api-key-file", tmp_path / "keys") as server:
        for number, form in enumerate(FORMS):
            headers = {"X-API-Key": f"key{number}"}
            (output,) = server.json(f"/v2/models/m{number}/infer", body, headers=headers)["outputs"]
            assert [found.split(":")[2] for found in output["data"]] == NAMES, form


def in_capitals(text):
    text = re.sub(r"(?m)^\[[\w-]+|^(line-crossing-|[\w-]+)", lambda key: key[0].upper(), text)
    return re.sub("hevc|true|strict", lambda value: value[0].upper(), text)


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("site.ini", '"name": "Door"'),
        ("nvinfer.txt", '"pre-cluster-threshold": 0.3'),
        ("application.txt", '"track": true'),
        ("analytics.txt", '"name": "East"'),
    ],
)
def test_video_settings(folder, name, sign):
    def read(contents):
        (folder / name).write_bytes(contents)
        others = ["planted.onnx", "b.png"] * (name == "analytics.txt")
        return scenes.run(*others, "-c", name, "--check").stdout

    wanted = read(SAMPLES[name].encode())
    assert sign in wanted
    assert read(FORMS["PowerShell"](in_capitals(SAMPLES[name]))) == wanted
    assert read(FORMS["old Mac, GBK comments"](SAMPLES[name].replace("\n", " \n\n"))) == wanted


def test_a_group_is_switched_off_in_any_letter_case(folder):
    (folder / "off.txt").write_text(SAMPLES["application.txt"].replace("true", "False"), "utf-8")
    assert json.loads(scenes.run("off.txt", "--check").stdout)["track"] is False


def test_a_gpu_kernel_in_a_file(folder):
    text = "// 内核\nkernel void twice(global float *y) { *y *= 2; }\n"
    for number, contents in enumerate([text.encode("gbk"), FORMS["PowerShell"](text)]):
        (folder / "twice.cl").write_bytes(contents)
        ingot.gpu_kernel(f"saved::Twice{number}", opencl=folder / "twice.cl")


def test_western_lines_beside_utf8_ones(cli, folder):
    names = ["größe", "ação", "à", "猫", "potter\u2019s", "x"]
    lines = [name.encode("utf-8" if name == "猫" else "cp1252") for name in names]
    (folder / "labels.txt").write_bytes(b"\n".join(lines))
    done = cli("run", "classifier.onnx", "b.png", "--labels=labels.txt", "--top=6", "--json")
    assert {found["label"] for found in as_json(done)["photos"][0]["results"]} == set(names)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("file,class\r\nb.png,bus\r\nc.png,汽车\r\n".encode("gbk"), "line 3 is in an encoding"),
        ("b.png,A型".encode("gbk"), "line 1 is in an encoding"),
        ("b.png,автобус".encode("cp1251"), "line 1 is in an encoding"),
        ("b.png,バス".encode("shift-jis"), "line 1 is in an encoding"),
        ("b.png,bus".encode("utf-16")[:-1], "it is not text"),
        (b"PK\x03\x04\x14\0\x06\0", "it is not text"),
    ],
)
def test_other_encodings_are_refused(cli, folder, contents, message):
    (folder / "classes.csv").write_bytes(contents)
    said = cli("eval", "classifier.onnx", "--data=classes.csv", status=1).stderr
    assert f"'classes.csv': {message}" in said
    assert "save it as UTF-8" in said
    with pytest.raises(ingot.ArgumentError, match=message):
        ingot.load("classifier.onnx", keep=folder / "classes.csv")


def test_yaml_is_not_taken_for_labels(cli, folder):
    (folder / "data.yaml").write_text("path: coco\nnames:\n  0: cat\n  1: bus\n")
    said = cli("run", "planted.onnx", "b.png", "--labels=data.yaml", status=1).stderr
    assert "it is YAML" in said
