"""Calibration caches: ours, and TensorRT's."""

import logging
import struct

import numpy as np
import pytest
import xxhash

import ingot
from calibration_support import convolutional, input_coding, relative_error, samples_of, transformer
from cli_support import classifier_model, noise_photo
from graphs import Graph, oracle


@pytest.mark.parametrize("make", [convolutional, transformer])
def test_a_cache_gives_the_same_engine(tmp_path, make):
    g, model = make()
    samples, cache = samples_of(g), tmp_path / "cache"
    ingot.calibrate(model, samples, save_cache=cache, keep="fp32:*0")
    for options in {"method": "entropy"}, {"method": "max", "keep": "fp32:*4"}:
        ingot.calibrate(model, samples, **options).save(tmp_path / "fresh")
        ingot.calibrate(model, cache=cache, **options).save(tmp_path / "cached")
        assert (tmp_path / "fresh").read_bytes() == (tmp_path / "cached").read_bytes()


def test_a_cache_replaces_only_a_cache(tmp_path):
    model, photo, cache = classifier_model(tmp_path), noise_photo(tmp_path), tmp_path / "cache"
    for path in model, photo:
        before = path.read_bytes()
        with pytest.raises(ingot.ArgumentError, match="will not write a cache over"):
            ingot.calibrate(model, photo, save_cache=path)
        assert path.read_bytes() == before
    cache.touch()
    for count in 1, 2:
        ingot.calibrate(model, [photo] * count, save_cache=cache)
        assert ingot.calibrate(model, cache=cache).calibration["samples"] == count


def test_a_cache_knows_how_its_photos_were_scaled(cli, tmp_path, caplog):
    model, photo, cache = classifier_model(tmp_path), noise_photo(tmp_path), tmp_path / "cache"
    ingot.calibrate(model, photo, save_cache=cache, scale="1/255", mean=0.5, std=0.5)
    build = "build", model, "-o", tmp_path / "engine", "--no-tune", "--calibration-cache", cache
    flags = "--scale 0.00392157 --mean 0.5,0.5,0.5 --std 0.5,0.5,0.5"
    assert f"give {flags}, or" in cli(*build).stderr
    assert "warning" not in cli(*build, *flags.split()).stderr
    loaded = ingot.load(model)
    for mean, warns in (127.5, False), (0, True):
        for samples in {}, {"samples": [photo] * 2, "max_error": 0.5}:
            caplog.clear()
            ingot.calibrate(loaded, cache=cache, scale=1, mean=mean, std=127.5, **samples)
            assert ("scales photos unlike" in caplog.text) == warns
    assert "ingot.vision.mean" not in ingot.calibrate(loaded, cache=cache).metadata
    ingot.calibrate(model, np.ones((3, 32, 32), np.float32), save_cache=cache)
    assert "warning" not in cli(*build, "--scale", 9).stderr


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def cache_file(body, version=1, oldest_reader=1):
    return (
        b"\x89INGCAL\n"
        + struct.pack("<IIQ", version, oldest_reader, xxhash.xxh64_intdigest(body))
        + body
    )


def one_layer():
    g = Graph()
    return g.model(g.Conv(g.input(1, 1, 4, 4), np.full((2, 1, 1, 1), 0.5)))


def test_format_1_is_read_as_documented(tmp_path):
    layer = field(1, b"conv0_0") + b"\x10\x02\x1d" + struct.pack("<f", 0.5)
    ranges = struct.pack("<8f", -9, 9, -1, 4.1, -2, 2, -3, 3)
    body = b"\x08\x07" + field(2, b"percentile") + field(3, layer)
    body += field(4, field(1, b"x0") + field(2, ranges)) + field(15, b"from a later release")
    (tmp_path / "cache").write_bytes(cache_file(body, version=2))
    engine = ingot.calibrate(one_layer(), cache=tmp_path / "cache")
    assert input_coding(engine, tmp_path) == pytest.approx((-1, 4.1))
    assert (engine.calibration["samples"], engine.calibration["method"]) == (7, "percentile")
    (tmp_path / "cache").write_bytes(cache_file(body, version=2, oldest_reader=2))
    with pytest.raises(ingot.UnsupportedError, match="later release"):
        ingot.calibrate(one_layer(), cache=tmp_path / "cache")


