"""Runs a model with each of the tactics that the tuner tries for it."""

import ctypes
from contextlib import contextmanager

from graphs import EngineFile, assert_close, load, oracle
from libingot import library


@contextmanager
def debug_log(level=0):
    lines = []
    handler_type = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    handler = handler_type(lambda user, level, text: lines.append(text.decode()))
    library().ingot_set_log_handler(handler, None, level)
    try:
        yield lines
    finally:
        library().ingot_set_log_handler(None, None, 3)


def check_every_tactic(model, feeds, folder, isa, threads):
    """Tunes for the first of `feeds`, then forces each tactic that was tried and compares all of
    `feeds` with ONNX Runtime. Gives the tactics' names."""
    shapes = [f"{name}={'x'.join(map(str, array.shape))}" for name, array in feeds[0].items()]
    with debug_log() as lines:
        load(model, isa, threads=threads, tune=1, shape=shapes).save(folder / "tuned")
    tactics = {line.split()[2] for line in lines if line.split()[1] == "us"}
    wanted = list(map(oracle(model), feeds))
    saved = EngineFile(folder / "tuned")
    for name in sorted(tactics):
        forced = saved.with_records([[device, layer, name] for device, layer, _ in saved.records()])
        engine = load(forced, isa, threads=threads)
        assert name in [layer["tactic"] for layer in engine.describe()["layers"]]
        for inputs, outputs in zip(feeds, wanted, strict=True):
            assert_close(engine.run(inputs), outputs, context=name)
    return tactics
