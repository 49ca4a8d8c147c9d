"""If, Loop, Scan, sequences and functions, beyond ONNX's own cases."""

import itertools
import signal
import subprocess
import threading

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from graphs import Graph, check_every_way, kernels, load, operators
from libingot import BUILD_DIR, IngotError

CANCELLED = 6


def flags(g, *values, **lengths):
    return [g.feeds(**lengths) | {"x0": np.array(value)} for value in values]


def test_branches_use_fast_kernels_and_shared_weights_are_written_once(tmp_path):
    g = Graph()
    flag, x = g.input(dtype=bool), g.input("n", 64)
    weights = g.Transpose(g.normal(96, 64))
    y = g.branch(flag, lambda: g.Relu(g.MatMul(x, weights)), lambda: g.MatMul(g.Neg(x), weights))
    report = check_every_way(g.model(y), flags(g, True, False, True, n=3), tmp_path)
    assert [layer["within"] for layer in report["layers"] if layer["kernel"] == "matmul"] == [
        y[:-2]
    ] * 2
    assert (tmp_path / "model.ingot").stat().st_size < 1.5 * 96 * 64 * 4


def test_nested_bodies_read_from_every_level(tmp_path):
    g = Graph()
    flag, x = g.input(dtype=bool), g.input(2, 3)

    def step(i, going, total):
        scaled = g.Mul(x, g.Cast(i, to=1))
        added = g.branch(flag, lambda: g.Add(total, scaled), lambda: g.Sub(g.Sub(total, x), scaled))
        return going, added, scaled

    model = g.model(*g.loop(4, True, [g.Relu(x)], step, outputs=2))
    check_every_way(model, flags(g, True, False), tmp_path)


def test_a_branch_that_cannot_be_taken_is_not_read():
    g = Graph()
    x = g.input(2, 3)
    is_one = g.Equal(g.Gather(g.Shape(x), 1), 1)
    y = g.branch(is_one, lambda: g.Squeeze(x, [1]), lambda: x)
    engine, feeds = load(g.model(y)), g.feeds()
    np.testing.assert_equal(engine.run(feeds)[y], feeds["x0"])
    assert "If" not in operators(engine.describe())


@pytest.mark.parametrize(
    "unfit, words",
    [
        (lambda g, x: g.Reshape(x, [4, 4]), "cannot be reshaped"),
        (lambda g, x: g.Add(x, g.Cast(g.Gather(g.Shape(x), 2), to=1)), "index 2"),
    ],
)
def test_a_branch_that_does_not_fit_fails_only_when_taken(unfit, words, tmp_path):
    g = Graph()
    flag, x = g.input(dtype=bool), g.input(2, 3)
    model = g.model(g.branch(flag, lambda: unfit(g, x), lambda: g.Neg(x)))
    check_every_way(model, flags(g, False), tmp_path)
    with pytest.raises(IngotError, match=words):
        load(model).run(flags(g, True)[0])


def test_a_condition_that_only_folding_settles_leaves_no_if(tmp_path):
    g = Graph()
    flag, x = g.input(dtype=bool), g.input(5, 2, 3)
    y = g.branch(flag, lambda: g.Resize(x, "", g.Concat([1.0, 1.0], [2.0], axis=0)), lambda: x)
    is_one = g.Equal(g.Gather(g.Shape(y), 0), 1)

    def otherwise():
        return g.branch(flag, lambda: g.Neg(y), lambda: g.Relu(y)), x

    z, same = g.branch(is_one, lambda: (g.Squeeze(y, [0]), x), otherwise, outputs=2)
    report = check_every_way(g.model(z, same), flags(g, True, False), tmp_path)
    assert operators(report).count("If") == 2
    assert "Squeeze" not in operators(report)


@pytest.mark.parametrize("position", [1, -1])
def test_pytorchs_unbind_drops_the_axis(position, tmp_path):
    g = Graph()
    rows = g.SplitToSequence(g.input("n", 3), 1, keepdims=0)
    check_every_way(g.model(g.SequenceAt(rows, position)), [g.feeds(n=4)], tmp_path)


