"""ingot compare: which layer it blames, and that watching changes nothing."""

import shlex

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization

import ingot
from cli_support import as_json, classifier_model, save_model, value
from graphs import Graph
from libingot import BUILD_DIR
from quantized_graphs import Samples

IMAGES = np.random.default_rng(0).standard_normal((8, 3, 32, 32)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    return classifier_model(tmp_path)


@pytest.fixture
def samples(tmp_path):
    np.save(tmp_path / "images.npy", IMAGES)
    return tmp_path / "images.npy"


@pytest.fixture
def opencl(monkeypatch):
    monkeypatch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")
    monkeypatch.setenv("INGOT_CACHE_DIR", str(BUILD_DIR / "cache"))


def edited(path, name, change):
    """The model, with `change` applied to one initializer."""
    proto = onnx.load(path)
    (tensor,) = (t for t in proto.graph.initializer if t.name == name)
    old = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(old), old.dtype), name))
    return proto


def peer_tensors(path, names, image):
    proto = onnx.load(path)
    proto.graph.output.extend(
        helper.make_empty_tensor_value_info(n) for n in names if n != "logits"
    )
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return dict(zip(names, session.run(names, {"images": image}), strict=True))


def quantized(path, **options):
    samples = Samples({"images": image[None]} for image in IMAGES)
    quantization.quantize_static(path, path.with_name("int8.onnx"), samples, **options)
    return path.with_name("int8.onnx")


def test_a_model_equals_itself(model):
    found = ingot.compare(model, model, samples=IMAGES)
    assert [layer.name for layer in found.layers] == ["conv", "mix", "pool", "linear"]
    assert found.layers[0].nodes == ("conv", "relu")
    assert {layer.carried.snr_db for layer in found.layers} == {np.inf}
    assert (found.samples, found.measure, found.error) == (8, "top-1", 0)
    assert (found.worst, found.keep, found.first_not_finite) == ((), (), None)


def test_the_figures_are_those_of_numpy(model, tmp_path):
    onnx.save(edited(model, "mixing", lambda w: w[::-1]), tmp_path / "faulty.onnx")
    found = ingot.compare(model, tmp_path / "faulty.onnx", samples=IMAGES)
    good, bad = (
        [peer_tensors(path, ["mix", "pool", "logits"], image[None]) for image in IMAGES]
        for path in (model, tmp_path / "faulty.onnx")
    )
    for layer in found.layers[1:]:
        want, got = (np.ravel([run[layer.tensor] for run in runs]) for runs in (good, bad))
        norm = np.linalg.norm
        assert layer.carried.largest_difference == pytest.approx(np.abs(got - want).max(), 1e-4)
        assert layer.carried.cosine == pytest.approx(got @ want / norm(got) / norm(want), abs=1e-4)
        assert layer.carried.snr_db == pytest.approx(
            20 * np.log10(norm(want) / norm(got - want)), abs=1e-3
        )
    assert [layer.own.snr_db == np.inf for layer in found.layers] == [True, False, True, True]
    differing = [
        a["logits"].argmax() != b["logits"].argmax() for a, b in zip(good, bad, strict=True)
    ]
    assert found.error == np.mean(differing) > 0


@pytest.mark.parametrize("name", ["yolox_nano", "yolov5n_fp16"])
@pytest.mark.parametrize("place", [0.1, 0.8])
def test_a_fault_planted_in_a_real_model_is_ranked_first(data, name, place):
    path = data(f"models/{name}.onnx")
    convolutions = [n for n in onnx.load(path).graph.node if n.op_type == "Conv"]
    guilty = convolutions[int(place * len(convolutions))]
    faulty = edited(path, guilty.input[1], lambda w: w * 1.05)
    found = ingot.compare(path, faulty, samples=data("coco/images/000000001584.jpg"))
    assert [layer.name for layer in found.worst] == [guilty.name]
    assert found.measure == "boxes"
    assert all(output.relative_error > 0 for output in found.outputs.values())


def test_no_boxes_at_all_are_no_agreement(data):
    path, grey = data("models/yolox_nano.onnx"), np.full((64, 64, 3), 114, np.uint8)
    found = ingot.compare(path, ingot.load(path, precision="fp16"), samples=grey)
    assert (found.measure, found.error > 0) == ("relative", True)
    assert "neither side found a box" in found.warnings[0]


def test_lost_boxes_are_counted(data):
    path, photo = data("models/yolox_nano.onnx"), data("coco/images/000000001584.jpg")
    first = next(n for n in onnx.load(path).graph.node if n.op_type == "Conv")
    assert ingot.compare(path, path, samples=photo).error == 0
    assert (
        ingot.compare(path, edited(path, first.input[1], np.zeros_like), samples=photo).error == 1
    )


