"""Label files as people save them."""

import json

import numpy as np
import pytest

from cli_support import as_json, noise_photo, planted_model

NAMES = ["tench, Tinca tinca", "crème brûlée", "potter\u2019s wheel", "42"]
LINES = "\n".join(NAMES) + "\n"


@pytest.fixture
def run_with(cli, tmp_path):
    def run(content, status=0, output=((4, 3, 2, 1),)):
        (tmp_path / "labels.txt").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        model = planted_model(tmp_path, np.array(output, np.float32))
        flags = ["--labels", "labels.txt", "--json"]
        return cli("run", model, noise_photo(tmp_path), *flags, status=status, cwd=tmp_path)

    return run


def labels_in(done):
    return [found["label"] for found in as_json(done)["photos"][0]["results"]]


FORMS = {
    "plain": LINES,
    "no last newline": LINES.strip(),
    "CRLF": LINES.replace("\n", "\r\n"),
    "CR": LINES.replace("\n", "\r"),
    "blank lines and spaces": "\n" + LINES.replace("\n", " \t\n\xa0\n  "),
    "DeepStream": ";".join(NAMES) + ";\n\n",
    "spreadsheet": "".join(f'"{name}",,\r\n' for name in NAMES) + ",,\r\n",
    "JSON list": json.dumps(NAMES, indent=1),
    "JSON object": json.dumps(dict(reversed(list(enumerate(NAMES))))),
    "Python dictionary": ascii(dict(enumerate(NAMES))),
    "UTF-16 BE with a mark": ("\ufeff" + LINES).encode("utf-16-be"),
    **{
        name: LINES.encode(name)
        for name in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(run_with, form):
    assert labels_in(run_with(FORMS[form])) == NAMES


def test_other_scripts_and_odd_names(run_with):
    names = ["[background]", "猫", "\U0001f68c", "a;b"]
    for content in "\n".join(names), "\n".join(names).encode("utf-16"), json.dumps(names):
        assert labels_in(run_with(content)) == names


BAD_FILES = [
    ("", "there are no labels in it"),
    ("a\nb\n", "--labels has 2 labels, starting with 'a', but the model has 4 classes"),
    ("background\n" + LINES, "remove a heading or a 'background' line"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "it is not text"),
    (LINES.encode("utf-16")[:-1], "it is not text"),
    ("汽车\n行人\n自行车\n卡车".encode("gbk"), "save it as UTF-8"),
    ('["a", "b', "entry 2 is not in the form"),
    ('["a\\', "entry 1 is not in the form"),
    ('{"0": ["n01440764", "tench"]}', "entry 1 is not in the form"),
    ("{1: 'a', 2: 'b', 3: 'c', 99: 'd'}", "class 0 has no label"),
]


@pytest.mark.parametrize(("content", "message"), BAD_FILES, ids=[m for _, m in BAD_FILES])
def test_bad_files(run_with, content, message):
    assert message in run_with(content, status=1).stderr


def test_a_class_beyond_the_labels_is_reported(run_with):
    done = run_with(LINES, output=[[[1, 1, 9, 9, 0.9, 4], [1, 1, 9, 9, 0.8, 3]]])
    assert labels_in(done) == [None, "42"]
    assert "classes beyond its 4 labels" in done.stderr
