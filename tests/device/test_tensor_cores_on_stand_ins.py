"""The tensor-core tactics with no card: on the stand-ins for CUDA, cuDNN and cuBLASLt, through
NVIDIA's compiler, and against what the real cuDNN checks of descriptors."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nvrtc
import pytest
from cuda_support import pytest_on_stand_in, stand_in_settings
from driver_support import GPU_SOURCES, ROOT, dumped_sources, environment

from libingot import BUILD_DIR

LIBRARIES = {
    "INGOT_CUDNN_LIBRARY": BUILD_DIR / "libstand_in_cudnn.so",
    "INGOT_CUBLASLT_LIBRARY": BUILD_DIR / "libstand_in_cublaslt.so",
}
# Prints how often each library has computed after each of `runs`, and how many plans were built.
RUN = """
import ctypes, json, os, sys, time
from graphs import Graph, assert_close, load

def count(library, name):
    path = os.environ[f"INGOT_{library}_LIBRARY"]
    return 0 if path == "none" else ctypes.c_int.in_dll(ctypes.CDLL(path), name).value

def computed():
    return [count(library, "stand_in_runs") for library in ("CUBLASLT", "CUDNN")]

g = Graph()
model = g.model(g.Neg(g.conv(g.Neg(g.input("n", 8, 3, 3)), 8, 8, (1, 1))))
limit = {"memory-limit": os.environ.get("MEMORY_LIMIT", "1G")}
engine = load(model, device="cuda", precision="fp16", batch=1, **limit)
reference = load(model, optimize=0)
counts = []
for batch in map(int, sys.argv[1:]):
    before, feeds = computed(), g.feeds(n=batch)
    assert_close(engine.run(feeds), reference.run(feeds), 4e-3)
    counts.append([b - a for a, b in zip(before, computed())])
    time.sleep(0.01)
handles = [count(library, "stand_in_handles") for library in ("CUBLASLT", "CUDNN")]
for _ in range(int(os.environ.get("RELOADS", "0"))):
    del engine
    engine = load(model, device="cuda", precision="fp16", batch=1)
    assert_close(engine.run(feeds), reference.run(feeds), 4e-3)
