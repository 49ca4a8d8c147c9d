"""Tests that look inside the stand-in for CUDA. test_cuda_stand_in.py runs them, on three cards."""

import ctypes
import gc
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_double, c_long, c_size_t, c_void_p

import numpy as np
import pytest
from cuda_support import STAND_IN_CUDA
from test_frames_on_device import boxes, candidates, detector
from test_placement import small_network

import ingot
from cli_support import as_json, classifier_model, echo_model, noise
from frame_support import noise_frame, noise_planes
from graphs import Graph, assert_close, load
from libingot import Engine, Frame, IngotError, Vision, _check, library
from plugin_support import CustomGraph

cuda = ctypes.CDLL(str(STAND_IN_CUDA))
GRAPH_LAUNCHES, CAPTURES = "cuGraphLaunch", "cuGraphInstantiateWithFlags"
BRANCHINGS = "cuStreamUpdateCaptureDependencies_v2"
LAUNCHES = "cuLaunchKernelEx"


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def made_by(name, *arguments):
    made = c_void_p()
    call(name, byref(made), *arguments)
    return made


def ingot_call(name, *arguments):
    function = getattr(library(), f"ingot_{name}")
    function.restype = c_void_p
    _check(function(*arguments))


@contextmanager
def on_card(number=0):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", made_by("cuDevicePrimaryCtxRetain", number))
    try:
        yield
    finally:
        made_by("cuCtxPopCurrent_v2")


def free_bytes():
    gc.collect()
    with on_card():
        return made_by("cuMemGetInfo_v2", byref(c_size_t())).value


def calls_in(work, *functions):
    before = [cuda.stand_in_calls(name.encode()) for name in functions]
    work()
    return [cuda.stand_in_calls(n.encode()) - b for n, b in zip(functions, before, strict=True)]


def fail(function, error, successes=0):
    cuda.stand_in_fail(function.encode(), c_long(successes), error)


@pytest.fixture(autouse=True)
def leaves_no_context_current():
    yield
    assert made_by("cuCtxGetCurrent").value is None


class Checked:
    """An engine on the card, whose every run has fresh inputs and is held against the reference."""

    def __init__(self, g, *outputs, device="cuda:0", **options):
        self.g, self.model = g, g.model(*outputs)
        self.engine = ingot.load(self.model, device=device, **options)
        self.reference = load(self.model, optimize=0)

    def __call__(self, feeds=None, **lengths):
        feeds = feeds or self.g.feeds(**lengths)
        assert_close(self.engine.run(feeds), self.reference.run(feeds))


def network(**options):
    g = Graph()
    return Checked(g, small_network(g, "n"), **options)


def chain(g, x, length=4):
    for _ in range(length):
        x = g.Softmax(g.dense(x, 8, 8))
    return x


def chained(batch="n", **options):
    g = Graph()
    return Checked(g, chain(g, g.input(batch, 8)), **options)


def lookup():
    g = Graph()
    return Checked(g, chain(g, g.Gather(g.normal(5, 8), g.input(2, dtype=np.int64)), 2))


# ---- Graphs --------------------------------------------------------------------------------------


def test_a_shape_runs_at_once_and_is_one_graph_when_it_recurs():
    run = network()
    assert calls_in(lambda: run(n=1), CAPTURES, GRAPH_LAUNCHES) == [0, 0]
    assert calls_in(lambda: run(n=1), CAPTURES, GRAPH_LAUNCHES) == [1, 1]
    watched = CAPTURES, GRAPH_LAUNCHES, LAUNCHES, "cuMemAlloc_v2", "cuStreamSynchronize"
    assert calls_in(lambda: run(n=1), *watched) == [0, 1, 0, 0, 1]


def two_towers():
    g = Graph()
    return Checked(g, g.Add(chain(g, g.input(3, 8), 1), chain(g, g.input(3, 8), 1)))


def test_a_graph_branches_only_where_layers_are_independent(monkeypatch):
    def branchings(run):
        run()
        return calls_in(run, BRANCHINGS, GRAPH_LAUNCHES)

    assert branchings(chained(3)) == [0, 1]
    assert branchings(two_towers())[0] > 0
    monkeypatch.setenv("INGOT_CUDA_SKIP", "stems,branches")
    assert branchings(two_towers()) == [0, 1]


