"""An .npz file as the inputs of the commands that take --input."""

import numpy as np
import pytest
from onnx import helper

from cli_support import as_json, save_model, value

A, B, WORDS = np.float32([[5, 7]]), np.float32([[1, 2]]), np.array(["猫", "", "dog"])


@pytest.fixture
def model(tmp_path):
    nodes = [helper.make_node("Sub", "ab", "y"), helper.make_node("Identity", "w", "v")]
    inputs = [value("a", ["n", 2]), value("b", ["n", 2]), value("w", [3], object)]
    outputs = [value("y", ["n", 2]), value("v", [3], object)]
    return save_model(tmp_path / "m.onnx", nodes, inputs, outputs)


@pytest.mark.parametrize(
    ("unnamed", "named"),
    [
        ((), {"w": WORDS, "b": B, "a": A}),
        ((A, B), {"w": WORDS}),
        ((), {"arr_1": B, "w": WORDS, "arr_0": A}),
    ],
)
def test_arrays_go_by_name_or_in_order(cli, model, tmp_path, unnamed, named):
    np.savez_compressed(tmp_path / "x.npz", *unnamed, **named)
    cli("run", model, tmp_path / "x.npz", "--output-dir", tmp_path)
    np.testing.assert_equal(np.load(tmp_path / "output_0.npy"), A - B)
    np.testing.assert_equal(np.load(tmp_path / "output_1.npy"), WORDS)


def test_timing_makes_up_what_it_lacks(cli, model, tmp_path):
    np.savez(tmp_path / "x.npz", a=A.repeat(3, 0), b=B.repeat(3, 0))
    flags = "-i", tmp_path / "x.npz", "--runs=1", "--warmup=0", "--json"
    assert [3, 2] in [row.get("shape") for row in as_json(cli("profile", model, *flags))["rows"]]
    assert as_json(cli("bench", model, *flags))["results"][0]["shapes"]["b"] == [3, 2]


def test_an_array_for_no_input_or_for_one_that_is_given(cli, model, tmp_path):
    np.savez(tmp_path / "x.npz", a=A, labels=B)
    said = cli("run", model, "x.npz", status=1, cwd=tmp_path).stderr
    assert "'labels' that is for no input; the model's inputs are 'a', 'b', 'w'" in said
    np.save(tmp_path / "a.npy", A)
    said = cli("run", model, "a=a.npy", "x.npz", status=2, cwd=tmp_path).stderr
    assert "input 'a' is given twice" in said


def test_what_is_wrong_with_an_archive_is_named(cli, model, tmp_path):
    def refusal(word, status=1):
        return cli("run", model, "-i", word, status=status, cwd=tmp_path).stderr

    np.savez(tmp_path / "x.npz", B, a=A)
    assert "two arrays for input 'a'" in refusal("x.npz")
    assert "without 'a='" in refusal("a=x.npz", status=2)
    np.savez(tmp_path / "x.npz")
    assert "has no arrays" in refusal("x.npz")
    with (tmp_path / "x.npz").open("wb") as file:
        np.save(file, A)
    assert "is an .npy file" in refusal("x.npz")


def test_a_sample_never_has_its_arrays_swapped(cli, model, tmp_path):
    np.savez(tmp_path / "x.npz", arr_1=B, arr_0=A, arr_2=WORDS)
    said = cli("compare", model, model, "--samples", tmp_path / "x.npz", status=1).stderr
    assert "in that order" in said
