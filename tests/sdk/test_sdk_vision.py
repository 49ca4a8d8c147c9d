"""Classifier and Detector, beside the ingot program."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import ingot
from cli_support import as_json, classifier_model, noise, noise_photo
from sdk_support import detector_model

LABELS = ["ant", "bée", 'c"at', "dog", "eel", "🦊"]


@pytest.fixture
def classifier(tmp_path):
    return ingot.Classifier(classifier_model(tmp_path), LABELS, top=6, threads=1)


def test_classes_are_the_programs(cli, tmp_path):
    model, photo = classifier_model(tmp_path), noise_photo(tmp_path, name="photo.jpg")
    (labels := tmp_path / "labels.txt").write_text("\n".join(LABELS))
    flags = "--top", 4, "--mean", "0.1,0.2,0.3", "--labels", labels, "--json"
    wanted = as_json(cli("run", model, photo, *flags))["photos"][0]["results"]
    for given in labels, LABELS, dict(enumerate(LABELS)):
        got = ingot.Classifier(model, given, top=4, mean=(0.1, 0.2, 0.3))(photo)
        assert [(r.class_id, r.label, r.box) for r in got] == [
            (r["class_id"], r["label"], None) for r in wanted
        ]
        assert [r.score for r in got] == pytest.approx([r["score"] for r in wanted], abs=1e-5)


def test_every_form_of_a_picture(classifier, tmp_path):
    pixels, photo = noise(96, 64), noise_photo(tmp_path)
    picture, wanted = Image.fromarray(pixels), list(classifier(photo))
    picture.save(tmp_path / "photo.bmp")
    exif = Image.Exif()
    exif[0x112] = 6
    picture.rotate(90, expand=True).save(turned := tmp_path / "turned.png", exif=exif)
    forms = [str(photo), picture, pixels, pixels.transpose(2, 0, 1), picture.convert("RGBA")]
    forms += [tmp_path / "photo.bmp", turned, Image.open(turned), np.asfortranarray(pixels)]
    assert [list(results) for results in classifier(forms)] == [wanted] * len(forms)
    assert (
        list(classifier(pixels[..., ::-1], bgr=True))
        == wanted
        != list(classifier(pixels[..., ::-1]))
    )
    assert [list(results) for results in classifier(np.stack([pixels] * 2))] == [wanted] * 2
    assert classifier([]) == [] and len(classifier(tmp_path.glob("*.png"))) == 2


@pytest.mark.parametrize("pixels", [noise(40, 40, 4), noise(40, 40)[..., 0]], ids=["alpha", "grey"])
def test_other_channels_are_read_as_in_a_file(classifier, tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    from_file, *others = classifier([tmp_path / "photo.png", pixels, Image.fromarray(pixels)])
    assert [list(results) for results in others] == [list(from_file)] * 2


def test_a_fixed_batch_takes_any_number_of_pictures(classifier, tmp_path):
    pictures = [noise(width, 40) for width in range(40, 45)]
    batched = ingot.Classifier(classifier_model(tmp_path, (3, 3, 32, 32)), LABELS, top=6)
    for got, wanted in zip(batched(pictures), classifier(pictures), strict=True):
        assert [r.score for r in got] == pytest.approx([r.score for r in wanted], abs=1e-5)


def test_takes_loads_options_and_can_be_pickled(classifier, tmp_path):
    stages, model, picture = [], classifier_model(tmp_path), noise(50, 40)
    other = ingot.Classifier(model, LABELS, top=6, batch=2, progress=lambda *s: stages.append(s))
    assert stages and other.engine.describe()["inputs"][0]["prepared_shape"][0] == 2
    got = pickle.loads(pickle.dumps(other))([picture] * 3)
    assert [[r.label for r in each] for each in got] == [[r.label for r in classifier(picture)]] * 3


def test_the_engine_is_shared_safely(classifier):
    x = np.ones((1, 3, 32, 32), np.float32)
    kept = classifier.engine(x)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(classifier, [noise(50, 50)] * 20))
    assert all(list(each) == list(results[0]) for each in results)
    assert_array_equal(kept, classifier.engine(x))
    with ingot.Classifier(classifier.engine) as second:
        assert second(noise(50, 50))[0].label == f"class {results[0][0].class_id}"
    assert not classifier.engine.closed
    classifier.close()
    with pytest.raises(ingot.ClosedError):
        classifier(noise(50, 50))
    assert results[0].draw().shape == (50, 50, 3)


def test_boxes_and_drawings(cli, tmp_path):
    model, photo = detector_model(tmp_path), noise_photo(tmp_path, 192, 128)
    detector = ingot.Detector(model, head="end2end", threshold=0.6)
    results = detector(photo)
    assert [(r.class_id, r.box) for r in results] == [(0, (24, 16, 96, 64))]
    assert (results.width, results.height) == (192, 128) and detector.settings["head"] == "end2end"
    assert "0.900  class 0" in repr(results) and "(24, 16) to (96, 64)" in repr(results)
    cli("run", model, photo, "--head", "end2end", "--threshold", 0.6, "--draw", tmp_path / "c.png")
    results.save(tmp_path / "python.png")
    pixels = noise(192, 128)
    drawings = Image.open(tmp_path / "python.png"), Image.open(io.BytesIO(results._repr_png_()))
    for drawing in *drawings, detector(pixels).draw():
        assert_array_equal(drawing, Image.open(tmp_path / "c.png"))
    assert_array_equal(pixels, noise(192, 128))
    results.save(tmp_path / "python.JPG")
    assert Image.open(tmp_path / "python.JPG").format == "JPEG"
    with pytest.raises(ingot.ArgumentError, match=r"\.jpg or \.png"):
        results.save(tmp_path / "python.gif")
    with pytest.raises(ingot.FileError, match="absent"):
        results.save(tmp_path / "absent" / "python.png")


def test_a_trained_detector(data):
    detector = ingot.Detector(data("models/yolox_nano.onnx"), data("coco/classes.txt"))
    bus = detector(data("coco/images/000000001584.jpg"))[0]
    assert bus.label == "bus" and bus.box == pytest.approx((127, 64, 548, 545), abs=40)


def test_wrong_pictures(classifier, tmp_path, capfd):
    (cut := tmp_path / "cut.jpg").write_bytes(
        noise_photo(tmp_path, name="a.jpg").read_bytes()[:999]
    )
    for picture, kind, message in (
        (cut, ingot.PictureError, "cut short"),
        (tmp_path / "classifier.onnx", ingot.PictureError, "not a JPEG or PNG"),
        (tmp_path / "absent.jpg", FileNotFoundError, "absent.jpg"),
        (np.ones((8, 8, 3), np.float32), ingot.InputTypeError, "uint8, not float32"),
        (np.ones((8, 8, 2), np.uint8), ingot.InputShapeError, r"\(8, 8, 2\)"),
        (np.ones((0, 8, 3), np.uint8), ingot.InputShapeError, r"\(0, 8, 3\)"),
        (Image.new("F", (8, 8), 0.5), ingot.InputTypeError, "mode 'F'"),
        (None, ingot.InputTypeError, "not NoneType"),
    ):
        with pytest.raises(kind, match=message):
            classifier(picture)
    assert len(classifier(noise(9, 9))) == 6 and capfd.readouterr().err == ""


def test_wrong_settings(tmp_path):
    model = classifier_model(tmp_path)
    for make, message in (
        (lambda: ingot.Detector(model), "use ingot.Classifier"),
        (lambda: ingot.Classifier(detector_model(tmp_path)), "use ingot.Detector"),
        (lambda: ingot.Classifier(model, ["one", "two"]), "`labels` has 2"),
        (lambda: ingot.Classifier(model, layout="nhwc"), "give layout='nchw'"),
        (lambda: ingot.Classifier(model, treshold=1), "treshold"),
        (lambda: ingot.Classifier(model, head="none"), "raw outputs"),
        (lambda: ingot.Classifier(ingot.load(model), threads=1), "already loaded"),
    ):
        with pytest.raises(ingot.ArgumentError, match=message):
            make()
