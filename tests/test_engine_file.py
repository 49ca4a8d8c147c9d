"""Saving and loading .ingot files, whole and damaged."""

import resource

import numpy as np
import onnx
import pytest
import xxhash

from graphs import EngineFile, Graph, assert_close, kernels, load, oracle
from libingot import IngotError

INVALID_MODEL, UNSUPPORTED = 2, 3


@pytest.fixture
def small(tmp_path):
    """A graph, its model, and the path of its tuned engine."""
    g = Graph()
    y = g.Relu(g.conv(g.input(1, 2, 3, 15), 2, 2))
    model = g.model(g.dense(y, 15, 70))  # Just large enough to lie outside the graph's section.
    load(model, tune=1, threads=2).save(tmp_path / "small.ingot")
    return g, model, tmp_path / "small.ingot"


def embedded_model(path):
    """The engine's graph as a model that stands alone."""
    saved = EngineFile(path)
    model = onnx.load_model_from_string(saved.sections["MODEL"])
    for tensor in model.graph.initializer:
        if entries := {entry.key: entry.value for entry in tensor.external_data}:
            start = int(entries.pop("offset"))
            tensor.raw_data = saved.bytes[start : start + int(entries.pop("length"))]
            del entries["location"]
            assert list(entries.values()) == [xxhash.xxh64_hexdigest(tensor.raw_data)]
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model


def assert_survives_saving(model, feeds, folder, **options):
    wanted, source = oracle(model)(feeds), model
    for generation in range(3):
        engine = load(source, **options)
        assert_close(engine.run(feeds), wanted)
        engine.save(source := folder / f"{generation}.ingot")
        embedded = embedded_model(source)
        onnx.checker.check_model(embedded, full_check=True)
        assert_close(oracle(embedded.SerializeToString())(feeds), wanted)


@pytest.mark.parametrize("optimize", [0, 1])
def test_unusual_outputs(optimize, tmp_path):
    g = Graph()
    x, _unused = g.input("n", 3), g.input(2)
    y, large = g.Relu(x), g.constant(g.normal(40, 40))
    copies = [g.Identity(v) for v in (x, y, y, large)]
    copies += g.Dropout(y, outputs=2)
    outputs = [x, *copies, y, y, large, g.constant(7), g.Neg(large), g.Shape(x), g.Shape(large)]
    model, feeds = g.model(*outputs), g.feeds(n=2)
    load(model, optimize=optimize).save(tmp_path / "engine")
    assert [end["name"] for end in load(tmp_path / "engine").describe()["outputs"]] == outputs
    assert_survives_saving(model, feeds, tmp_path, optimize=optimize)


@pytest.mark.parametrize("optimize", [0, 1])
@pytest.mark.parametrize("opset", [9, 11])
def test_old_operators_are_saved_in_their_present_form(opset, optimize, tmp_path):
    g = Graph(opset=opset)
    x = g.input("n", 4, 6, 6)
    if opset == 9:
        x = g.Clip(g.Pad(x, pads=[0, 0, 1, 1] * 2, value=0.5), min=-1.0, max=1.0)
        x = g.Upsample(g.Slice(x, starts=[1], ends=[7], axes=[2]), [1.0, 1, 2, 2])
    a, b = g.Split(g.conv(x, 4, 4), axis=1, outputs=2)
    y = g.Squeeze(g.Unsqueeze(g.Softmax(a, axis=1), axes=[0]), axes=[0])
    model = g.model(g.Dropout(y, ratio=0.2), g.ReduceSum(b, axes=[2]), g.ReduceMean(b, axes=[1]))
    assert_survives_saving(model, g.feeds(n=2), tmp_path, optimize=optimize)


def test_an_engine_of_an_engine_is_the_same_file(small):
    g, model, path = small
    before, engine = path.read_bytes(), load(path, threads=2)
    engine.save(path)
    assert path.read_bytes() == before
    assert (engine.describe()["format"], engine.describe()["tuning"]) == ("ingot", "tuned")
    feeds = g.feeds()
    assert_close(engine.run(feeds), oracle(model)(feeds))


def test_metadata_and_optimize_0_are_kept(tmp_path):
    g = Graph()
    proto, metadata = g.proto(g.conv(g.input(1, 2, 3, 3), 2, 2)), {"names": "{0: 'été'}\n", "": ""}
    onnx.helper.set_model_props(proto, metadata)
    load(proto.SerializeToString(), optimize=0).save(path := tmp_path / "engine")
    stored = {entry.key: entry.value for entry in embedded_model(path).metadata_props}
    assert stored == {**metadata, "ingot.optimize": "0"}
    assert kernels(load(path).describe()) == ["reference"]
    assert kernels(load(path, optimize=1).describe()) == ["conv"]


