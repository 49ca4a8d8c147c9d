"""Installs into clean environments outside the checkout: from git, the sdist and a wheel."""

import os
import re
import shutil
import sys
import tarfile
import zipfile
from functools import partial

import numpy as np
import onnxruntime
import pytest

from cli_support import classifier_model, noise_photo
from package_support import ROOT, output_of

CLEAN = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
# What is tested is the packaging, and compiling without optimisation takes a fraction of the time.
CLEAN["SKBUILD_CMAKE_BUILD_TYPE"] = "None"
CLEAN.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


run = partial(output_of, env=CLEAN)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree, so that changes are tested before they are committed."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]:
        run("git", *step, cwd=folder)
    return folder


def build(source, kind, folder, **variables):
    command = sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "-o", folder / kind
    run(*command, cwd=source, env=CLEAN | variables)
    return next((folder / kind).iterdir())


@pytest.fixture(scope="module")
def sdist(checkout, tmp_path_factory):
    """Unpacked, as pip does first. Its builds then have the same paths, and can share objects."""
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(build(checkout, "sdist", folder)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder / "source")
    return next((folder / "source").iterdir())


@pytest.fixture
def shared_objects(sdist):
    """Variables for a build that is configured afresh, but compiles only what that changes."""
    folder = sdist.parents[1] / "objects"
    (folder / "CMakeCache.txt").unlink(missing_ok=True)
    shutil.rmtree(folder / "CMakeFiles", ignore_errors=True)
    return {"SKBUILD_BUILD_DIR": str(folder)}


def install(folder, requirement, **variables):
    """Returns the new environment's bin folder, and what the install printed."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    programs = folder / "env" / "bin"
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    log = run(*pip, "install", "-v", "--no-compile", requirement, env=CLEAN | variables)
    installed = re.findall(r"^(\S+)==", run(*pip, "list", "--format=freeze"), re.MULTILINE)
    assert sorted(name.replace("_", "-") for name in installed) == ["ingot-runtime", "numpy"]
    return programs, log


def check_package(programs, folder):
    model = classifier_model(folder)
    np.save(folder / "x.npy", np.random.default_rng(0).random((1, 3, 32, 32), np.float32))
    script = f"import ingot, numpy as np; np.save('y', ingot.load('{model}')(np.load('x.npy')))"
    run(programs / "python", "-c", script, cwd=folder)
    (wanted,) = onnxruntime.InferenceSession(model).run(None, {"images": np.load(folder / "x.npy")})
    np.testing.assert_allclose(np.load(folder / "y.npy"), wanted, atol=1e-5)
    return model


def check_package_and_command(programs, folder):
    model = check_package(programs, folder)
    for index, command in enumerate(([programs / "ingot"], [programs / "python", "-m", "ingot"])):
        run(*command, "run", model, "x.npy", "--output-dir", index, cwd=folder)
        got = np.load(folder / str(index) / "output_0.npy")
        np.testing.assert_allclose(got, np.load(folder / "y.npy"), atol=1e-5)
        assert "ingot build" in run(*command, "convert", model, status=1)
    return model


def check_custom_operator(programs, folder):
    example, python = ROOT / "examples/custom_operator", programs / "python"
    include = run(python, "-c", "import ingot; print(ingot.get_include())", cwd=folder).strip()
    assert include.startswith(str(programs.parent))
    run(
        "cc", "-O2", "-shared", "-fPIC", "-I", include, example / "gate.c", "-o", folder / "gate.so"
    )
    for form in (
        [example / "traced.py"],
        [folder / "gate.so"],
        [example / "gpu_kernels.py", "opencl"],
    ):
        assert "cases pass" in run(python, example / "check.py", *form, cwd=folder)


def test_wheel(sdist, shared_objects, tmp_path):
    wheel = build(sdist, "wheel", tmp_path, **shared_objects)
    assert re.fullmatch(r"ingot_runtime-[\d.]+-cp310-abi3-\w+\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as contents:
        names = contents.namelist()
    assert {"ingot/py.typed", "ingot/_native.pyi"} <= set(names)
    for library in "json-c", "jpeg", "png", "zlib", "event", "nghttp2", "ssl":
        assert any(name.startswith("ingot/licenses/") and library in name for name in names)
    programs, _ = install(tmp_path, wheel)
    model = check_package_and_command(programs, tmp_path)
    check_custom_operator(programs, tmp_path)
    assert "--model-repository" in run(programs / "ingot", "serve", "--help")
    assert "--track" in run(programs / "ingot", "video", "--help")
    native = next(programs.parent.glob("lib/*/*/ingot/_native.abi3.so"))
    for binary in programs / "ingot", programs / "ingot-serve", native:
        needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", binary))
        assert all(re.match(r"(libc|libm|libpthread|libdl)\.so|ld-linux", name) for name in needed)
    photo = noise_photo(tmp_path, name="photo.jpg")
    script = (
        f"import ingot; r = ingot.Classifier('{model}')('{photo}'); r.save('d.png'); print(r[0])"
    )
    assert run(programs / "python", "-c", script, cwd=tmp_path) in run(
        programs / "ingot", "run", model, photo
    )


def test_sdist(sdist, shared_objects, tmp_path):
    check_package_and_command(install(tmp_path, sdist, **shared_objects)[0], tmp_path)


def test_git(checkout, tmp_path):
    check_package_and_command(install(tmp_path, f"git+file://{checkout}")[0], tmp_path)


def test_without_the_programs_libraries(sdist, shared_objects, tmp_path):
    programs, log = install(tmp_path, sdist, PKG_CONFIG_LIBDIR=str(tmp_path), **shared_objects)
    assert "The ingot program is off" in log and "JPEG photos are off" in log
    check_package(programs, tmp_path)
    assert "json-c" in run(programs / "python", "-m", "ingot", "--version", status=1)
