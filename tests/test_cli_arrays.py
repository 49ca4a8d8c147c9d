"""`ingot run` on .npy files, with NumPy as the oracle."""

import io

import numpy as np
import pytest
from onnx import helper

from cli_support import as_json, echo_model, file_size_limit, save_model, value


def echoed(cli, folder, array, version=None):
    with open(folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    model = echo_model(folder, array.shape, array.dtype.newbyteorder("="))
    done = cli(
        "run", model, "--input", folder / "x.npy", "--output-dir", folder / "a" / "b", "--json"
    )
    return np.load(folder / "a" / "b" / "output_0.npy"), as_json(done)["outputs"][0]


@pytest.mark.parametrize(
    "code", ["<f4", ">f4", ">f2", ">f8", "i1", ">i2", "<i4", ">i8", "u1", "<u2", ">u4", "<u8", "?"]
)
@pytest.mark.parametrize("order", "CF")
def test_types_and_orders(cli, tmp_path, code, order):
    array = (np.arange(24).reshape(2, 3, 4) - 5).astype(code, order=order)
    got, summary = echoed(cli, tmp_path, array)
    assert got.dtype == array.dtype.newbyteorder("=")
    np.testing.assert_array_equal(got, array)
    assert (summary["min"], summary["max"]) == pytest.approx(
        (float(array.min()), float(array.max())), rel=1e-5
    )


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3)])
def test_versions_and_shapes(cli, tmp_path, version, shape):
    array = np.full(shape, 1.5, np.float32)
    got, summary = echoed(cli, tmp_path, array, version)
    np.testing.assert_array_equal(got, array, strict=True)
    assert summary["shape"] == list(shape)


def test_values_that_are_not_finite_are_counted(cli, tmp_path):
    _, summary = echoed(cli, tmp_path, np.array([np.nan, -np.inf, 6e-8, 2], np.float16))
    assert (summary["not_finite"], summary["max"]) == (2, 2)
    assert summary["min"] == pytest.approx(2**-24, rel=1e-5)


@pytest.fixture
def pair(tmp_path):
    """A model of two inputs and two outputs, with a.npy and b=1.npy for it."""
    nodes = [helper.make_node("Sub", ["a", "b"], ["z"]), helper.make_node("Mul", ["a", "b"], ["y"])]
    np.save(tmp_path / "a.npy", np.array([5, 7], np.float32))
    np.save(tmp_path / "b=1.npy", np.array([2, 3], np.float32))
    inputs, outputs = [value(name, [2]) for name in "ab"], [value(name, [2]) for name in "zy"]
    return save_model(tmp_path / "pair.onnx", nodes, inputs, outputs)


@pytest.mark.parametrize("line", ["--input b=b=1.npy --input=a=a.npy", "--input a=a.npy b=b=1.npy"])
def test_inputs_go_by_name_and_outputs_by_order(cli, pair, tmp_path, line):
    done = cli("run", pair, *line.split(), "--output-dir", "out", cwd=tmp_path)
    assert "z  float32 [2], from 3 to 4  -> out/output_0.npy" in done.stdout
    assert [np.load(tmp_path / f"out/output_{i}.npy").tolist() for i in (0, 1)] == [
        [3, 4],
        [10, 21],
    ]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("-i c=a.npy", 1, "no input 'c'; its inputs are 'a', 'b'"),
        ("-i a=a.npy", 1, "input 'b' (float32, 2) is missing; add --input b=FILE.npy"),
        ("a.npy", 1, "say which input 'a.npy' is"),
        ("-i a=a.npy -i a=a.npy", 2, "input 'a' is given twice"),
        ("-i a=absent.npy", 1, "cannot read 'absent.npy': No such file"),
        ("-i a=a.npy -i b=a.npy --output-dir a.npy", 1, "cannot create the folder 'a.npy'"),
    ],
)
def test_wrong_inputs(cli, pair, tmp_path, line, status, message):
    assert message in cli("run", pair, *line.split(), status=status, cwd=tmp_path).stderr


def saved(array, save=np.save):
    buffer = io.BytesIO()
    save(buffer, array)
    return buffer.getvalue()


GOOD = saved(np.zeros((2, 3), np.float32))
BAD_FILES = {
    "is empty": b"",
    "is not an .npy file": b"1,2,3\n",
    "such as .npz": saved(np.zeros(3), np.savez),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "cut short within its header": GOOD[:40],
    "23 bytes of data, too few for float32 2x3": GOOD[:-1],
    "too few for float32 99999999999x99999999999": GOOD.replace(
        b"(2, 3), }" + b" " * 20, b"(99999999999, 99999999999), }"
    ),
    "damaged .npy header": GOOD.replace(b"(2, 3)", b"(2,-3)"),
    "format 9": GOOD[:6] + b"\x09" + GOOD[7:],
    "Python objects": saved(np.array([{}])),
    "holds strings of bytes": saved(np.array([b"a"])),
    "holds a NUL": saved(np.array(["a\0b"])),
    "complex numbers": saved(np.zeros(3, np.complex64)),
    "holds records": saved(np.zeros(3, [("shape", "f4")])),
    "holds float64, but input 'x' is float32; save it as x.astype('float32')": saved(
        np.zeros((2, 3))
    ),
    "must have shape [2,3], not [3,2]": saved(np.zeros((3, 2), np.float32)),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files(cli, tmp_path, message):
    (tmp_path / "x.npy").write_bytes(BAD_FILES[message])
    model = echo_model(tmp_path, [2, 3])
    done = cli("run", model, "x.npy", "--output-dir", "out", status=1, cwd=tmp_path)
    assert "'x.npy'" in done.stderr
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_every_cut_of_a_header_fails_cleanly(cli, tmp_path):
    model = echo_model(tmp_path, [2, 3])
    for length in range(1, 14):
        (tmp_path / "x.npy").write_bytes(GOOD[:length])
        assert "'x.npy'" in cli("run", model, "x.npy", status=1, cwd=tmp_path).stderr


def test_failed_write_keeps_the_old_output(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(9000, np.float32))
    old = tmp_path / "out" / "output_0.npy"
    old.parent.mkdir()
    old.write_text("old")
    line = ["run", echo_model(tmp_path, [9000]), tmp_path / "x.npy", "--output-dir", old.parent]
    done = cli(*line, status=1, preexec_fn=file_size_limit(4096))
    assert "output_0.npy': File too large" in done.stderr
    assert list(old.parent.iterdir()) == [old]
    assert old.read_text() == "old"


def test_an_input_is_not_overwritten(cli, tmp_path):
    np.save(tmp_path / "output_0.npy", np.zeros(3, np.float32))
    line = ["run", echo_model(tmp_path, [3]), "--input", "x=output_0.npy", "--output-dir", "."]
    assert "it is an input of this command" in cli(*line, status=1, cwd=tmp_path).stderr