def test_an_empty_bag_of_embeddings_has_a_mean_of_zero(tmp_path):
    g = Graph()
    model = g.model(g.ReduceMean(g.input("n", 3), [0], keepdims=0))
    check_every_way(model, [g.feeds(n=0), g.feeds(n=2)], tmp_path)


def test_a_branch_that_no_shapes_would_fit_is_refused():
    g = Graph()
    flag, x = g.input(dtype=bool), g.input(2, 3)
    with pytest.raises(IngotError, match=r"then_branch.*is int64"):
        load(g.model(g.branch(flag, lambda: g.Add(x, 1), lambda: x)))


def test_a_carried_value_may_start_as_a_placeholder(tmp_path):
    g = Graph()
    x = g.input(2, 3)

    def step(i, going, rows):
        return going, g.branch(g.Greater(i, 0), lambda: g.Concat(rows, x, axis=0), lambda: x)

    check_every_way(g.model(g.loop(3, True, [np.zeros(0)], step)), [g.feeds()], tmp_path)


def test_a_loop_whose_count_and_condition_are_lists_exports(tmp_path):
    g = Graph()
    formals = (np.int64, [1]), (bool, [1]), np.float32
    body = g.body(lambda i, going, x: (g.And(going, g.Less(i, [2])), g.Neg(x), i), *formals)
    model = g.model(*g.Loop([5], [True], g.input(2, 3), body=body, outputs=2))
    check_every_way(model, [g.feeds()], tmp_path)


def test_layers_after_a_result_of_unknown_rank_stay_fast(tmp_path):
    g = Graph()
    flag, x = g.input(dtype=bool), g.input(1, 4, 6, 6)
    y = g.branch(flag, lambda: x, lambda: g.Unsqueeze(x, [0]))
    z = g.Relu(g.Add(g.dense(g.Mul(y, 2.0), 6, 6), 1.0))
    report = check_every_way(g.model(z), flags(g, True, False), tmp_path)
    assert "reference" not in kernels(report)


@pytest.mark.parametrize("trips", [0, 1, 2, 50])
def test_carried_values_may_grow_and_swap(trips, tmp_path):
    g = Graph()
    x = g.input(1, 4)

    def step(i, going, grown, a, b):
        last = g.Slice(grown, [-1], [2**62], [0])
        return going, g.Concat(grown, g.Tanh(g.dense(last, 4, 4)), axis=0), b, a

    outputs = g.loop(trips, True, [x, g.Neg(x), g.input(3)], step, outputs=3)
    check_every_way(g.model(*outputs), [g.feeds(), g.feeds()], tmp_path)


def test_a_carried_value_may_change_its_rank():
    g = Graph()
    y = g.loop(3, True, [g.input(2)], lambda i, going, x: (going, g.Unsqueeze(x, [0])))
    assert load(g.model(y)).run(g.feeds())[y].shape == (1, 1, 1, 2)


def test_a_while_loop_ends_on_its_data(tmp_path):
    g = Graph()

    def halve(i, going, x):
        half = g.Mul(x, 0.5)
        return g.Greater(half, 1.0), half, half

    model = g.model(*g.loop("", True, [g.input()], halve, outputs=2))
    check_every_way(
        model, [{"x0": np.float32([start]).reshape(())} for start in (900, 3, 1e9)], tmp_path
    )


def test_without_a_condition_input_the_bodys_is_ignored():
    g = Graph()
    y = g.loop(3, "", [g.input()], lambda i, going, x: (g.Not(going), g.Add(x, 1.0)))
    assert load(g.model(y)).run({"x0": np.float32(0)})[y] == 3