def test_damaged_and_foreign_caches_are_refused(tmp_path):
    g, model = convolutional()
    cache = tmp_path / "cache"
    ingot.calibrate(model, samples_of(g), save_cache=cache)
    with pytest.raises(ingot.ArgumentError, match="another model, in which node 'conv0'"):
        ingot.calibrate(convolutional(seed=1)[1], cache=cache)
    with pytest.raises(ingot.ArgumentError, match="another model: it knows 0 of"):
        ingot.calibrate(transformer()[1], cache=cache)
    whole = cache.read_bytes()
    for damaged in whole[:10], whole[:-1], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]:
        cache.write_bytes(damaged)
        with pytest.raises(ingot.ArgumentError, match="damaged"):
            ingot.calibrate(model, cache=cache)
    for foreign in b"", model:
        cache.write_bytes(foreign)
        with pytest.raises(ingot.ArgumentError, match="not a calibration cache"):
            ingot.calibrate(model, cache=cache)


def test_any_body_with_a_right_checksum_is_safe(tmp_path):
    g, model = convolutional()
    cache, original, outcomes = tmp_path / "cache", ingot.load(model), set()
    ingot.calibrate(original, samples_of(g), save_cache=cache)
    body = np.frombuffer(cache.read_bytes()[24:], np.uint8)
    for _ in range(150):
        changed = body.copy()
        changed[g.random.integers(0, len(body), 3)] = g.random.integers(0, 256, 3)
        cache.write_bytes(cache_file(changed.tobytes()))
        try:
            ingot.calibrate(original, cache=cache).run(g.feeds(batch=1))
            outcomes.add("built")
        except ingot.ArgumentError:
            outcomes.add("refused")
    assert outcomes == {"built", "refused"}


def tensorrt_cache(reaches):
    lines = [f"{name}: {struct.pack('>f', reach / 127).hex()}" for name, reach in reaches.items()]
    return "\n".join(["TRT-8601-EntropyCalibration2", *lines, ""])


@pytest.mark.parametrize(
    "retyped",
    [
        str,
        str.strip,
        lambda t: "\ufeff" + t.replace("\n", " \r\n\r\n"),
        lambda t: t.replace(": ", ":"),
    ],
)
def test_reads_tensorrt_caches(tmp_path, retyped):
    text = tensorrt_cache({"(Unnamed Layer* 0) [Scale]:1": 1, "x0": 3})
    (tmp_path / "cache").write_bytes(retyped(text).encode())
    engine = ingot.calibrate(one_layer(), cache=tmp_path / "cache")
    assert input_coding(engine, tmp_path) == pytest.approx((-3, 3), abs=0.02)


def test_a_tensorrt_cache_may_lack_some_tensors(tmp_path, caplog):
    g = Graph()
    first = g.Relu(g.conv(g.input(1, 3, 8, 8), 3, 8))
    model = g.model(g.conv(g.Relu(g.conv(first, 8, 8)), 8, 8))
    cache = tmp_path / "cache"
    cache.write_text(tensorrt_cache({"x0": 4, first: 6}))
    with caplog.at_level(logging.WARNING):
        engine = ingot.calibrate(model, cache=cache)
    assert "no range for the input of 1 layer" in caplog.text
    assert relative_error(engine.run, oracle(model), samples_of(g)) < 0.03
    after_relu = input_coding(ingot.calibrate(model, cache=cache, keep="fp32:conv0"), tmp_path)
    assert after_relu == pytest.approx((0, 6))
    for text, message in [
        (tensorrt_cache({"images": 1}), "another model.*lacks 'x0'"),
        (tensorrt_cache({"x0": 4, first: 6})[:-4], "line 3 is not"),
        (tensorrt_cache({}) + "x0: 0.25\n", "line 2 is not"),
    ]:
        cache.write_text(text)
        with pytest.raises(ingot.ArgumentError, match=message):
            ingot.calibrate(model, cache=cache)