@pytest.mark.parametrize("codes", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_poor_scale_counts_against_its_own_layer(model, form, codes):
    path = quantized(
        model,
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[codes],
    )
    healthy = ingot.compare(model, path, samples=IMAGES)
    tensors = {layer.tensor for layer in healthy.layers}
    assert tensors >= {"images", "mix", "logits"}
    assert ("relu" in tensors) == (form == "QDQ")
    assert all(25 < layer.own.snr_db < 60 for layer in healthy.layers)
    found = ingot.compare(model, edited(path, "mix_scale", lambda s: s * 40), samples=IMAGES)
    assert [layer.tensor for layer in found.layers if layer.own.snr_db < 25] == ["mix"]
    assert found.keep == ("fp32:mix",)


@pytest.mark.parametrize("kind", ["int8", "fp16"])
def test_watching_changes_no_result(model, kind, opencl):
    reference = ingot.load(model)
    engine = (
        ingot.load(quantized(model))
        if kind == "int8"
        else ingot.load(model, "opencl", precision="fp16")
    )
    found = ingot.compare(reference, engine, samples=IMAGES)
    gaps = [engine(image[None]).astype(float) - reference(image[None]) for image in IMAGES]
    assert found.outputs["logits"].largest_difference == pytest.approx(np.abs(gaps).max(), 1e-7)
    (first,) = (layer for layer in found.layers if layer.name == "conv")
    if kind == "fp16":
        assert first.storage == "float16"
        assert 60 < first.own.snr_db < 80


def chain(folder, *operators):
    """Matrix products by the given factors, or operators, one after another."""
    nodes, weights, previous = [], {}, "x"
    for i, op in enumerate(operators):
        operands = [previous]
        if not isinstance(op, str):
            weights[f"w{i}"] = np.eye(8, dtype=np.float32) * op
            op, operands = "MatMul", [previous, f"w{i}"]
        nodes.append(helper.make_node(op, operands, [previous := f"t{i}"], f"layer{i}"))
    ends = [value("x", [1, 8])], [value(previous, [1, 8])]
    np.save(folder / "x.npy", np.arange(1, 9, dtype=np.float32))
    return save_model(folder / "chain.onnx", nodes, *ends, weights)


def test_the_printed_flag_mends_an_overflow(cli, tmp_path, opencl):
    path = chain(tmp_path, 500, 500, 2, 1e-3, 1e-3)
    command = [
        "compare",
        path,
        "--device=opencl",
        "--precision=fp16",
        "--samples",
        tmp_path / "x.npy",
    ]
    text = cli(*command).stdout
    assert "The first FP16 overflow is in layer layer1 (MatMul)" in text
    flags = shlex.split(text[text.index("--keep") :])
    assert flags == ["--keep", "fp32:layer1", "--keep", "fp32:layer2"]
    mended = as_json(cli(*command, *flags, "--json"))
    assert mended["first_not_finite"] is None
    assert mended["error"] < 0.01


def test_the_first_nan_is_named(tmp_path):
    path = chain(tmp_path, 1, 1, "Log", 2)
    found = ingot.compare(path, edited(path, "w0", np.negative), samples=tmp_path / "x.npy")
    first = found.first_not_finite
    assert (first.layer, first.kind, first.in_reference) == ("layer1", "NaN", False)
    assert [layer.name for layer in found.worst] == ["layer0"]
    assert found.error == np.inf
    assert ingot.compare(path, path, samples=-np.ones((1, 8))).first_not_finite.in_reference


def test_no_flag_is_offered_for_a_nan_that_the_reference_has(cli, tmp_path):
    path = chain(tmp_path, -1, 1, "Log", 2)
    onnx.save(edited(path, "w0", lambda w: w * 2), other := tmp_path / "other.onnx")
    text = cli("compare", path, other, "--precision=bf16", "--samples", tmp_path / "x.npy").stdout
    assert "1. layer0" in text
    assert text.endswith("so the cause is in the model or its input.\n")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("shape", [(4, 32), (1, 32, 6, 6)])
def test_every_product_of_a_16_bit_chain_is_listed(cli, tmp_path, precision, shape):
    g = Graph()
    y, results = g.input(*shape), []
    for _ in range(3):
        y = g.Relu(g.dense(y, 32, 32) if len(shape) == 2 else g.conv(y, 32, 32))
        results.append(y)
    (tmp_path / "m.onnx").write_bytes(g.model(y))
    np.save(tmp_path / "x.npy", g.normal(*shape).astype(np.float32))
    options = ["--precision", precision, "--samples", tmp_path / "x.npy", "--json"]
    layers = as_json(cli("compare", tmp_path / "m.onnx", *options))["layers"]
    assert [layer["tensor"] for layer in layers] == results
    assert all(layer["own"]["cosine"] > 0.999 for layer in layers)


def test_figures_are_floats_even_when_whole(model):
    found = ingot.compare(model, model, samples=IMAGES)
    own = found.layers[0].own
    assert repr((found.error, own.largest_difference, own.cosine)) == "(0.0, 0.0, 1.0)"


def test_against_saved_tensors(cli, model, samples, tmp_path):
    runs = [peer_tensors(model, ["conv", "relu", "mix", "logits"], image[None]) for image in IMAGES]
    saved = tmp_path / "saved.npz"
    np.savez_compressed(
        saved, **{name: np.concatenate([r[name] for r in runs]) for name in runs[0]}
    )
    onnx.save(edited(model, "mixing", lambda w: w * 1.5), tmp_path / "faulty.onnx")
    done = cli(
        "compare", tmp_path / "faulty.onnx", "--samples", samples, "--expected", saved, "--json"
    )
    report = as_json(done)
    assert [report["layers"][i]["name"] for i in report["worst"]] == ["mix"]
    assert report["outputs"][0]["carried"]["relative_error"] == pytest.approx(0.5, 1e-4)
    assert "1 of the saved tensors, such as 'conv', were not compared" in done.stderr
    opened = ingot.compare(ingot.load(model, optimize=False), samples=samples, expected=saved)
    assert ([layer.tensor for layer in opened.layers], opened.worst) == (list(runs[0]), ())
    outputs = [run["logits"] for run in runs]
    assert ingot.compare(model, samples=list(IMAGES), expected=outputs).error == 0
    assert ingot.compare(model, samples=list(IMAGES), expected=[-y for y in outputs]).error == 1


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"scores": np.ones(6)}, "no array with the name of an output, such as 'logits'"),
        (np.ones(7), "has 7 numbers, but the model's is"),
        ([np.ones(6)] * 2, "1 samples, but saved outputs for 2"),
    ],
)
def test_saved_tensors_that_do_not_fit(model, expected, message):
    with pytest.raises(ingot.InputError, match=message):
        ingot.compare(model, samples=IMAGES[0], expected=expected)


