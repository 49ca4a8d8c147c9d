"""INT8 calibration: its accuracy, its export and its inputs."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import ingot
from calibration_support import (
    constants,
    convolutional,
    exported,
    fragile,
    input_coding,
    integer_layers,
    relative_error,
    samples_of,
    transformer,
)
from cli_support import as_json, classifier_model, noise_photo
from graphs import Graph, oracle


@pytest.mark.parametrize(("make", "layers"), [(convolutional, 7), (transformer, 5)])
def test_is_accurate_and_the_same_in_every_form(tmp_path, make, layers):
    g, model = make()
    engine, unseen = ingot.calibrate(model, iter(samples_of(g, 32))), samples_of(g, 8)
    assert 1e-4 < relative_error(engine.run, oracle(model), unseen) < 0.035
    assert len(integer_layers(engine)) == layers
    assert engine.describe()["precision"] == "int8"
    assert engine.calibration["samples"] == 32

    engine.save(tmp_path / "engine")
    onnx.checker.check_model(exported(engine, tmp_path), full_check=True)
    copies = ingot.load(tmp_path / "engine"), pickle.loads(pickle.dumps(engine))
    for copy in *copies, ingot.load(tmp_path / "export.onnx", precision="int8"):
        assert relative_error(copy.run, engine.run, unseen) == 0
    # Only a sum that lands on a tie may get another code.
    assert relative_error(oracle(str(tmp_path / "export.onnx")), engine.run, unseen) < 4e-3
    session = onnxruntime.InferenceSession(tmp_path / "export.onnx")  # With its own rewrites.
    assert (
        relative_error(lambda s: dict(enumerate(session.run(None, s))), engine.run, unseen) < 0.02
    )


@pytest.mark.parametrize("make", [convolutional, transformer])
def test_exported_layers_keep_their_names(tmp_path, make):
    g, model = make()
    nodes = exported(ingot.calibrate(model, samples_of(g)), tmp_path).graph.node
    operators = {n.name: n.op_type for n in nodes if n.name}
    assert len(operators) == sum(bool(n.name) for n in nodes)
    for layer in g.nodes:
        if layer.op_type in ("Conv", "Gemm", "MatMul", "Gather"):
            assert operators[layer.name] == layer.op_type


def test_tensors_stay_in_codes_between_convolutions():
    g, model = convolutional()
    operators = [x["op"] for x in ingot.calibrate(model, samples_of(g)).describe()["layers"]]
    assert operators.count("Recode") == 1  # The input.
    assert "DequantizeLinear" not in operators


def test_weights_take_a_quarter(tmp_path):
    g = Graph()
    tokens = g.Gather(g.normal(2000, 128), g.input(1, "length", dtype=np.int64))
    model = g.model(g.dense(g.dense(tokens, 128, 1024), 1024, 128))
    ingot.calibrate(model, samples_of(g)).save(tmp_path / "engine")
    assert (tmp_path / "engine").stat().st_size < 0.27 * len(model)


def test_a_wide_channel_does_not_take_all_the_codes():
    g = Graph()
    gains = np.r_[300, np.ones(15)][:, None, None, None]
    x = g.silu(g.Conv(g.input(1, 3, 16, 16), g.normal(16, 3, 1, 1) * gains))
    model = g.model(g.Conv(x, g.normal(16, 1, 3, 3) / gains, group=16))
    engine = ingot.calibrate(model, samples_of(g, 32))
    # With one range for all, the narrow channels would get one or two codes.
    assert relative_error(engine.run, oracle(model), samples_of(g)) < 0.08


@pytest.mark.parametrize("layer", ["Conv", "MatMul", "MatMul and Add", "Gemm"])
def test_biases_are_corrected(layer):
    """Every weight but the largest is 0.4 of a step too high, and the inputs are near 1."""
    g = Graph()
    weights = np.tile(np.r_[127, np.full(63, 0.6)], (8, 1))
    if layer == "Conv":
        y = g.Conv(g.input(1, 64, 4, 4), weights[:, :, None, None])
    else:
        y = g.node(layer.split()[0], g.input(4, 64), weights.T)
    model = g.model(g.Add(y, np.ones(8)) if "Add" in layer else y)
    samples = [{"x0": 1 + x["x0"] * 1e-3} for x in samples_of(g)]
    assert relative_error(ingot.calibrate(model, samples).run, oracle(model), samples) < 5e-3


def test_methods_treat_an_outlier_differently(tmp_path):
    g = Graph()
    model = g.model(g.conv(g.input(1, 1, 256, 256), 1, 4))
    samples = samples_of(g)
    samples[9]["x0"][0, 0, 0, 0] = 40  # Late, so that the histogram has to widen.
    everything = np.concatenate([s["x0"].ravel() for s in samples])
    ranges = {
        method: input_coding(ingot.calibrate(model, samples, method=method), tmp_path)
        for method in ("max", "percentile", "entropy", "mse")
    }
    assert ranges["max"] == pytest.approx((everything.min(), 40), abs=0.1)
    assert ranges["percentile"] == pytest.approx(np.percentile(everything, [0.01, 99.99]), abs=0.05)
    assert 3 < ranges["entropy"][1] < 8

    def squared_error(low, high):
        step = (high - low) / 255
        return np.mean((np.round(everything.clip(low, high) / step) * step - everything) ** 2)

    least = min(squared_error(-4, high) for high in range(4, 41))
    assert squared_error(*ranges["mse"]) < 1.03 * least
    assert ingot.calibrate(model, samples).calibration["method"] != "max"


def test_decoding_stays_in_floats(tmp_path):
    """Boxes up to 640 beside scores up to 1, with YOLOv8's convolution over a distribution."""
    g = Graph()
    x = g.silu(g.conv(g.input(1, 3, 8, 8), 3, 16))
    bins = g.Softmax(g.conv(x, 16, 16), axis=1)
    boxes = g.Mul(g.Conv(bins, np.arange(16.0).reshape(1, 16, 1, 1)), 40.0)
    model = g.model(g.Concat(boxes, g.Sigmoid(g.conv(x, 16, 4)), axis=1))
    engine, feeds = ingot.calibrate(model, samples_of(g, 32)), g.feeds()
    [got], [wanted] = engine.run(feeds).values(), oracle(model)(feeds).values()
    assert np.abs(got - wanted)[:, 1:].mean() < 0.01
    assert (len(engine.calibration["kept"]), len(integer_layers(engine))) == (1, 3)