def test_a_graph_that_cannot_branch_is_recorded_in_a_line():
    run = two_towers()
    run()
    fail(BRANCHINGS, 1)
    assert calls_in(run, GRAPH_LAUNCHES) == [0]
    run()
    assert calls_in(run, GRAPH_LAUNCHES, LAUNCHES) == [1, 0]


def test_a_graph_follows_an_arena_that_has_moved():
    run = chained()
    for n in (1, 1, 1, 300, 300, 1, 1, 900, 300, 1):
        run(n=n)
    assert calls_in(lambda: (run(n=1), run(n=300)), GRAPH_LAUNCHES, LAUNCHES) == [2, 0]


def test_a_later_input_does_not_cut_the_graph():
    g = Graph()
    late = g.Mul(chain(g, g.input(3, 8)), g.input(3, 8))
    run = Checked(g, chain(g, g.Add(chain(g, late, 1), g.input(1, 8))))
    run(), run()
    assert calls_in(run, GRAPH_LAUNCHES, LAUNCHES) == [1, 0]


def test_a_plugins_kernel_is_in_the_graph():
    g = CustomGraph()
    model = g.model(chain(g, g.custom("Scale", chain(g, g.input(3, 8), 1)), 1))
    engine, reference = load(model, device="cuda:0"), load(model)

    def run():
        feeds = g.feeds()
        assert_close(engine.run(feeds), reference.run(feeds))

    run(), run()
    assert calls_in(run, GRAPH_LAUNCHES, LAUNCHES) == [1, 0]


def test_a_node_on_the_host_lies_between_two_graphs():
    g = Graph()
    x = chain(g, g.input(8, 8), 2)
    run = Checked(g, chain(g, g.Add(x, g.Det(x)), 2))
    run(), run()
    assert calls_in(run, GRAPH_LAUNCHES) == [2]


def test_loops_and_shapes_that_depend_on_data():
    g = Graph()
    x = g.input(6, 8)
    rows = g.Compress(chain(g, x, 2), g.Greater(g.input(6), 0.0), axis=0)
    looped = g.loop(np.int64(4), "", [rows], lambda i, going, y: [going, chain(g, y, 2)])
    run = Checked(g, chain(g, looped, 2))
    assert calls_in(lambda: [run() for _ in range(12)], GRAPH_LAUNCHES)[0] > 12


@pytest.mark.parametrize("function", ["cuStreamBeginCapture_v2", LAUNCHES, CAPTURES])
def test_a_failed_capture_costs_only_time(function):
    run = chained(2)
    run()
    fail(function, 2)
    assert calls_in(run, GRAPH_LAUNCHES) == [0]
    assert calls_in(run, GRAPH_LAUNCHES) == [1]


def test_another_librarys_capture_is_not_spoilt():
    with on_card():
        stream = made_by("cuStreamCreate", 1)
        call("cuStreamBeginCapture_v2", stream, 0)
        run = chained(2)
        run(), run()
        graph = c_void_p()
        call("cuStreamEndCapture", stream, byref(graph))


