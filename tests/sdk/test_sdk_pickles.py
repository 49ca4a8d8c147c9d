"""Pickles that are opened where the model's files are absent, as on another machine."""

import pickle
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

import ingot
from cli_support import classifier_model, noise, save_model, value
from sdk_support import detector_model


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "here").mkdir()
    return tmp_path / "here"


def sent_away(model, folder):
    contents = pickle.dumps(model)
    shutil.rmtree(folder)
    return pickle.loads(pickle.dumps(pickle.loads(contents)))


def test_weights_in_a_file_of_their_own(folder):
    path = classifier_model(folder)
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
    engine = ingot.load(path, batch=2, threads=1)
    images = np.random.default_rng(0).random((2, 3, 32, 32), np.float32)
    copy = sent_away(engine, folder)
    np.testing.assert_array_equal(copy(images), engine(images))
    assert copy.describe()["device"]["threads"] == 1


def test_inputs_with_default_values(folder):
    ends = [value("x", [2]), value("w", [2])], [value("y", [2])]
    node = helper.make_node("Mul", ["x", "w"], ["y"])
    path = save_model(folder / "m.onnx", [node], *ends, {"w": np.float32([2, 3])})
    copy = sent_away(ingot.load(path), folder)
    assert copy([1, 1]).tolist() == [2, 3]
    assert copy([1, 1], w=[5, 7]).tolist() == [5, 7]


def test_labels_from_a_file(folder):
    (folder / "labels.txt").write_text("行人\r\nbus\r\n", "utf-16")
    detector = ingot.Detector(detector_model(folder), labels=folder / "labels.txt")
    assert [found.label for found in sent_away(detector, folder)(noise(96, 64))] == ["行人", "bus"]
