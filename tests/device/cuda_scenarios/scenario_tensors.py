"""Inputs and outputs that stay on the card."""

import ctypes
import subprocess
import sys
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest
from cuda_support import STAND_IN_CUDA
from scenario_support import (
    CAPTURES,
    GRAPH_LAUNCHES,
    LAUNCHES,
    Checked,
    call,
    calls_in,
    chained,
    free_bytes,
    ingot_call,
    leaves_no_context_current,  # noqa: F401
    made_by,
    on_card,
)
from test_frames_on_device import boxes, candidates, detector

import ingot
from cli_support import classifier_model, echo_model, noise
from frame_support import noise_frame, noise_planes
from graphs import Graph, assert_close, load
from libingot import Engine, Frame, IngotError, Vision, library


class Foreign:
    """Another library's array, whose contents are still on their way on a stream of its own."""

    def __init__(self, array, card=0, offset=0):
        self.card = card
        with on_card(card):
            self.stream = made_by("cuStreamCreate", 1)
            self.pointer = made_by("cuMemAlloc_v2", c_size_t(array.nbytes + offset)).value + offset
            data, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
            call("cuMemcpyHtoDAsync_v2", c_void_p(self.pointer), data, size, self.stream)
        memory = (ctypes.c_char * array.nbytes).from_address(self.pointer)
        self.view = np.frombuffer(memory, array.dtype).reshape(array.shape)

    def __dlpack_device__(self):
        return 2, self.card

    def __dlpack__(self, *, stream):
        with on_card(self.card):
            event = made_by("cuEventCreate", 2)
            call("cuEventRecord", event, self.stream)
            call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        return self.view.__dlpack__()


def test_tensors_stay_on_the_card_and_their_addresses_may_change():
    run = chained(2)

    def once(offset=0):
        (x,) = run.g.feeds().values()
        given, got = Foreign(x, offset=offset), []
        copies = "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"
        counts = calls_in(lambda: got.append(run.engine(given)), *copies, CAPTURES, GRAPH_LAUNCHES)
        assert_close(
            {"y": got[0].numpy()}, {"y": next(iter(run.reference.run({"x0": x}).values()))}
        )
        return counts

    for _ in range(3):
        once()
    assert [once(offset) for offset in (0, 4, 256)] == [[0, 0, 0, 1]] * 3


def test_fixed_buffers_are_all_in_the_graph():
    run = chained(2)
    feeds = run.g.feeds()
    x, y = Foreign(feeds["x0"]), Foreign(np.zeros((2, 8), np.float32))
    run.engine(x, out=y), run.engine(x, out=y)
    y.view[...] = 0
    assert calls_in(lambda: run.engine(x, out=y), GRAPH_LAUNCHES, LAUNCHES) == [1, 0]
    np.testing.assert_allclose(y.view, *run.reference.run(feeds).values(), rtol=1e-4)


def test_an_output_feeds_another_engine_and_outlives_its_own():
    first, second = chained(2), chained(2)
    feeds = first.g.feeds()
    x = Foreign(feeds["x0"])
    between = first.engine(x)
    assert repr(between) == "<ingot.DeviceTensor float32[2, 8] on cuda:0>"
    first.engine.close()
    wanted = second.reference.run({"x0": between.numpy()})
    np.testing.assert_allclose(second.engine(between).numpy(), *wanted.values(), rtol=1e-4)
    free, capsule = free_bytes(), between.__dlpack__()
    del between
    assert free_bytes() == free
    del capsule
    assert free_bytes() == free + 64


def test_an_output_whose_shape_depends_on_data_ends_on_the_card_too():
    g = Graph()
    run = Checked(g, g.NonZero(g.Relu(g.input(6))))
    got = run.engine(Foreign(np.array([1, -1, 0, 2, 3, -4], np.float32)))
    assert got.numpy().tolist() == [[0, 3, 4]]


