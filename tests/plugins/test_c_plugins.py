"""Operators in C, on the CPU."""

import subprocess

import numpy as np
import onnx
import pytest
from driver_support import ROOT
from onnx import helper, numpy_helper

from cli_support import as_json
from graphs import Graph, assert_close, load, oracle
from libingot import BUILD_DIR, IngotError
from plugin_support import PLUGIN, CustomGraph
from serving import Server, infer


def only(outputs):
    (output,) = outputs.values()
    return output


@pytest.mark.parametrize("options", [{}, {"optimize": 0}, {"precision": "bf16", "keep": "fp32:*"}])
def test_between_convolutions(options):
    def network(scale):
        g = CustomGraph()
        return g, g.model(g.conv(scale(g, g.conv(g.input("n", 3, 9, 9), 3, 8)), 8, 4))

    g, model = network(lambda g, x: g.custom("Scale", x, factor=-3))
    engine, reference = load(model, **options), oracle(network(lambda g, x: g.Mul(x, -3.0))[1])
    for n in (1, 0, 3):
        feeds = g.feeds(n=n)
        assert_close(engine.run(feeds), reference(feeds))
    (layer,) = [layer for layer in engine.describe()["layers"] if layer["op"] == "Scale"]
    assert not layer["fallback"]


def test_an_elementwise_operator_needs_no_copies(cli, tmp_path):
    g = CustomGraph()
    x = g.conv(g.input(1, 3, 9, 9), 3, 8)
    (tmp_path / "m.onnx").write_bytes(g.model(g.GlobalMaxPool(g.custom("Scale", x, x))))
    done = cli("profile", tmp_path / "m.onnx", "--plugin", PLUGIN, "--runs", 1, "--json")
    rows = [row for row in as_json(done)["rows"] if row.get("op") in ("Scale", "GlobalMaxPool")]
    assert [row["kind"] for row in rows] == ["layer", "layer"]
    assert rows[0]["kernel"] == "plug-in"


