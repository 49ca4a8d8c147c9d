"""RNN, GRU and LSTM beside ONNX Runtime, in the reference kernel and in the CPU's."""

import numpy as np
import pytest
from layer_checks import Layer, ints, reals

from graphs import assert_close, instruction_sets, kernels, load

CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


def recurrent(op, steps=5, batch=3, hidden=7, lengths=None, bare=False, peepholes=False, **options):
    gates, depth = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 6
    ways = 2 if options.get("direction") == "bidirectional" else 1
    operands = [reals(steps, batch, depth), reals(ways, gates * hidden, depth, scale=0.5)]
    operands.append(reals(ways, gates * hidden, hidden, scale=0.7 * hidden**-0.5))
    if not bare:
        operands += [reals(ways, 2 * gates * hidden), lengths and ints(lengths, np.int32)]
        operands += [reals(ways, batch, hidden) for _ in range(1 + (op == "LSTM"))]
        operands += [reals(ways, 3 * hidden)] * peepholes
    options.setdefault("outputs", 2 + (op == "LSTM"))
    return Layer(op, *operands, hidden_size=hidden, **options)


@pytest.mark.parametrize(("op", "options"), CELLS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [5, 2, 0]])
def test_directions_and_lengths(op, options, direction, lengths, tmp_path):
    recurrent(op, lengths=lengths, direction=direction, opset=7, **options).check(tmp_path)


@pytest.mark.parametrize(("op", "options"), CELLS)
@pytest.mark.parametrize(
    "sizes",
    [
        {"steps": 53, "batch": 1, "hidden": 300, "bare": True},
        {"steps": 9, "batch": 7, "hidden": 133, "lengths": [9, 1, 8, 7, 9, 3, 2]},
        {"steps": 3, "batch": 50, "hidden": 65, "direction": "bidirectional"},
    ],
)
def test_fast_kernel(op, options, sizes):
    layer = recurrent(op, **sizes, **options)
    (model, feeds), wanted = layer.build(), layer.peer()
    for isa in instruction_sets():
        for threads in (1, 3):
            engine = load(model, isa, threads=threads)
            engine.run({"x0": feeds["x0"] + 1})
            assert_close(engine.run(feeds), wanted, context=f"{isa} {threads}")
    assert kernels(engine.describe()) == ["recurrent"]


@pytest.mark.parametrize(
    "layer",
    [
        recurrent("LSTM", peepholes=True, clip=0.8, direction="bidirectional"),
        recurrent("LSTM", input_forget=1, outputs=[False, False, True]),
        recurrent(
            "LSTM",
            direction="bidirectional",
            activation_alpha=[0.3, 0.1, 0.7, 0.9, 0.4],
            activations=["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"],
            activation_beta=[0.4, 1.5],
        ),
        recurrent(
            "GRU",
            clip=0.5,
            activations=["Affine", "ThresholdedRelu"],
            activation_alpha=[0.5, 0.1],
            activation_beta=[0.3],
        ),
        recurrent("GRU", clip=0.5, linear_before_reset=1, outputs=[False, True]),
        recurrent("RNN", activations=["Relu", "Softplus"], direction="bidirectional", clip=2.0),
    ],
    ids=repr,
)
def test_unusual_cells(layer, tmp_path):
    layer.check(tmp_path)


def test_batch_first(tmp_path):
    layer = recurrent("LSTM", lengths=[4, 5, 1], direction="bidirectional")
    wanted = {k: np.moveaxis(y, -2, 0) for k, y in layer.peer().items()}
    operands = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(layer.operands)]
    Layer("LSTM", *operands, outputs=3, layout=1, **layer.attributes).check(tmp_path, wanted)


def test_no_steps_leave_the_state_as_it_was(tmp_path):
    layer = recurrent("LSTM", steps=0)
    wanted = {"y0": reals(0, 1, 3, 7), "y1": layer.operands[5], "y2": layer.operands[6]}
    layer.check(tmp_path, wanted)


def test_bad_input():
    recurrent("GRU", lengths=[1, 6, 1]).check_refused("'sequence_lens' holds 6")
    recurrent("GRU", lengths=[1, 1]).check_refused("'sequence_lens' has shape")
    recurrent("GRU", activations=["Tanh"]).check_refused("each direction needs 2")
    recurrent("RNN", activations=["Swish"]).check_refused("no activation 'Swish'")
    recurrent("RNN", direction="up").check_refused("'direction' cannot be 'up'")
    Layer("LSTM", *recurrent("GRU").operands).check_refused("'R' has shape")