@pytest.mark.parametrize("field", range(3), ids=["device", "layer", "tactic"])
def test_stale_records_are_planned_again(small, field):
    g, model, path = small
    records = EngineFile(path).records()
    for record in records:
        record[field] += "-of-another-release"
    engine, feeds = load(EngineFile(path).with_records(records), threads=2), g.feeds()
    assert engine.describe()["tuning"] == "stale"
    assert_close(engine.run(feeds), oracle(model)(feeds))


def test_tuning_keeps_the_records_of_other_devices(small):
    _, _, path = small
    assert load(path, threads=1).describe()["tuning"] == "stale"
    load(path, threads=1, tune=1).save(path)
    assert [load(path, threads=n).describe()["tuning"] for n in (1, 2)] == ["tuned", "tuned"]


def test_an_engine_with_nothing_to_tune_stays_tuned(tmp_path):
    g = Graph()
    load(g.model(g.Relu(g.input(3))), tune=1).save(tmp_path / "engine")
    assert load(tmp_path / "engine").describe()["tuning"] == "tuned"


def test_a_newer_format_is_read_only_if_it_allows(small):
    saved = EngineFile(small[2])
    saved.version = 2
    assert load(saved.rebuilt()).describe()["format"] == "ingot"
    saved.oldest_reader = 2
    with pytest.raises(IngotError, match=r"format 2.*update Ingot") as refusal:
        load(saved.rebuilt())
    assert refusal.value.code == UNSUPPORTED


def test_every_truncation_is_refused(small):
    whole = small[2].read_bytes()
    for size in range(6, len(whole)):
        with pytest.raises(IngotError, match="cut short"):
            load(whole[:size], threads=1)
    with pytest.raises(IngotError, match="damaged"):
        load(whole + b"\0")


def test_every_changed_byte_is_refused(small):
    whole = small[2].read_bytes()
    for at in range(len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        with pytest.raises(IngotError) as refusal:
            load(changed, threads=1)
        assert refusal.value.code == INVALID_MODEL, at


def test_a_source_rewritten_in_place_is_not_saved(small, tmp_path):
    _, model, _ = small
    (source := tmp_path / "model.onnx").write_bytes(model)
    engine = load(source)
    source.write_bytes(model[:-1])
    with pytest.raises(IngotError, match="rewritten after it was opened"):
        engine.save(tmp_path / "new.ingot")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "small.ingot"]


@pytest.mark.parametrize("limit", [0, 1000, 4500])
def test_a_failed_write_leaves_the_old_file(small, limit, cli, tmp_path):
    _, model, path = small
    (tmp_path / "model.onnx").write_bytes(model)
    before = path.read_bytes()

    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = cli("build", tmp_path / "model.onnx", "-o", path, status=1, preexec_fn=restrict)
    assert "raise the limit on file size" in done.stderr
    assert path.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "small.ingot"]


@pytest.mark.parametrize(("name", "cause"), [("no/engine", "create its folder"), ("", "a folder")])
def test_a_place_that_cannot_be_written(small, name, cause, tmp_path):
    with pytest.raises(IngotError, match=cause):
        load(small[2]).save(tmp_path / name)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint64, np.bool_])
def test_constants_keep_their_type(dtype, tmp_path):
    g = Graph()
    table = g.random.integers(0, 3, (500, 3)).astype(dtype)
    g.constants.append(onnx.numpy_helper.from_array(table, "table"))
    y = g.Gather("table", g.input(2, dtype=np.int64))
    load(g.model(y)).save(tmp_path / "engine")
    got = load(tmp_path / "engine").run({"x0": np.array([499, 7])})[y]
    np.testing.assert_array_equal(got, table[[499, 7]], strict=True)


def test_weights_read_in_pieces_are_still_checked(tmp_path):
    g = Graph()
    model, feeds = g.model(g.dense(g.input(2, 301), 301, 333)), g.feeds()
    load(model).save(tmp_path / "large.ingot")
    whole = (tmp_path / "large.ingot").read_bytes()
    assert_close(load(whole).run(feeds), oracle(model)(feeds))
    for at in (1000, 200_000, 400_000):
        with pytest.raises(IngotError, match="fail their checksum"):
            load(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