def test_a_float16_model_keeps_its_types():
    g = Graph(dtype=np.float16)
    model = g.model(g.conv(g.Relu(g.conv(g.input(1, 3, 8, 8), 3, 32)), 32, 32))
    engine = ingot.calibrate(model, samples_of(g, 32))
    assert (engine.inputs[0].dtype, engine.outputs[0].dtype) == (np.float16, np.float16)
    assert len(integer_layers(engine)) == 2
    assert relative_error(engine.run, oracle(model), samples_of(g)) < 0.03


def test_keeps_layers_by_name_and_type(tmp_path):
    g, model = convolutional()
    samples = samples_of(g)
    engine = ingot.calibrate(model, samples, keep=["fp32:Conv", "int8:conv[24]", "fp16:conv8"])
    assert sorted(integer_layers(engine))[:2] == ["conv2", "conv4"]
    assert len(integer_layers(engine)) == 3
    (tmp_path / "keep.json").write_text('{"Gemm": "fp32", "conv4": "fp16"}')
    engine = ingot.calibrate(model, samples, keep=tmp_path / "keep.json")
    kept = [(layer["op"], layer["precision"]) for layer in engine.calibration["kept"]]
    assert kept == [("Conv", "fp16"), ("Gemm", "fp32")]
    assert np.float16 in [array.dtype for array in constants(exported(engine, tmp_path)).values()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ('{"Conv": "fp32", "mix": "int8"}\r\n', None),
        ('["fp32:Conv", "int8:mix"]', None),
        ('{"conv": "fp32"}\n{"mix": "fp32"}', "is not JSON"),
        ('{"conv": "fp32"', "is not JSON"),
        ("", "is not JSON"),
        ('["conv"]', "PRECISION:PATTERN"),
        ("[null]", "PRECISION:PATTERN"),
        ("null", "precision"),
    ],
)
def test_the_program_and_python_read_keep_files_alike(cli, tmp_path, encoding, text, refusal):
    model, photo, keep = classifier_model(tmp_path), noise_photo(tmp_path), tmp_path / "keep.json"
    keep.write_text(text, encoding)
    flags = "-o", tmp_path / "engine", "--no-tune", "--calibrate", photo, "--keep", keep, "--json"
    done = cli("build", model, *flags, status=1 if refusal else 0)
    if refusal:
        assert refusal in done.stderr
        with pytest.raises(ingot.ArgumentError, match=refusal):
            ingot.calibrate(model, photo, keep=keep)
        return
    for report in (
        as_json(done)["calibration"],
        ingot.calibrate(model, photo, keep=keep).calibration,
    ):
        assert [layer["name"] for layer in report["kept"]] == ["conv"]


def test_python_counts_stray_files(tmp_path):
    model = classifier_model(tmp_path)
    noise_photo(tmp_path)
    (tmp_path / ".DS_Store").touch()
    assert ingot.calibrate(model, tmp_path).calibration["skipped_files"] == 2