assert handles == [count(library, "stand_in_handles") for library in ("CUBLASLT", "CUDNN")]
print(json.dumps([counts, count("CUDNN", "stand_in_compilations")]))
"""


def run(*batches, **settings):
    """Gives [cuBLASLt's, cuDNN's] products in each run, the plans compiled, and the warnings."""
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("tests", "bench"))
    settings = stand_in_settings(
        **LIBRARIES | {"PYTHONPATH": paths, "INGOT_LOG": "warning"} | settings
    )
    command = [sys.executable, "-c", RUN, *map(str, batches)]
    done = subprocess.run(
        command, env=environment(**settings), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return *json.loads(done.stdout), done.stderr.splitlines()


FILES = ["tensor_cores", "hopper_products", "cuda_stems", "cuda_fusions", "quantized_on_device"]


def passes_on(capability, dumps, *arguments):
    """With as many multiprocessors as a real card, so that small layers are split."""
    card = {"STAND_IN_CARDS": f"{capability}:1024", "STAND_IN_UNITS": 132}
    pytest_on_stand_in(*arguments, INGOT_DUMP_KERNELS=dumps, **card, **LIBRARIES)
    return dumped_sources(dumps)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    files = [f"tests/device/test_{name}.py" for name in FILES]
    return passes_on(90, tmp_path_factory.mktemp("kernels"), *files)


def texts():
    return [path.read_text() for path in sorted((GPU_SOURCES / "cuda/tensor").glob("*.gpu"))]


def rejections(sources, architectures):
    jobs = [(source, architecture) for source in sources for architecture in architectures]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return [log for log in pool.map(lambda job: nvrtc.rejection(*job), jobs) if log]


def test_every_tactic_agrees_with_the_reference_and_uses_every_text(sources):
    assert all(any(text in source for source in sources) for text in texts())


def is_for_hopper(source):
    return "#define START_PRODUCT" in source


def one_of_each(sources, *names):
    """One source for each combination of these definitions."""
    kinds = {tuple(re.findall(rf"#define (?:{'|'.join(names)}) .*", s)): s for s in sorted(sources)}
    return list(kinds.values())


@pytest.mark.installs  # NVRTC runs none of our code.
def test_nvidias_compiler_takes_each_text_and_instruction(sources):
    marks = texts() + [f"MULTIPLY multiply_{kind}" for kind in ("tf32", "bf16", "int8")]
    chosen = {next(source for source in sources if mark in source) for mark in marks}
    assert not rejections(chosen, ["90a"])


@pytest.mark.installs
def test_hoppers_products_overlap_and_keep_their_sums_in_registers(sources):
    """If not, the compiler says so, and the kernel is right but several times slower."""
    hoppers = filter(is_for_hopper, sources)
    for source in one_of_each(hoppers, "TILE_ROWS", "START_PRODUCT.c,", "WINDOW_AXES"):
        report = nvrtc.resources(source, "90a")
        assert " 0 bytes stack frame" in report and "wgmma" not in report, report


@pytest.mark.installs
def test_turing_runs_our_own_kernels(tmp_path):
    chosen = "(tiles and 64x64) or (codes and warps) or (attention and fp16) or integer_stem"
    files = ["tests/device/test_tensor_cores.py", "tests/device/test_cuda_stems.py"]
    sources = passes_on(75, tmp_path, *files, "-k", chosen)
    assert not rejections(one_of_each(sources, "MULTIPLY", "IS_INTEGER", "DEPTH", "COLUMNS"), [75])


@pytest.mark.soak
def test_nvidias_compiler_takes_every_kernel(sources):
    assert not rejections(sources, ["90a"])
    others = [source for source in sources if not is_for_hopper(source)]
    assert not rejections(others, [80, nvrtc.architectures()[-1]])


def test_a_declared_shape_is_planned_ahead_and_a_new_one_when_it_recurs():
    counts, _, warnings = run(1, *[3] * 60)
    assert (counts[0], counts[1], counts[-1], warnings) == ([1, 0], [0, 0], [1, 0], [])


@pytest.mark.parametrize(
    ("refusals", "counts", "reasons"),
    [
        ("cublaslt-plan", [0, 1], ["cublasLtMatmulAlgoGetHeuristic"]),
        ("cublaslt-run", [0, 0], ["failed to run"]),
        ("cublaslt-plan cudnn-run", [0, 0], ["failed to plan", "running a plan"]),
        ("cublaslt-plan cudnn-stored cudnn-plan", [0, 0], ["cublasLt", "does not compile"]),
        ("cublaslt-plan cudnn-stored cudnn-heuristics", [0, 0], ["cublasLt", "offers 0 engines"]),
    ],
)
def test_a_refusal_is_logged_once_and_the_next_tactic_takes_over(refusals, counts, reasons):
    got, _, warnings = run(1, 1, 1, STAND_IN_REFUSES=refusals)
    assert got == [counts] * 3
    assert len(warnings) == len(reasons), warnings
    for reason, line in zip(reasons, warnings, strict=True):
        assert reason in line and "node 'conv1'" in line


@pytest.mark.parametrize(("limit", "products"), [("2M", 1), ("1M", 0)])
def test_a_plan_whose_workspace_does_not_fit_is_left_out(limit, products):
    counts, _, warnings = run(1, 1, 1, INGOT_TACTIC="cublaslt-1", MEMORY_LIMIT=limit)
    assert (counts, warnings) == ([[products, 0]] * 3, [])


def test_a_plan_is_read_from_the_cache_unless_it_is_refused():
    assert run(1, INGOT_TACTIC="cudnn", STAND_IN_REFUSES="cudnn-stored") == ([[0, 1]], 1, [])
    assert run(1, INGOT_TACTIC="cudnn") == ([[0, 1]], 0, [])


def test_cudnns_fallback_list_is_asked_when_its_ranked_one_has_no_engine():
    refusals = "cudnn-stored cudnn-ranking"
    assert run(1, INGOT_TACTIC="cudnn", STAND_IN_REFUSES=refusals) == ([[0, 1]], 1, [])


@pytest.mark.parametrize(("library", "products"), [("cublaslt", [1, 0]), ("cudnn", [0, 1])])
def test_a_freed_engines_handle_serves_the_next(library, products):
    """Destroying it would wait for the whole card, so the stand-ins have no function for that."""
    counts, _, warnings = run(1, INGOT_TACTIC=library, RELOADS="3")
    assert (counts, warnings) == ([products], [])


def test_one_line_says_what_a_missing_library_costs():
    counts, _, warnings = run(1, 1, INGOT_CUBLASLT_LIBRARY="none")
    assert counts == [[0, 1]] * 2
    assert len(warnings) == 1 and "matrix products run on Ingot's own kernels" in warnings[0]


def test_one_line_says_how_to_mend_a_library_that_does_not_start():
    counts, _, [warning] = run(1, *[3] * 20, INGOT_TACTIC="cudnn", STAND_IN_REFUSES="cudnn-handle")
    assert counts == [[0, 0]] * 21
    assert "cuDNN 9.14.0 does not start on cuda:0 (CUDA 13.0" in warning
    assert "pip install" in warning


def test_a_cudnn_without_its_core_is_not_called(tmp_path):
    alone = tmp_path / "libcudnn.so.9"
    alone.write_bytes(LIBRARIES["INGOT_CUDNN_LIBRARY"].read_bytes())
    counts, _, [warning] = run(1, INGOT_CUDNN_LIBRARY=alone)
    assert counts == [[1, 0]]
    assert f"{tmp_path}/libcudnn_graph.so.9" in warning and "INGOT_CUDNN_LIBRARY" in warning


def test_the_real_cudnn_has_an_engine_for_each_of_our_graphs_and_refuses_a_wrong_one(tmp_path):
    # Its engines that compile link to the driver, for which the toolkit's stub will do.
    stubs = sorted(Path("/usr/local").glob("cuda*/lib*/stubs/libcuda.so"))
    if not stubs:
        pytest.skip("needs NVIDIA's CUDA toolkit")
    (tmp_path / "libcuda.so.1").symlink_to(stubs[-1])
    real = dict.fromkeys(["INGOT_CUDNN_LIBRARY", "INGOT_NVRTC_LIBRARY", "LD_PRELOAD"])
    settings = environment(**stand_in_settings(LD_LIBRARY_PATH=tmp_path, **real))

    def ask(*arguments):
        command = [BUILD_DIR / "real_tensor_libraries", *arguments]
        return subprocess.run(command, env=settings, capture_output=True, text=True, timeout=300)

    done = ask()
    if done.returncode == 2:
        pytest.skip("needs NVIDIA's cuDNN 9")
    assert done.stdout == "336 accepted\n"
    assert "BAD_PARAM" in ask("wrong").stdout