def test_wrong_tensors_are_refused():
    run, x = chained(), np.ones((2, 8), np.float32)
    good, strided, on_host, short = (Foreign(x) for _ in range(4))
    strided.view, on_host.view = strided.view.reshape(8, 2).T, x
    short.view = np.lib.stride_tricks.as_strided(short.view, (3, 8))
    for given, out, words in [
        (Foreign(x, card=1), None, "on cuda:1, but the engine on cuda:0"),
        (Foreign(x.astype(np.float16)), None, "must be float32, not float16"),
        (Foreign(x, offset=2), None, "not aligned"),
        (strided, None, "not dense"),
        (on_host, None, "not in a card's memory"),
        (short, None, "only 64 bytes"),
        (good, good, "overlaps"),
        (good, x, "must be on cuda:0"),
        (good, Foreign(x[:1]), "has shape"),
    ]:
        with pytest.raises(ingot.InputError, match=words):
            run.engine(given, out=out)
    with pytest.raises(ingot.InputTypeError, match="copy it to the CPU"):
        ingot.load(run.model)(good)
    run(n=2)


def bound_to_buffers(run, given, taken):
    engine = load(run.model, device="cuda:0")
    shape = (ctypes.c_int64 * 2)(2, 8)
    ingot_call("context_set_input_buffer", engine._context, None, 1, 2, shape, given)
    ingot_call("context_set_output_buffer", engine._context, None, taken)
    return engine


def test_a_run_from_c_keeps_its_place_in_the_callers_stream():
    run = chained(2)
    feeds, got = run.g.feeds(), np.zeros((2, 8), np.float32)
    x, y, buffers = Foreign(feeds["x0"]), Foreign(got), [c_void_p(), c_void_p()]
    wrapper = load(run.model, device="cuda:0")
    for tensor, buffer in zip((x, y), buffers, strict=True):
        ingot_call(
            "buffer_wrap", wrapper._engine, c_void_p(tensor.pointer), c_size_t(64), byref(buffer)
        )
    engine = bound_to_buffers(run, *buffers)
    ingot_call("context_start_on_stream", engine._context, x.stream)
    with on_card():
        to, size = c_void_p(got.ctypes.data), c_size_t(64)
        call("cuMemcpyDtoHAsync_v2", to, c_void_p(y.pointer), size, x.stream)
        call("cuStreamSynchronize", x.stream)
    np.testing.assert_allclose(got, *run.reference.run(feeds).values(), rtol=1e-4)
    ingot_call("context_wait", engine._context)


@pytest.mark.parametrize("name", ["nv12", "p010"])
def test_a_decoders_surfaces_are_read_in_place_after_the_default_stream(tmp_path, name):
    size, pitch, region = (61, 45), 256, (3, 5, 30, 41)
    surface = np.zeros((48 + 23, pitch), np.uint8)
    for top, plane in zip((0, 48), noise_planes(name, size)[0], strict=True):
        rows = np.ascontiguousarray(plane).reshape(len(plane), -1).view(np.uint8)
        surface[top : top + len(rows), : rows.shape[1]] = rows
    engine = Engine(echo_model(tmp_path, [4, 3, 16, 24]), device="cuda:0")
    vision = Vision(engine, head="none", resize="letterbox")
    hosted = noise_frame(name, size, region, rotation=90)
    vision.set_frames([hosted] * 4)  # Allocating later would wait for the default stream.
    vision.run()
    with on_card():
        pointer = made_by("cuMemAlloc_v2", c_size_t(surface.nbytes))
        data = c_void_p(surface.ctypes.data)
        call("cuMemcpyHtoDAsync_v2", pointer, data, c_size_t(surface.nbytes), None)
    planes = [(pointer.value, pitch), (pointer.value + 48 * pitch, pitch)]
    frames = [Frame(name, size, planes, memory="device", rotation=turn) for turn in (0, 90)]
    frames[1].set_region(*region)
    assert calls_in(lambda: vision.set_frames(frames * 2), "cuStreamSynchronize") == [1]
    vision.run()
    wanted = [vision.preprocess(frame) for frame in (noise_frame(name, size), hosted)]
    np.testing.assert_array_equal(engine.outputs()["y"], wanted * 2)
    with pytest.raises(IngotError, match=r"frame 0: plane 1: only \d+ bytes are allocated"):
        vision.set_frames([Frame(name, (61, 60), planes, memory="device")], 4)