def test_operands_in_different_orders_and_in_16_bits():
    g = CustomGraph(dtype=np.float16)
    x, y = g.input(5, 7), g.input(7, 5)
    feeds = g.feeds()
    got = only(load(g.model(g.custom("Scale", g.Transpose(y), x))).run(feeds))
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, 2 * feeds[y].T + feeds[x], atol=1e-2)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(("count", "alignment"), [(1, 16), (16, 16), (17, 16), (1000, 64), (7, 0)])
def test_ranges_are_aligned_balanced_and_complete(threads, count, alignment):
    g = CustomGraph()
    model = g.model(
        *g.custom("Ranges", g.input(count, dtype=np.uint8), outputs=2, alignment=alignment)
    )
    starts, spare_workers = load(model, threads=threads).run(g.feeds()).values()
    firsts, lengths = np.unique(starts, return_counts=True)
    np.testing.assert_array_equal(starts, np.repeat(np.cumsum(lengths) - lengths, lengths))
    alignment = max(alignment, 1)
    assert not (firsts % alignment).any()
    assert np.ptp(-(-lengths // alignment)) <= 1
    assert len(firsts) <= threads
    assert set(spare_workers) <= set(range(1, threads + 1))


@pytest.mark.parametrize("threads", [1, 3])
def test_workers_hold_attributes_and_fail(threads):
    g = CustomGraph()
    x = g.input(999)
    engine = load(g.model(g.custom("Affine", x, gain=3.0, bias=0.5)), threads=threads)
    with pytest.raises(IngotError, match="a worker is unlucky"):
        engine.run({x: np.full(999, 13, "f")})
    assert only(engine.run({x: np.full(999, 2, "f")})).tolist() == [6.5] * 999


def test_an_output_that_the_model_leaves_out_is_still_there_to_write():
    g = CustomGraph()
    model = g.model(g.custom("Ranges", g.input(5)))
    assert only(load(model, threads=1).run(g.feeds())).tolist() == [0] * 5


def test_a_shape_rule_on_variable_lengths():
    g = CustomGraph()
    engine = load(g.model(g.Widen(g.input("n", "m"))))
    assert engine.describe()["outputs"][0]["shape"] == ["n", None, 3]
    for n, m in (2, 5), (0, 1), (4, 0):
        np.testing.assert_array_equal(
            only(engine.run(g.feeds(n=n, m=m))), np.ones((n, 2 * m + 1, 3))
        )


def test_a_batch_is_freed_only_through_operators_that_keep_samples_apart():
    g = CustomGraph()
    x = g.input(1, 2)
    engine = load(g.model(g.Widen(x)), batch=4)
    assert only(engine.run({x: np.ones((4, 2), "f")})).shape == (4, 5, 3)
    with pytest.raises(IngotError, match=r"\(Affine\) forbids it"):
        load(g.model(g.custom("Affine", x)), batch=4)


def test_in_bodies_and_on_constants_and_scalars(tmp_path):
    g = CustomGraph()
    x, flag, scalar = g.input("n", 3), g.input(dtype=bool), g.input()
    looped = g.loop(3, True, [x], lambda i, go, v: [go, g.custom("Scale", v, x)])
    kept = g.branch(flag, lambda: g.custom("Positives", x), lambda: g.custom("Positives", x, x))
    shifted = g.Add(g.custom("Scale", np.arange(3.0)), g.custom("Scale", scalar, scalar))
    first = load(g.model(looped, kept, shifted))
    first.save(tmp_path / "m.ingot")
    for engine in first, load(tmp_path / "m.ingot"):
        for n, copies in (2, 1), (0, 1), (5, 2):
            feeds = {**g.feeds(n=n), flag: np.array(copies == 1)}
            wanted = {
                looped: 15 * feeds[x],
                kept: np.tile(feeds[x][feeds[x] > 0], copies),
                shifted: np.float32([0, 2, 4]) + 3 * feeds[scalar],
            }
            assert_close(engine.run(feeds), wanted)


def test_a_rule_that_breaks_its_pattern_is_an_error_for_that_run():
    g = CustomGraph()
    engine = load(g.model(g.Widen(g.input("n", 1), at_seven=4)))
    with pytest.raises(
        IngotError, match=r"now gives output 0 the shape \[7,3,4\], but gave \[n,3,3\]"
    ):
        engine.run(g.feeds(n=7))
    assert only(engine.run(g.feeds(n=6))).shape == (6, 3, 3)


def test_a_batch_is_not_freed_through_a_later_input():
    g = CustomGraph()
    model = g.model(g.custom("Second", [2.0], g.input(1, 3)))
    assert only(load(model).run(g.feeds())).shape == (1, 3)
    with pytest.raises(IngotError, match="would mix the samples"):
        load(model, batch=2)


def test_lengths_that_depend_on_the_data():
    g = CustomGraph()
    x, y = g.input("n"), g.input(2, 2)
    engine = load(g.model(g.Neg(g.custom("Positives", x, y))))
    assert engine.describe()["layers"][0]["kernel"] == "plug-in"
    for feeds in g.feeds(n=9), {x: -np.ones(2, "f"), y: np.zeros((2, 2), "f")}, g.feeds(n=300):
        both = np.append(feeds[x], feeds[y])
        np.testing.assert_array_equal(only(engine.run(feeds)), -both[both > 0])


def test_a_failure_is_for_that_run_alone():
    g = CustomGraph()
    x = g.input(3)
    engine = load(g.model(g.custom("Scale", x)))
    with pytest.raises(IngotError, match=r"node 'scale0' \(Scale\): element 1 is unlucky"):
        engine.run({x: np.float32([1, 13, 1])})
    assert only(engine.run({x: np.float32([1, 2, 3])})).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.Widen(g.input(2)), "it takes a matrix"),
        (lambda g: g.Widen(g.input("n")), "made-up lengths.*it takes a matrix"),
        (lambda g: g.Widen(g.input(2, 2), rank=9), "gives output 0 rank 9; the most is 8"),
        (lambda g: g.Widen(g.input(7, 2), at_seven=-1), "gives output 0 the length -1"),
        (lambda g: g.Widen(g.input(7, 2), at_seven=2**60), "is too large"),
        (lambda g: g.Widen(g.input(2, 2), mute=1), "shape rule failed, without calling ingot_fail"),
        (lambda g: g.Widen(g.input(2, 2), rank="3"), "attribute 'rank' must be an integer"),
        (lambda g: g.Widen(g.input(2, 2), g.input(1)), "2 inputs, but takes at most 1"),
        (lambda g: g.Widen(g.input(2, 2), outputs=2)[0], "2 outputs"),
        (
            lambda g: g.Widen(g.input(2, 2, dtype=np.int64)),
            "is int64, but the operator takes float32",
        ),
        (lambda g: g.custom("Scale", g.input(2, 3), g.input(3)), r"shapes \[2,3\] and \[3\]"),
        (lambda g: g.custom("Affine", g.input(9), nests=1), "which cannot nest"),
        (
            lambda g: g.custom("Affine", g.input(9), **{f"a{i}": i for i in range(65)}),
            "over 64 attributes",
        ),
        (lambda g: g.custom("RowSums", g.input(2, 3)), "only a GPU kernel, which cpu cannot run"),
        (lambda g: g.custom("Positives", g.input(3), rank=2), r"made output 0 with shape \[.,1\]"),
        (lambda g: g.custom("Positives", g.input(3), rank=0), "did not call ingot_make_output"),
        (lambda g: g.custom("Expanded", g.input("n", 2)), "expanded0 has rank 2 and -1 rows"),
        (
            lambda g: g.custom("Expanded", g.input(2), function=as_tensor(b"\xff")),
            "not a FunctionProto",
        ),
        (
            lambda g: g.custom("Absent", g.input(2)),
            r"(?s)test::Absent, in node 'absent0'.*--plugin FILE",
        ),
    ],
)
def test_what_is_wrong_is_named(build, message):
    g = CustomGraph()
    model = g.model(build(g))
    with pytest.raises(IngotError, match=message):
        load(model).run(g.feeds(n=2))


