"""Whole networks on a card: accuracy beside ONNX Runtime and PyTorch, and memory. They need
PyTorch, and `make test-gpu` runs them."""

import csv

import numpy as np
import onnxruntime
import pytest
from device_checks import DEVICE

import ingot
from accuracy import TOLERANCE, distance
from catalog import MODELS, MODELS_DIR
from cli_support import as_json
from graphs import Graph, load

pytestmark = [pytest.mark.gpu, pytest.mark.models]


@pytest.fixture(scope="module", autouse=True)
def torch():
    module = pytest.importorskip("torch")
    module.set_num_threads(2)
    with module.no_grad():
        yield module


def exported(name):
    from gpu_row import FOLDER, export_for
    from networks import zoo

    network = zoo.build(name, False)
    inputs = network.sample(1)
    return network, inputs, export_for(network, inputs, FOLDER / f"{name}.1.onnx")


def arrays(inputs):
    return {name: x.numpy() for name, x in inputs.items()}


def run(model, feeds, **options):
    """The output of a run that replays the plans that earlier ones have recorded."""
    engine = load(model, device=DEVICE, fallback=0, **options)
    return [next(iter(engine.run(feeds).values())) for _ in range(4)][-1]


@pytest.mark.parametrize("name", MODELS)
def test_accuracy(torch, name):
    from gpu_rivals import as_array, for_inference, torch_inputs
    from gpu_row import relative_error

    network, inputs, model = exported(name)
    feeds = arrays(inputs)
    [exact] = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(
        None, feeds
    )
    on_cpu = distance(list(load(model).run(feeds).values()), [exact])
    error = distance([run(model, feeds)], [exact])
    print(f"measured: fp32 {error:.1e} (the CPU {on_cpu:.1e})")
    assert error <= min(TOLERANCE, 10 * on_cpu)
    for precision, dtype in ("fp16", torch.half), ("tf32", torch.half), ("bf16", torch.bfloat16):
        theirs = for_inference(network.module, DEVICE, dtype)(*torch_inputs(inputs, DEVICE, dtype))
        allowed = 2 * relative_error(as_array(theirs), exact)
        error = relative_error(run(model, feeds, precision=precision), exact)
        print(f"measured: {precision} {error:.1e} (PyTorch in {dtype} {allowed / 2:.1e})")
        assert error <= allowed


def test_int8_is_as_accurate_as_on_the_cpu(tmp_path):
    from gpu_row import calibrated, relative_error

    network, inputs, model = exported("resnet18")
    feeds, codes = arrays(inputs), calibrated(network, model, tmp_path / "int8.ingot")
    exact, on_cpu = (load(path).run(feeds)["logits"] for path in (model, codes))
    error = relative_error(run(codes, feeds), exact)
    print(f"measured: int8: {error:.1e} (the CPU {relative_error(on_cpu, exact):.1e})")
    assert error <= 1.25 * relative_error(on_cpu, exact)


@pytest.fixture
def trained_resnet18(torch, tmp_path):
    from gpu_row import export_for
    from networks import zoo

    weights = MODELS_DIR / "resnet18.trained.pt"
    if not weights.exists():
        pytest.skip(f"needs {weights}, which `make gpu-kit` packs")
    network = zoo.classifier("resnet18")
    network.module.eval().load_state_dict(torch.load(weights))
    return export_for(network, network.sample(1), tmp_path / "trained.onnx")


@pytest.fixture
def labelled(data):
    """The photos, and their classes."""
    with data("imagenet/labels.csv").open() as listing:
        rows = list(csv.DictReader(listing))
    photos = np.array([data(f"imagenet/{row['file']}") for row in rows])
    return photos, np.array([int(row["class_index"]) for row in rows])


def top_classes(model, photos, device=DEVICE, **options):
    settings = {"batch": 25, "fallback": device == "cpu", "threads": 2, **options}
    with ingot.Classifier(model, device=device, resample="bicubic", **settings) as classifier:
        return np.array([found[0].class_id for found in classifier(list(photos))])


def test_a_trained_resnet18_keeps_its_top_class_in_fp16(trained_resnet18, labelled):
    photos, classes = labelled
    full, half = (top_classes(trained_resnet18, photos, precision=p) for p in ("fp32", "fp16"))
    right = np.mean(full == classes)
    print(f"measured: top-1 {right:.1%}; FP16 agrees on {np.mean(full == half):.1%} of {len(full)}")
    assert right > 0.6 and np.mean(full == half) >= 0.99


def test_a_calibrated_resnet18_loses_at_most_a_point(trained_resnet18, labelled, tmp_path):
    """Calibrated on one half of the photos and scored on the other, both ways round."""
    (photos, classes), engine = labelled, tmp_path / "int8.ingot"
    full = top_classes(trained_resnet18, photos)
    answers = {device: np.empty_like(full) for device in (DEVICE, "cpu")}
    for seen in 0, 1:
        settings = {"resample": "bicubic", "threads": 2}
        ingot.calibrate(trained_resnet18, list(photos[seen::2]), **settings).save(engine)
        for device, found in answers.items():
            found[1 - seen :: 2] = top_classes(engine, photos[1 - seen :: 2], device)
    for device, found in answers.items():
        print(
            f"measured: top-1 {np.mean(full == classes):.1%}, and in INT8 on {device} "
            f"{np.mean(found == classes):.1%}, which agrees on {np.mean(found == full):.1%}"
        )
    assert np.mean(full == classes) > 0.6
    assert 100 * (np.sum(full == classes) - np.sum(answers[DEVICE] == classes)) <= len(classes)


@pytest.mark.parametrize("name", ["yolov5n_fp16", "yolox_nano"])
def test_a_quantised_detector_scores_as_on_the_cpu(cli, data, tmp_path, name):
    engine, coco = tmp_path / "int8.ingot", data("coco")
    calibration = "--calibrate", coco / "images", "--no-tune", "--threads", 2
    cli("build", data(f"models/{name}.onnx"), "-o", engine, *calibration)
    on_cpu, on_card = (
        as_json(cli("eval", engine, "--data", coco, "--device", device, "--threads", 2, "--json"))
        for device in ("cpu", DEVICE)
    )
    on_cpu, on_card = (report["results"][0]["map50"] for report in (on_cpu, on_card))
    print(f"measured: {name} in INT8 has mAP@0.5 {on_card:.3f} (the CPU {on_cpu:.3f})")
    assert on_card >= on_cpu - 0.02 > 0.3


def test_memory_stays_flat(torch):
    """It reads the whole card's free memory, so nothing else may use the card."""
    g = Graph()
    small = g.model(g.dense(g.Flatten(g.Relu(g.conv(g.input(1, 3, 8, 8), 3, 16))), 1024, 16))
    _, inputs, model = exported("resnet18")
    engine, feeds = load(model, device=DEVICE, precision="fp16"), arrays(inputs)

    def free_after(runs, loads):
        for _ in range(runs):
            engine.run(feeds)
        for _ in range(loads):
            run(small, g.feeds(), precision="fp16")
        return torch.cuda.mem_get_info(DEVICE)[0]

    before, after = free_after(20, 3), free_after(10_000, 100)
    print(f"measured: 10,000 runs and 100 loads took {before - after} bytes")
    assert before - after <= 2 << 20