def test_sifting_takes_one_copy_once_the_lists_length_is_known(tmp_path):
    before = free_bytes()
    host, card = (
        detector(tmp_path, "yolov5", candidates("yolov5"), device, threshold=0)
        for device in ("cpu", "cuda:0")
    )
    counts = [calls_in(card.run, "cuMemcpyDtoHAsync_v2") for _ in range(3)]
    assert counts == [[2], [1], [1]]
    host.run()
    assert boxes(card, 2) == boxes(host, 2)
    del card
    assert free_bytes() == before


EXPORTER = """
import ctypes as c, sys
cuda, context, memory = c.CDLL(sys.argv[1]), c.c_void_p(), c.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0)
cuda.cuCtxPushCurrent_v2(context), cuda.cuMemAlloc_v2(c.byref(memory), c.c_size_t(1000))
handle = c.create_string_buffer(64)
cuda.cuIpcGetMemHandle(handle, memory)
print(handle.raw.hex(), flush=True)
c.memmove(memory.value + 100, bytes.fromhex(input()), 64)
print(flush=True)
input()
print(c.string_at(memory.value + 500, 64).hex(), flush=True)
"""


def test_another_processs_memory_by_ipc():
    run, whole, parts = chained(2), c_void_p(), [c_void_p(), c_void_p()]
    feeds = run.g.feeds()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", EXPORTER, STAND_IN_CUDA], **pipes) as other:

        def tell(line):
            print(line, file=other.stdin, flush=True)
            return bytes.fromhex(other.stdout.readline())

        def open_ipc(handle, size):
            sizes = c_size_t(len(handle)), c_size_t(size)
            ingot_call("buffer_open_ipc", b"cuda:0", handle, *sizes, byref(whole))

        handle = bytes.fromhex(other.stdout.readline())
        tell(feeds["x0"].tobytes().hex())
        for wrong in [(handle, 1001, "1000 bytes"), (bytes(64), 1, "refused"), (b"a", 1, "64")]:
            with pytest.raises(IngotError, match=wrong[2]):
                open_ipc(*wrong[:2])
        open_ipc(handle, 1000)
        with pytest.raises(IngotError, match="do not fit"):
            ingot_call("buffer_slice", whole, c_size_t(990), c_size_t(11), byref(parts[0]))
        for offset, part in zip((100, 500), parts, strict=True):
            ingot_call("buffer_slice", whole, c_size_t(offset), c_size_t(64), byref(part))
        library().ingot_buffer_free(whole)
        bound_to_buffers(run, *parts).execute()
        got = np.frombuffer(tell(""), np.float32).reshape(2, 8)
    np.testing.assert_allclose(got, *run.reference.run(feeds).values(), rtol=1e-4)
    assert calls_in(lambda: [*map(library().ingot_buffer_free, parts)], "cuIpcCloseMemHandle") == [
        1
    ]


def test_photos_of_any_size_share_one_graph(tmp_path):
    model = classifier_model(tmp_path, (2, 3, 32, 32))
    on_the_card, on_the_cpu = ingot.Classifier(model, device="cuda:0"), ingot.Classifier(model)
    for width in (40, 300, 90):
        photos = [noise(width, 50), noise(33, width)]
        for got, wanted in zip(on_the_card(photos), on_the_cpu(photos), strict=True):
            assert [r.score for r in got] == pytest.approx([r.score for r in wanted], abs=1e-5)
    assert calls_in(lambda: on_the_card(photos), CAPTURES, GRAPH_LAUNCHES) == [0, 1]