def test_no_iterations_give_an_empty_scan():
    g = Graph()
    x = g.input(2, 3)
    y = g.loop(g.input(dtype=np.int64), True, [], lambda i, going: (going, x))
    engine = load(g.model(y))
    for trips in (2, 0, -5, 1):
        result = engine.run(g.feeds() | {"x1": np.int64(trips)})[y]
        assert result.shape == (max(trips, 0), 2, 3)


def test_a_scanned_output_must_keep_its_shape():
    g = Graph()
    y = g.loop(3, True, [], lambda i, going: (going, g.Range(0, i, 1)))
    with pytest.raises(IngotError, match=r"is \[1,0\] so far, and cannot take \[1\]"):
        load(g.model(y)).run({})


@pytest.mark.parametrize(("axis", "reverse"), [(0, 0), (1, 1), (-1, 0), (2, 1)])
def test_scan_axes_and_directions(axis, reverse, tmp_path):
    g = Graph()
    body = g.body(
        lambda state, a, b: [total := g.Add(g.Mul(state, a), b), g.Neg(total)], *[np.float32] * 3
    )
    outputs = g.Scan(
        *(g.input(3, 3), g.input(3, 3, 3), g.input(3, 3, 3)),
        outputs=2,
        body=body,
        num_scan_inputs=2,
        scan_input_axes=[axis, 0],
        scan_input_directions=[reverse, 1],
        scan_output_axes=[axis],
        scan_output_directions=[reverse],
    )
    check_every_way(g.model(*outputs), [g.feeds()], tmp_path)


def test_float16_keeps_its_type_through_bodies_and_sequences(tmp_path):
    g = Graph(dtype=np.float16)
    x = g.Relu(g.input(5))
    looped = g.loop(3, True, [x], lambda i, going, y: (going, g.Add(y, x)))
    item = g.SequenceAt(g.SequenceConstruct(x, looped), g.input(dtype=np.int64))
    check_every_way(g.model(g.Neg(item)), [g.feeds() | {"x1": np.array(-1)}], tmp_path, 2e-3)


@pytest.mark.parametrize(
    "sizes", [{}, {"keepdims": 0}, {"split": 2}, {"split": [1, 0, 4]}], ids=str
)
def test_known_items_need_no_sequence(sizes, tmp_path):
    g = Graph()
    split = [sizes["split"]] if "split" in sizes else []
    parts = g.SplitToSequence(g.input("n", 5), *split, axis=-1, keepdims=sizes.get("keepdims", 1))
    items = g.SequenceInsert(g.SequenceEmpty(), g.SequenceAt(parts, 2))
    y = g.ConcatFromSequence(g.SequenceInsert(items, g.SequenceAt(parts, 2)), axis=1, new_axis=1)
    report = check_every_way(g.model(y), [g.feeds(n=3)], tmp_path)
    assert not [op for op in operators(report) if "Sequence" in op]


def test_sequences_that_grow_from_one_do_not_share_their_ends():
    g = Graph()
    x = g.input(2, 1)
    start = g.SequenceInsert(g.SplitToSequence(x), g.constant([[1.0]]))
    ends = [g.SequenceInsert(start, g.constant([[last]])) for last in (2.0, 3.0)]
    results = load(g.model(*ends)).run({"x0": np.zeros((2, 1), np.float32)})
    assert [np.ravel(r).tolist() for r in results.values()] == [[0, 0, 1, 2], [0, 0, 1, 3]]


def test_a_position_out_of_range_leaves_the_engine_usable():
    g = Graph()
    y = g.SequenceAt(g.SplitToSequence(g.input(3)), g.input(dtype=np.int64))
    engine, feeds = load(g.model(y)), g.feeds()
    with pytest.raises(IngotError, match="position 3 is out of range for a sequence of 3"):
        engine.run(feeds | {"x1": np.int64(3)})
    assert engine.run(feeds | {"x1": np.int64(-3)})[y] == feeds["x0"][0]