GOOD = np.ones((1, 3, 16, 16), np.float32)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "no samples"),
        (None, {}, "needs samples"),
        ([GOOD, GOOD[..., :9]], {}, "sample 1.*9"),
        ([GOOD, GOOD * np.nan], {}, "sample 1.*NaN"),
        ([GOOD, GOOD * 0], {}, "sample 1.*zero"),
        ([(GOOD, 7)], {}, "model's 1 input; leave out labels"),
        ([GOOD, None], {}, "sample 1 must hold numbers or strings, not NoneType"),
        ([GOOD, GOOD * 3e38], {}, "^'sample 1'.*becomes NaN or infinite"),
        ([GOOD], {"keep": "fp32:Cnov"}, "'fp32:Cnov' matches no layer"),
        ([GOOD], {"keep": "Conv"}, "PRECISION:PATTERN"),
        ([GOOD], {"keep": "bf16:Conv"}, "no layers in bf16"),
        ([GOOD], {"keep": "fp32:*"}, "all 7 layers are kept"),
        ([GOOD], {"method": "kl"}, "choose auto, max"),
        ([GOOD], {"max_error": 5}, "such as 0.01"),
        ([GOOD], {"max_error": 0.1}, "one is not enough"),
        ([GOOD] * 2, {"max_error": 0.1, "measure": "boxes"}, "not known to be a detector"),
        ([GOOD], {"precision": "fp16"}, "needs no calibration"),
        ([GOOD], {"precision": "fp32"}, "takes no calibration"),
        ([GOOD], {"maen": 1}, "maen"),
    ],
)
def test_bad_input_is_named(samples, options, message):
    with pytest.raises(ingot.IngotError, match=message):
        ingot.calibrate(convolutional()[1], samples, **options)


def test_models_that_cannot_be_calibrated(tmp_path):
    g = Graph()
    with pytest.raises(ingot.UnsupportedError, match="no convolution"):
        ingot.calibrate(g.model(g.Relu(g.input(1, 3, 16, 16))), [GOOD])
    with pytest.raises(ingot.ModelError, match=r"'conv1' .* NaN"):
        ingot.calibrate(g.model(g.Conv("x0", np.full((2, 3, 1, 1), np.nan))), [GOOD])
    with pytest.raises(ingot.ArgumentError, match="int8 needs calibration"):
        ingot.load(convolutional()[1], precision="int8")
    with pytest.raises(ingot.ArgumentError, match="already quantised"):
        ingot.calibrate(exported(ingot.calibrate(convolutional()[1], [GOOD]), tmp_path), [GOOD])


def test_progress_can_cancel():
    def stop(stage, done, total):
        if stage == "ranking layers" and done == 2:
            raise KeyboardInterrupt

    g, model, _ = fragile()
    with pytest.raises(KeyboardInterrupt):
        ingot.calibrate(model, samples_of(g), max_error=0.05, progress=stop)


def test_the_program_calibrates_on_photos(cli, tmp_path):
    model, photos, engine = classifier_model(tmp_path), tmp_path / "photos", tmp_path / "engine"
    photos.mkdir()
    build = "build", model, "-o", engine, "--no-tune", "--calibrate", photos
    assert "photos" in cli(*build, status=1).stderr
    assert not engine.exists()
    for index in range(6):
        noise_photo(photos, 40 + index, name=f"{index}.png")
    (photos / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (tmp_path / "keep.json").write_text("\ufeff" + json.dumps({"mix": "fp32"}))

    done = cli(*build, "--scale", "2", "--keep", tmp_path / "keep.json", "--json")
    report = as_json(done)["calibration"]
    assert "only 6 samples" in done.stderr
    assert (report["samples"], report["skipped_files"], report["layer_count"]) == (6, 1, 2)
    assert report["kept"] == [{"name": "mix", "op": "Conv", "precision": "fp32"}]
    metadata = ingot.load(engine).metadata
    assert metadata["ingot.vision.scale"] == "2"
    assert 255 < float(metadata["ingot.calibration.range.images"].split()[1]) <= 510

    cache = tmp_path / "cache"
    done = cli(*build, "--max-error", "50%", "--save-calibration", cache)
    assert "(top-1, on 3 samples), within 0.5; nothing had to be lifted" in done.stdout
    assert "too few to be sure" in done.stderr
    assert "from the cache" in cli(*build[:5], "--calibration-cache", cache).stdout
    before = engine.read_bytes()
    failed = cli(*build, "--max-error", "1e-9", "--error-measure", "relative", status=1)
    assert "cannot be met" in failed.stderr
    assert engine.read_bytes() == before
    assert "such as 0.01" in cli(*build, "--max-error", "0,01", status=2).stderr
    assert "an input" in cli(*build, "--save-calibration", model, status=1).stderr
    assert "--calibrate" in cli(*build[:5], "--precision", "int8", status=1).stderr


@pytest.mark.parametrize("name", ["yolox_nano", "yolov5n_fp16"])
def test_trained_detectors_find_the_same_buses(data, name):
    model, photos = data(f"models/{name}.onnx"), sorted(data("coco/images").iterdir())
    street = data("coco/images/000000001584.jpg")
    engine = ingot.calibrate(model, [p for p in photos if p != street][:16])
    got, wanted = (
        sorted(ingot.Detector(m)(street)[:2], key=lambda r: r.box) for m in (engine, model)
    )
    assert [r.class_id for r in got] == [5, 5]
    assert min(r.score for r in got) > 0.75
    assert np.abs(np.subtract(got[0].box, wanted[0].box)).max() < 15