def test_threads_share_an_engine():
    run = chained()
    feeds = [run.g.feeds(n=1 + i % 3) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for given, got in zip(feeds, pool.map(run.engine.run, feeds), strict=True):
            assert_close(got, run.reference.run(given))


def test_benchmarks_give_the_devices_time(cli, tmp_path):
    run = chained(2)
    (tmp_path / "m.onnx").write_bytes(run.model)
    printed = cli("bench", tmp_path / "m.onnx", "--device", "cuda", "--runs", 5, "--json")
    assert as_json(printed)["results"][0]["device_ms"] > 0
    assert ingot.benchmark(run.engine, runs=5)["results"][0]["device_ms"] > 0


# ---- Errors and memory ---------------------------------------------------------------------------


def test_a_bad_index_in_a_graph_is_an_error_for_that_run_alone():
    run, good = lookup(), {"x0": np.array([1, 4])}
    for _ in range(3):
        run(good)
        with pytest.raises(ingot.InputError, match="index 7 is out of range"):
            run({"x0": np.array([0, 7])})
    fail("cuMemcpyDtoHAsync_v2", 2, successes=1)  # That of the fault's record.
    with pytest.raises(ingot.OutOfMemoryError):
        run({"x0": np.array([0, 9])})
    run(good)


def test_memory_that_others_hold_is_counted():
    run = chained()
    run(n=1), run(n=1)
    with on_card():
        taken = made_by("cuMemAlloc_v2", c_size_t(free_bytes() - 2**20))
        with pytest.raises(ingot.OutOfMemoryError, match=r"cuda:0.* 1\.0 MiB is free; batch"):
            run(n=100_000)
        run(n=1)
        call("cuMemFree_v2", taken)


@pytest.mark.parametrize(
    "function",
    ["cuMemAlloc_v2", "cuMemHostAlloc", "cuEventCreate", "cuMemcpyHtoDAsync_v2", GRAPH_LAUNCHES],
)
def test_each_call_may_fail_and_nothing_is_lost(function):
    free = free_bytes()
    for turn in itertools.count():
        fail(function, 2, turn)
        try:
            run = chained(2)
            run(), run()
            break
        except ingot.OutOfMemoryError:
            continue
    fail(function, 0)
    del run
    assert turn > 0 and free_bytes() == free


def test_memory_is_flat_over_runs_and_loads():
    free, run = free_bytes(), chained(1)
    feeds = run.g.feeds()
    run(), run()
    made = ["cuMemAlloc_v2", "cuMemHostAlloc", CAPTURES, "cuStreamCreate"]
    freed = ["cuMemFree_v2", "cuMemFreeHost", "cuGraphExecDestroy", "cuStreamDestroy_v2"]
    assert calls_in(lambda: [run.engine.run(feeds) for _ in range(300)], *made) == [0] * 4

    def load_often():
        for _ in range(20):
            with ingot.load(run.model, device="cuda:0", threads=1) as engine:
                engine.warmup()

    counts = calls_in(load_often, *made, *freed)
    assert counts[:4] == counts[4:] and min(counts) >= 20
    run.engine.close()
    assert free_bytes() == free


# ---- Cards ---------------------------------------------------------------------------------------


def test_unlike_cards_in_one_process(tmp_path):
    """The last is newer than the compiler, and the engine was tuned on the first."""
    first = chained(2, tune=True)
    first.engine.save(tmp_path / "m.ingot")
    engines = [ingot.load(tmp_path / "m.ingot", device=f"cuda:{n}") for n in range(3)]
    for engine in engines * 3:
        first.engine = engine
        first()


def test_the_list_of_devices():
    lib, listed, number = library(), c_void_p(), c_double()
    lib.ingot_device_list_text.restype, lib.ingot_device_list_number.restype = (
        c_char_p,
        ctypes.c_bool,
    )
    ingot_call("device_list_create", b"cuda", byref(listed))

    def read(key, index=1):
        if lib.ingot_device_list_number(listed, c_size_t(index), key.encode(), byref(number)):
            return number.value
        return lib.ingot_device_list_text(listed, c_size_t(index), key.encode())

    wanted = {
        "device": b"cuda:1",
        "name": b"Stand-in 75",
        "uuid": b"GPU-00112233-4455-6677-8899-aabbccddee01",
        "version": b"CUDA 13.0, NVRTC 13.0, sm_75",
        "memory_bytes": 32 << 20,
        "compute_capability": 7.5,
        "utilization": 0.15,
        "power_watts": 101,
        "power_limit_watts": 700,
        "energy_joules": 2.5,
        "temperature_celsius": None,
        "colour": None,
    }
    assert {key: read(key) for key in wanted} == wanted
    assert read("memory_used_bytes", 0) == (64 << 20) - free_bytes()
    assert read("version", 2).endswith(b"compute_120") and read("name", 3) is None
    lib.ingot_device_list_free(listed)
    with pytest.raises(IngotError, match="no driver 'metal'"):
        ingot_call("device_list_create", b"metal", byref(listed))


# ---- Tensors on the card -------------------------------------------------------------------------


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