def test_a_sequence_input_is_checked():
    g = Graph()
    model = g.proto(g.SequenceLength("list"))
    model.graph.input.append(
        helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None)
    )
    engine = load(model.SerializeToString())
    for given, message in [
        ({}, "input 'list'.*is not set"),
        ({"list": np.float32([1])}, "is a sequence, not one tensor"),
        ({"list": [np.int32([1])]}, "must be float32, not int32"),
        ({}, "item 0 of input 'list' is not set"),
    ]:
        with pytest.raises(IngotError, match=message):
            engine.run(given)
    assert list(engine.run({"list": []}).values()) == [0]


def endless(g):
    return g.model(g.loop("", True, [g.input()], lambda i, going, x: (going, g.Add(x, 1.0))))


def test_an_endless_loop_is_cancelled_through_the_api():
    g = Graph()
    engine, done = load(endless(g)), threading.Event()

    def keep_cancelling():
        while not done.wait(0.01):
            engine.cancel()

    threading.Thread(target=keep_cancelling).start()
    try:
        with pytest.raises(IngotError, match=r"\(Loop\).*cancelled") as failure:
            engine.run(g.feeds())
    finally:
        done.set()
    assert failure.value.code == CANCELLED


def test_cancelling_between_runs_does_nothing():
    g = Graph()
    engine = load(g.model(y := g.Relu(g.input())))
    engine.cancel()
    assert engine.run({"x0": np.float32(2)})[y] == 2


def test_ctrl_c_ends_an_endless_loop_with_a_message(tmp_path):
    (tmp_path / "endless.onnx").write_bytes(endless(Graph()))
    np.save(tmp_path / "x.npy", np.float32(0))
    with subprocess.Popen(
        [BUILD_DIR / "ingot", "run", tmp_path / "endless.onnx", tmp_path / "x.npy"],
        env={"INGOT_LOG": "debug"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if " us " in line)  # A step has run.
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 1
    assert "(Loop)" in rest.splitlines()[-1] and "cancelled" in rest.splitlines()[-1]


def test_a_cycle_through_a_body_is_refused():
    g = Graph()
    y = g.branch(g.input(dtype=bool), lambda: "later", lambda: "later")
    g.nodes.append(helper.make_node("Relu", [y], ["later"]))
    with pytest.raises(IngotError, match="cycle"):
        load(g.model("later"))


def test_a_body_may_read_what_the_file_lists_later(tmp_path):
    g = Graph()
    flag, x = g.input(dtype=bool), g.input(3)
    y = g.branch(flag, lambda: "later", lambda: x)
    g.nodes.append(helper.make_node("Relu", [x], ["later"]))
    check_every_way(g.model(y), flags(g, True, False), tmp_path)


def function(name, inputs, nodes, opset=20, **fields):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("mine", 1)]
    return helper.make_function("mine", name, inputs, ["y"], nodes, opsets, **fields)


def with_functions(g, outputs, functions):
    model = g.proto(*outputs)
    model.opset_import.append(helper.make_opsetid("mine", 1))
    model.functions.extend(functions)
    return model.SerializeToString()


def referring(node, name, to):
    node.attribute.append(AttributeProto(name=name, ref_attr_name=to, type=AttributeProto.FLOAT))
    return node


def test_functions_pass_attributes_defaults_and_absent_inputs():
    leaky = referring(helper.make_node("LeakyRelu", ["x"], ["t"]), "alpha", "slope")
    clip = helper.make_node("Clip", ["t", "", "top"], ["y"])
    inner = function(
        "Inner", ["x", "top"], [leaky, clip], attribute_protos=[helper.make_attribute("slope", 0.5)]
    )
    call = referring(helper.make_node("Inner", ["x"], ["y"], domain="mine"), "slope", "s")
    g = Graph()
    x = g.input(2)
    outputs = [
        g.Inner(x, 1.0, domain="mine"),
        g.Outer(x, domain="mine", s=0.25),
        g.Outer(x, domain="mine"),
    ]
    model = with_functions(g, outputs, [inner, function("Outer", ["x"], [call], attributes=["s"])])
    results = load(model).run({"x0": np.float32([-4, 4])})
    assert [r.tolist() for r in results.values()] == [[-2, 1], [-1, 4], [-2, 4]]