def as_tensor(data):
    return numpy_helper.from_array(np.frombuffer(data, np.uint8))


def test_an_expansion_is_saved_and_needs_no_plugin(cli, tmp_path):
    g = CustomGraph()
    weights = g.normal(64, 64).astype("f")
    nodes = [
        helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(weights)),
        helper.make_node("MatMul", ["x", "w"], ["y"], "product"),
    ]
    function = helper.make_function("test", "F", ["x"], ["y"], nodes, [helper.make_opsetid("", 20)])
    x = g.input("n", 64)
    engine = load(
        g.model(g.custom("Expanded", x, function=as_tensor(function.SerializeToString())))
    )
    assert [layer["name"] for layer in engine.describe()["layers"]] == ["expanded0/product"]
    engine.save(tmp_path / "m.ingot")
    np.save(tmp_path / "x.npy", given := g.feeds(n=2)[x])
    cli("run", tmp_path / "m.ingot", tmp_path / "x.npy", "--output-dir", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), given @ weights, atol=1e-4)


@pytest.fixture
def scaler(tmp_path):
    g = CustomGraph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.custom("Scale", g.input(1, 3), factor=5.0)))
    return tmp_path / "m.onnx"


def test_an_engine_names_its_operator_but_does_not_bring_it(cli, scaler, tmp_path):
    engine = tmp_path / "m.ingot"
    cli("build", scaler, "-o", engine, "--batch", 2, "--plugin", PLUGIN.name, cwd=BUILD_DIR)
    assert b"sample_plugin" not in engine.read_bytes()
    assert "test::Scale, in node 'scale0'" in cli("inspect", engine, status=1).stderr
    np.save(tmp_path / "x.npy", np.ones((2, 3), "f"))
    cli("run", engine, tmp_path / "x.npy", "--output-dir", tmp_path, "--plugin", PLUGIN)
    assert np.load(tmp_path / "output_0.npy").tolist() == [[5] * 3] * 2
    cli("export", engine, "-o", tmp_path / "out.onnx", "--plugin", PLUGIN)
    onnx.checker.check_model(tmp_path / "out.onnx")
    with pytest.raises(IngotError, match="plugin"):
        load(engine, plugin=str(PLUGIN))


