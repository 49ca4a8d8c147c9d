"""The limits on a model's tensors and nodes."""

import os
import resource

import numpy as np
import onnx
import pytest

from graphs import Graph
from libingot import Engine, IngotError
from limits_page import numbers, stated
from plugin_support import CustomGraph
from scaling_graphs import layers


def of_input(*shape, build=lambda g, x: g.Neg(x)):
    g = Graph()
    return g.model(build(g, g.input(*shape)))


def test_axes(load):
    most = stated("Axes of a tensor")
    load(of_input(*[1] * most))
    load(of_input(*[1] * (most + 1)), refusal=f"over {most} axes")
    wider = of_input(*[1] * most, build=lambda g, x: g.Unsqueeze(x, [0]))
    load(wider, refusal=f"at most {most}")


def test_elements(load):
    most = stated("Elements of a tensor")
    load(of_input(most))
    load(of_input(most + 1), refusal=f"the limit is 2^{most.bit_length() - 1} elements")


def pooling(axes, **attributes):
    def build(g, x):
        return g.MaxPool(x, kernel_shape=[1] * axes, **attributes)

    return of_input(1, 1, *[2] * axes, build=build)


def test_spatial_axes(load):
    most = stated("Spatial axes of a convolution or a pooling")
    load(pooling(most))
    load(pooling(most + 1), refusal=f"at most {most} spatial axes")


def test_strides(load):
    most = stated("Kernel lengths, strides, dilations and pads")
    load(pooling(1, strides=[most]))
    load(pooling(1, strides=[most + 1]), refusal=f"to {most}")


def test_operands_of_a_body(load):
    def branching(count):
        g = Graph()
        x = g.input(1)
        return g.model(*g.branch(g.input(dtype=bool), *[lambda: [x] * count] * 2, outputs=count))

    most = stated("Inputs, and outputs, of a body")
    load(branching(most))
    load(branching(most + 1), refusal=f"over {most} inputs or outputs")


def test_a_plug_ins_node():
    def run(op, inputs=1, attributes=0):
        g = CustomGraph()
        y = g.custom(op, *[g.input(1)] * inputs, **{f"a{i}": 1 for i in range(attributes)})
        return Engine(g.model(y)).run({"x0": np.ones(1, np.float32)})[y]

    operands, attributes = numbers("Operands, and attributes, of a plug-in's node")
    assert run("Positives", operands - 1).size == operands - 1
    with pytest.raises(IngotError, match=f"at most {operands - 1}"):
        run("Positives", operands)
    assert run("Affine", attributes=attributes).size == 1
    with pytest.raises(IngotError, match=f"over {attributes} attributes"):
        run("Affine", attributes=attributes + 1)


def test_samples_of_roi_align():
    def run(ratio):
        g = Graph()
        y = g.RoiAlign(g.input(1, 1, 2, 2), [[0.0, 0.0, 1.0, 1.0]], [0], sampling_ratio=ratio)
        return Engine(g.model(y)).run({"x0": np.ones((1, 1, 2, 2), np.float32)})[y]

    most = stated("Samples in a bin of RoiAlign")
    assert run(int(most**0.5)) == pytest.approx(1, abs=0.05)
    with pytest.raises(IngotError, match=f"over {most} samples"):
        run(int(most**0.5) + 1)


def test_threads(cli, tmp_path):
    most = stated("Threads")
    (tmp_path / "m.onnx").write_bytes(of_input(1))
    cli("inspect", tmp_path / "m.onnx", f"--threads={most}")
    assert (
        f"to {most}"
        in cli("inspect", tmp_path / "m.onnx", f"--threads={most + 1}", status=2).stderr
    )


def test_weights_in_many_files(cli, tmp_path):
    """For "Files of external weights"."""
    path = tmp_path / "m.onnx"
    onnx.save(layers(200), path, save_as_external_data=True, all_tensors_to_one_file=False)

    def open_files(hard):
        return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard))

    cli("inspect", path, preexec_fn=open_files(128))
    assert "raise `ulimit -n`" in cli("inspect", path, status=1, preexec_fn=open_files(32)).stderr


def test_a_run_larger_than_the_container(guarded, tmp_path):
    """For "One allocation"."""
    for name, text in ("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", f"{80 << 20}"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)

    def run(mebibytes, status):
        model = of_input(1, 256, build=lambda g, x: g.Expand(x, [mebibytes << 10, 256]))
        (tmp_path / "m.onnx").write_bytes(model)
        env = os.environ | {"INGOT_SYSTEM_ROOT": str(tmp_path)}
        return guarded(
            "bench", tmp_path / "m.onnx", "--runs=1", "--warmup=0", env=env, status=status
        )

    run(80, 0)
    assert "machine or container is 80 MiB" in run(81, 1).stderr