def test_a_function_has_its_own_opset_and_overloads():
    softmax = [helper.make_node("Softmax", ["x"], ["y"])]
    g = Graph()
    x = g.input(1, 2, 2)
    outputs = [g.F(x, domain="mine"), g.F(x, domain="mine", overload="old")]
    functions = [function("F", ["x"], softmax), function("F", ["x"], softmax, 11, overload="old")]
    results = load(with_functions(g, outputs, functions)).run({"x0": np.zeros((1, 2, 2), "f")})
    assert [r.flat[0] for r in results.values()] == [0.5, 0.25]


def test_functions_that_never_end_are_refused():
    def calling(name, callee, times):
        names = ["x", *(f"t{i}" for i in range(times - 1)), "y"]
        calls = [
            helper.make_node(callee, [names[i]], [names[i + 1]], domain="mine")
            for i in range(times)
        ]
        return function(name, ["x"], calls)

    g = Graph()
    y = g.F0(g.input(1), domain="mine")
    with pytest.raises(IngotError, match="calls itself"):
        load(with_functions(g, [y], [calling("F0", "F0", 1)]))
    doubling = [calling(f"F{i}", f"F{i + 1}", 2) for i in range(40)]
    doubling.append(helper.make_function("mine", "F40", ["x"], ["x"], [], []))
    with pytest.raises(IngotError, match="too many nodes"):
        load(with_functions(g, [y], doubling))


def test_missing_operators_in_bodies_and_functions_are_listed_together():
    g = Graph()
    x = g.input(1)
    y = g.branch(g.input(dtype=bool), lambda: g.First(x), lambda: g.F(x, domain="mine"))
    functions = [function("F", ["x"], [helper.make_node("Second", ["x"], ["y"])])]
    with pytest.raises(IngotError, match=r"(?s)(?=.*First)(?=.*Second)"):
        load(with_functions(g, [y], functions))


def everything(g):
    """A model with each kind of body, a function, sequences, strings and sizes from data."""
    flag, x = g.input(dtype=bool), g.input(2, 4)

    def step(i, going, y):
        z = g.branch(flag, lambda: g.dense(y, 4, 4), lambda: g.F(x, domain="mine"))
        return going, g.Concat(y, z, axis=0), g.ReduceSum(z)

    trips = g.Min(3, 3)  # No one damaged byte can make it large.
    grown, sums = g.loop(trips, True, [x], step, outputs=2)
    body = g.body(lambda a, b: [g.Add(a, b)], np.float32, np.float32)
    total = g.Scan(g.normal(4), grown, body=body, num_scan_inputs=1)
    items = g.SequenceErase(g.SequenceInsert(g.SplitToSequence(grown), x))
    outputs = [
        sums,
        items,
        g.Optional(items),
        g.NonZero(total),
        g.Cast(total, to=TensorProto.STRING),
    ]
    return with_functions(
        g, outputs, [function("F", ["x"], [helper.make_node("Exp", ["x"], ["y"])])]
    )


def test_each_failed_allocation_is_an_error(tmp_path):
    (tmp_path / "model.onnx").write_bytes(everything(Graph()))
    subprocess.run(
        [BUILD_DIR / "tests/c/test_allocation", tmp_path / "model.onnx"], env={}, check=True
    )


def test_a_damaged_byte_is_refused_or_harmless():
    g = Graph()
    model, refused = everything(g), 0
    for place, change in itertools.product(range(len(model)), (1, 2)):
        try:
            load(
                model[:place] + bytes([model[place] ^ change]) + model[place + 1 :], threads=1
            ).run(flags(g, True)[0])
        except IngotError:
            refused += 1
    assert len(model) < refused < 2 * len(model)