def test_served(scaler):
    with Server(scaler, "--plugin", PLUGIN) as server, server.client("http") as client:
        with pytest.raises(Exception, match="unlucky"):
            infer(client, "m", {"x0": np.float32([[13, 1, 1]])})
        assert infer(client, "m", {"x0": np.ones((1, 3), "f")}).as_numpy("scale0_0").sum() == 15


def defining(*members, twice=False):
    return (
        "static bool f(ingot_call *call) { return true; }"
        f"static const ingot_operator o = {{{', '.join(members)}}};"
        f"INGOT_PLUGIN(.operators = (const ingot_operator *const[]){{&o, {'&o,' * twice} NULL}});"
    )


def library_of(source, folder):
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "-include", "ingot_plugin.h", "-xc"]
    subprocess.run([*command, "-", "-o", folder / "p.so"], input=source, text=True, check=True)
    return folder / "p.so"


NAMED, COMPUTES = '.name = "a::B"', ".compute = f"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("const ingot_plugin ingot_plugin_entry = {2};", "version 2 of the plug-in interface"),
        ("const ingot_plugin ingot_plugin_entry = {0};", "version 0 of the plug-in interface"),
        ("int other;", "has no INGOT_PLUGIN()"),
        ("void absent(void); void f(void) { absent(); }", "undefined symbol: absent"),
        (defining(COMPUTES), "operator 0 has no name"),
        (defining(NAMED), "a::B: it needs `compute`"),
        (defining(NAMED, COMPUTES, twice=True), "two operators named a::B"),
        (defining('.name = "Conv"', COMPUTES), "as in mine::Conv"),
        (defining(NAMED, COMPUTES, '.inputs = "float"'), "there is no type 'float'"),
        (
            defining(NAMED, COMPUTES, '.inputs = "int8, int8?, int8"'),
            "optional ones must come last",
        ),
        (defining(NAMED, COMPUTES, '.inputs = "int8.."'), "there is no type"),
        (defining(NAMED, COMPUTES, ".sizes_outputs = true"), "needs `shape` and `compute`"),
        (
            defining(NAMED, '.cuda = &(ingot_gpu_kernel){"", "f", .scalars = "bool"}'),
            "must be int32",
        ),
    ],
)
def test_a_faulty_library_is_refused(cli, scaler, tmp_path, source, message):
    library = library_of(source, tmp_path)
    assert message in cli("inspect", scaler, "--plugin", library, status=1).stderr


def test_a_library_for_the_first_interface_is_taken(cli, tmp_path):
    library = library_of("const ingot_plugin ingot_plugin_entry = {1};", tmp_path)
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.model(g.Relu(g.input(1))))
    assert "Relu" in cli("inspect", tmp_path / "m.onnx", "--layers", "--plugin", library).stdout


def test_the_header_serves_cplusplus(cli, tmp_path):
    source = (
        'static const ingot_operator o = {.name = "a::B",'
        " .compute = [](ingot_call *) { return true; }};"
        "static const ingot_operator *const all[] = {&o, nullptr}; INGOT_PLUGIN(.operators = all);"
    )
    command = [
        "c++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        f"-I{ROOT}/include",
        "-include",
        "ingot_plugin.h",
        "-xc++",
        "-",
    ]
    subprocess.run([*command, "-o", tmp_path / "p.so"], input=source, text=True, check=True)
    g = CustomGraph()
    y = g.B(g.input(2))
    g.nodes[0].domain = "a"
    (tmp_path / "m.onnx").write_bytes(g.model(y))
    assert (
        "plug-in"
        in cli("inspect", tmp_path / "m.onnx", "--layers", "--plugin", tmp_path / "p.so").stdout
    )


def test_a_path_is_never_searched_for(cli, scaler):
    assert "No such file" in cli("inspect", scaler, "--plugin", "libm.so.6", status=1).stderr
