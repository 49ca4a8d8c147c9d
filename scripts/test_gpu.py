"""Runs the checks that need an NVIDIA GPU, many at once, and writes a report and a log."""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD_DIR = Path(os.environ.get("INGOT_BUILD_DIR", ROOT / "build"))
PARTS = ["tactics", "models", "conformance", "cases", "sanitizer", "tools", "memory", "startup"]
MODELS = ["resnet50", "resnet18", "mobilenet_v2", "efficientnet_b0"]
MODELS += ["yolov5s", "bert_base", "minilm_l6", "vit_b16"]
CONFORMANCE = ["chains", "moves", "placement", "memory"] + [
    f"{kind}_on_device"
    for kind in ("layers", "models", "random_graphs", "precisions", "quantized", "pictures")
]
CONFORMANCE += [
    f"{kind}_on_device" for kind in ("plugins", "profile", "formulas", "frames", "detections")
]
# Each has a process of its own, as a fault on the card fails all that its process does afterwards.
TENSOR_CORES = "tests/device/test_tensor_cores.py"
FAMILIES = {
    "hopper": ["tests/device/test_hopper_products.py"],
    "stems": ["tests/device/test_cuda_stems.py"],
    "fusions": ["tests/device/test_cuda_fusions.py"],
    "cudnn": [TENSOR_CORES, "-k", "cudnn"],
    "cublaslt": [TENSOR_CORES, "-k", "cublaslt and not cudnn"],
    "attention": [TENSOR_CORES, "-k", "(attention or norm) and not (cudnn or cublaslt)"],
    "integers": [TENSOR_CORES, "-k", "integer and not (cudnn or cublaslt or attention or norm)"],
    "warps": [TENSOR_CORES, "-k", "not (cudnn or cublaslt or attention or norm or integer)"],
}
MODEL_CHECKS = ["calibrated", "trained", "int8", "quantised"]
USERS_KERNELS = ["tests/sdk/test_sdk_kernels.py", "tests/sdk/test_sdk_check_kernel.py"]
CASE_SHARDS = 6
# The share of the time that is kept for the checks that need the card to themselves.
LAST_SHARE = 0.3
TABLE_HEAD = "| Check | Outcome | From its log |\n|---|---|---|\n"


@dataclass
class Job:
    name: str  # It begins with its part's.
    command: list[str]
    settings: dict[str, str] = field(default_factory=dict)
    runs_alone: bool = False
    most_minutes: float = 5  # One that hangs must not keep its place from those that wait.
    needs: Path | None = None  # Without this file it is skipped.
    outcome: str = "not run, or not to its end"
    summary: str = ""


def pytest(*arguments: str) -> list[str]:
    return [
        sys.executable,
        "-m",
        "pytest",
        "-vrsf",  # Each test is named as it begins, so the log says which one hung.
        "-s",
        "--tb=short",
        "-pno:cacheprovider",
        *arguments,
    ]


def sanitizer_jobs(tool: str) -> list[Job]:
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    small_tests = [f"tests/device/test_{name}.py" for name in CONFORMANCE]
    own_tiles = "tiles or attention or norm or integer or (stems and warps)"
    on_warps = {
        "warps": pytest(TENSOR_CORES, "-k", own_tiles),
        "shared": pytest("-moclgrind", *small_tests),
    }
    suites = {name: pytest(*FAMILIES[name]) for name in ("hopper", "stems", "fusions")} | on_warps
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    return [
        Job(
            f"sanitizer-{tool}-{kernels}",
            [program, "--tool", tool, *options, *suite],
            {"INGOT_TACTIC": "warps"} if kernels in on_warps else {},
            needs=Path(program),
        )
        for kernels, suite in suites.items()
    ]


def onnx_cases_folder() -> Path:
    package = importlib.util.find_spec("onnx")
    if (BUILD_DIR / "onnx-cases").exists() or not package or not package.origin:
        return BUILD_DIR / "onnx-cases"
    return Path(package.origin).parent / "backend/test/data"


