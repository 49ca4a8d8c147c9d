"""What `ingot convert` does before it needs PyTorch."""

import io
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import pytest

import ingot
from ingot._input_shapes import InputShape, parse_input_shapes
from libingot import BUILD_DIR
from sdk_support import RELU


@pytest.fixture
def convert(tmp_path):
    def run(*arguments, status=1):
        command = [sys.executable, "-m", "ingot", "convert", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stderr

    return run


@pytest.mark.parametrize(
    "text",
    [
        "images:[1,3,640,640]",
        " images: [1, 3, 640, 640,] \r\n",
        "images=1x3x640x640",
        "images:1,3, 640,640",
        "images[1,3,640,640];",
        "'images':(1,3,640,640)",
        "images:\N{NO-BREAK SPACE}[1X3X640X640]",
    ],
)
def test_spellings_of_a_shape(text):
    assert parse_input_shapes(text) == [InputShape("images", None, [1, 3, 640, 640])]


def test_several_inputs_with_types_and_variable_axes():
    assert parse_input_shapes("ids:0:[batch,n=9]:INT64,mask=[batch,n]:long u:[-1,?] t:[]") == [
        InputShape("ids:0", "int64", [1, 9], {0: "batch", 1: "n"}),
        InputShape("mask", "int64", [1, 9], {0: "batch", 1: "n"}),
        InputShape("u", None, [1, 64], {0: "", 1: ""}),
        InputShape("t", None, []),
    ]
    assert [shape.lengths for shape in parse_input_shapes("[1,2],2x3,4x5")] == [
        [1, 2],
        [2, 3],
        [4, 5],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "cannot be read"),
        ("images", "cannot be read"),
        ("x:[1,3", "cannot be read"),
        ("x:1 3 8 8", "every input or none"),
        ("x:[1,,3]", "'' for a length"),
        ("x:[1 3]", "'1 3' for a length"),
        ("x:[0]", "'0' for a length"),
        ("x:[1.5]", "'1.5' for a length"),
        ("x:[1]:int7", "'int7'"),
        ("x:[1],x:[2]", "twice"),
        ("x:[n=2],y:[n=3]", "lengths 2 and 3"),
    ],
)
def test_wrong_shapes(text, cause):
    with pytest.raises(ingot.ArgumentError, match=cause):
        parse_input_shapes(text)


def archive(*members):
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as file:
        for member in members:
            file.writestr(member, "{}")
    return contents.getvalue()


# The starts of such files, by their formats' protobuf schemas.
TF_GRAPH = b"\n\x10\n\x01x\x12\x0bPlaceholder"
FOREIGN = {
    "m/saved_model.pb": (
        b"\x08\x01\x12\x14\x12\x12" + TF_GRAPH,
        "tf2onnx.convert --saved-model m ",
    ),
    "frozen.pb": (TF_GRAPH, "--graphdef frozen.pb "),
    "my model.h5": (b"\x89HDF\r\n\x1a\n", "--keras 'my model.h5' "),
    "m.keras": (archive("config.json", "model.weights.h5"), "format='onnx')\" m.keras`"),
    "m.tflite": (b"\x1c\0\0\0TFL3", "--tflite m.tflite "),
    "m/net.pdmodel": (
        b"\n\x0c\x08\x00\x10\x00\x22\x06\x1a\x04feed",
        "paddle2onnx --model_dir m --model_filename net.pdmodel --params_filename net.pdiparams ",
    ),
    "m/inference.json": (b'{"base_code":{"magic":"pir"}}', "--model_filename inference.json "),
    "m.pdparams": (pickle.dumps({}), "paddle2onnx"),
    "m.safetensors": ((2).to_bytes(8, "little") + b'{"a":{}}', "needs its model class"),
    "m.onnx": (RELU.SerializeToString(), "ingot build"),
    "m.zip": (archive("readme"), "it is not PyTorch's; unpack"),
    "cut.pt": (archive("m/data.pkl")[:40], "cut short"),
    "letter.pt": (b"Dear reader", "is not a TorchScript file"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_other_files_get_the_way_forward(convert, tmp_path, name):
    contents, advice = FOREIGN[name]
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(contents)
    assert advice in convert(name.split("/")[0])


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("opened",)


def test_a_pickle_is_not_opened_unless_trusted(convert, tmp_path):
    (tmp_path / "m.pt").write_bytes(pickle.dumps(MakesAFolder()))
    assert "--trust-pickle" in convert("m.pt", "--input-shapes", "x:[1]")
    assert os.listdir(tmp_path) == ["m.pt"]


def test_wrong_usage(convert, tmp_path):
    (tmp_path / "m.pt").write_bytes(archive("m/data.pkl", "m/constants.pkl"))
    assert "--input-shapes images:" in convert("m.pt", status=2)
    assert "cannot be read" in convert("m.pt", "--input-shapes", "x", status=2)
    assert "--tolerance" in convert("m.pt", "--tolerance", "much", status=2)
    assert "as it is the input" in convert("m.pt", "--input-shapes", "[1]", "-o", "m.pt")
    assert "no file 'absent.pt'" in convert("absent.pt")


@pytest.mark.parametrize(
    ("python", "cause"), [("absent", "cannot start"), (sys.executable, "No module named 'ingot'")]
)
def test_says_what_to_install(tmp_path, python, cause):
    program = shutil.copy(BUILD_DIR / "ingot", tmp_path / "program")  # Away from the package.
    environment = os.environ | {"INGOT_PYTHON": python, "PYTHONPATH": ""}
    command = [program, "convert", "m.pt"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 1 and cause in done.stderr
    assert "pip install 'PATH[torch]'" in done.stderr


def test_says_that_pytorch_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ingot.MissingPackageError, match=r"needs torch.*pip install torch"):
        ingot.convert(object(), ())