@pytest.mark.parametrize(("factor", "warns"), [(1, False), (0.7, False), (255, True), (0.1, True)])
def test_inputs_far_from_the_calibration_data(model, factor, warns):
    proto = onnx.load(model)
    helper.set_model_props(proto, {"ingot.calibration.range.images": "-4 4 0 1"})
    warnings = ingot.compare(model, proto, samples=IMAGES * factor).warnings
    assert ["calibration data went from -4 to 4" in text for text in warnings] == [True] * warns


def test_wrong_usage(cli, model, samples):
    assert "needs --samples" in cli("compare", model, model, status=2).stderr
    assert "needs a second model" in cli("compare", model, "--samples", samples, status=2).stderr
    text = cli("compare", model, "--reference-optimize", 0, "--samples", samples).stdout
    assert "100.0% of the best classes agree" in text
    assert "No layer differs by more than float32 rounding" in text


def test_an_engine_that_ingot_calibrated(cli, model, samples, tmp_path):
    def build_and_compare(*flags):
        cli(
            "build",
            model,
            "--precision=int8",
            "--calibrate",
            samples,
            "-o",
            tmp_path / "int8.ingot",
            *flags,
        )
        return as_json(
            cli("compare", model, tmp_path / "int8.ingot", "--samples", samples, "--json")
        )

    report = build_and_compare()
    errors = {layer["name"]: layer["own"]["relative_error"] for layer in report["layers"]}
    assert 1e-3 < errors["mix"] < 0.05
    assert errors["linear"] < 1e-4
    assert report["warnings"] == []
    assert report["keep"][0] == "fp32:conv"
    mended = build_and_compare("--keep", report["keep"][0])
    assert report["layers"][0]["tensor"] == "images"
    assert mended["layers"][0]["name"] == "conv"
    (warning,) = ingot.compare(model, tmp_path / "int8.ingot", samples=IMAGES * 255).warnings
    assert "calibration data" in warning


def test_the_printed_flags_stop_a_tensor_from_being_rounded():
    """Exp's long tail leaves few codes for most of its result, which two layers read."""
    g = Graph()
    wide = g.Exp(g.Mul(g.conv(g.input(1, 3, 16, 16), 3, 8), 2.0))
    first = g.conv(wide, 8, 8)
    second = g.conv(g.Transpose(wide, perm=[0, 1, 3, 2]), 8, 8)
    joined = g.conv(g.Tanh(g.Mul(g.Add(first, second), 0.01)), 8, 8)
    model = g.model(g.conv(g.Relu(g.conv(g.Relu(joined), 8, 8)), 8, 8))
    feeds = [g.feeds() for _ in range(16)]

    def compared(keep):
        engine = ingot.calibrate(model, feeds, method="max", keep=keep)
        return ingot.compare(model, engine, samples=feeds)

    before = compared(None)
    assert {f"fp32:{name.removesuffix('_0')}" for name in (first, second)} <= set(before.keep)
    after = compared(before.keep)
    for found, storage in (before, "uint8"), (after, "float32"):
        assert [layer.storage for layer in found.layers if layer.tensor == wide] == [storage]
    assert after.error < before.error / 2