def list_jobs(device: str) -> list[Job]:
    """The slow ones come early, but for racecheck, which could take all the time there is."""
    models = "tests/device/test_models_on_gpu.py"
    jobs = [
        Job(f"tactics-{name}", pytest(*tests), {"INGOT_LOG": "info"})
        for name, tests in FAMILIES.items()
    ]
    jobs += [Job(f"models-{k}", pytest("-mgpu", models, "-k", k)) for k in MODEL_CHECKS]
    jobs += [Job(f"models-{m}", pytest("-mgpu", f"{models}::test_accuracy[{m}]")) for m in MODELS]
    jobs += sanitizer_jobs("memcheck")
    jobs += [Job(f"conformance-{c}", pytest(f"tests/device/test_{c}.py")) for c in CONFORMANCE]
    jobs.append(Job("conformance-users_kernels", pytest(*USERS_KERNELS)))
    others = sorted(ROOT.glob("tests/**/test_*.py"))
    listed = [models, *(tests[0] for tests in FAMILIES.values())]
    jobs += [
        Job(f"conformance-{path.stem[5:]}", pytest("-mgpu", str(path)))
        for path in others
        if "mark.gpu" in path.read_text() and str(path.relative_to(ROOT)) not in listed
    ]
    jobs.append(Job("conformance-driver", [str(BUILD_DIR / "test_accelerator"), device]))
    jobs += [
        Job(f"tools-{name}", [str(BUILD_DIR / "ingot"), name]) for name in ("devices", "doctor")
    ]
    cases, folder = (
        pytest("-msoak", "tests/device/test_onnx_cases_on_device.py"),
        onnx_cases_folder(),
    )
    for i in range(CASE_SHARDS):
        settings = {"INGOT_TEST_SHARE": f"{i}/{CASE_SHARDS}", "INGOT_ONNX_CASES": str(folder)}
        jobs.append(Job(f"cases-{i}", cases, settings, needs=folder / "node"))
    jobs += sanitizer_jobs("racecheck")
    # tactics-cudnn has filled the cache, so this one's plans are read back from it.
    stored = pytest(*FAMILIES["cudnn"])
    jobs.append(Job("tactics-stored", stored, {"INGOT_LOG": "info"}, runs_alone=True))
    jobs.append(Job("startup", [sys.executable, "bench/gpu_startup.py", device], runs_alone=True))
    jobs.append(Job("memory", pytest("-mgpu", models, "-k", "memory"), runs_alone=True))
    return jobs


def summarize(output: str) -> str:
    *lines, last = output.strip().splitlines() or [""]
    notable = [x for x in lines if x.startswith(("FAILED", "ERROR", "SKIPPED"))]
    notable += [x[x.index("measured: ") :] for x in lines if "measured: " in x]
    # A layer whose library refuses it is still right, but slower than its tactic's name says.
    refusals = [
        x
        for x in lines
        if re.search("so the next takes over|cached plan was refused|does not start", x)
    ]
    if refusals:
        notable.append(f"{len(refusals)} refusals by libraries; the first: {refusals[0]}")
    return "<br>".join(line[:200].replace("|", "/") for line in [*notable[-10:], last.strip("= ")])


def run(job: Job, deadline: float) -> str:
    """Gives what the job printed."""
    if job.needs and not job.needs.exists():
        job.outcome = f"skipped: there is no {job.needs}"
        return ""
    if time.monotonic() >= deadline:
        return ""
    if not Path(job.command[0]).exists():
        job.outcome = f"FAILED: there is no {job.command[0]}; bring `make gpu-kit`'s file as KIT"
        return ""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            job.command,
            cwd=ROOT,
            env=os.environ | job.settings,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = process.wait(min(deadline - time.monotonic(), 60 * job.most_minutes))
            job.outcome = f"FAILED ({status})" if status else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            job.outcome = "FAILED: time ran out"
        log.seek(0)
        output = log.read()
    if job.outcome == "passed" and re.search(r"^=* ?\d+ skipped", output, re.MULTILINE):
        job.outcome = "skipped"
    job.summary = summarize(output)
    return output


class Report:
    """Two files, which are brought up to date as each job ends, in case the whole is cut short."""

    def __init__(self, jobs: list[Job], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.jobs, self.lock = jobs, threading.Lock()
        self.path, self.log = folder / "test-gpu.md", folder / "test-gpu.log"
        self.log.write_text("")

    def run(self, job: Job, deadline: float) -> None:
        start = time.monotonic()
        output = run(job, deadline)
        heading = f"{job.name}: {job.outcome}, {time.monotonic() - start:.0f} s"
        with self.lock, self.log.open("a") as log:
            print(heading, flush=True)
            log.write(f"#### {heading}\n{output}\n")
            rows = [f"| {x.name} | {x.outcome} | {x.summary} |\n" for x in self.jobs]
            self.path.write_text("".join([TABLE_HEAD, *rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS)}, or jobs of the report"
    )
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--minutes", type=float, default=8.5, help="when to give up")
    parser.add_argument("--out", type=Path, default=Path(os.environ.get("OUT") or BUILD_DIR))
    options = parser.parse_args()
    jobs = [
        j for j in list_jobs(options.device) if j.name.startswith(tuple(options.parts or PARTS))
    ]
    for part in options.parts:
        if not any(job.name.startswith(part) for job in jobs):
            parser.error(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
    os.environ |= {
        "INGOT_TEST_DEVICE": options.device,
        "OMP_NUM_THREADS": "2",
        "PYTHONUNBUFFERED": "1",  # A job that is killed has then said how far it came.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # The host's plugins are no part of these tests.
    }
    os.environ.setdefault("INGOT_LOG", "warning")
    if (BUILD_DIR / "data").exists():
        os.environ.setdefault("INGOT_TEST_DATA", str(BUILD_DIR / "data"))
    report = Report(jobs, options.out)
    deadline = time.monotonic() + 60 * options.minutes
    shared, last = ([j for j in jobs if j.runs_alone == alone] for alone in (False, True))
    shared_until = deadline - (60 * options.minutes * LAST_SHARE if last else 0)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda job: report.run(job, shared_until), shared))
    for job in last:
        report.run(job, deadline)
    print(f"\n{report.path.read_text()}\nThe report is {report.path}, and the log is beside it")
    sys.exit(any(not job.outcome.startswith(("passed", "skipped")) for job in jobs))


if __name__ == "__main__":
    main()
