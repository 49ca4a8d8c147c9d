"""The Dockerfiles, built by Buildah from the wheel in dist/. Their base is the bare root."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from package_support import ROOT, as_program, download_wheels, inside, output_of, package
from serving import Server, infer, write_adder


@pytest.fixture(scope="module")
def buildah(new_bare_root):
    root = new_bare_root("base")
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
    places = "--root", root.with_name("images"), "--runroot", root.with_name("running")
    start = "env", "BUILDAH_ISOLATION=chroot", "buildah", *places, "--storage-driver", "vfs"
    output_of(*start, "from", "--name", "base", "scratch")
    output_of(*start, "add", "base", root, "/")
    output_of(*start, "commit", "--rm", "--disable-compression", "base", "localhost/base")
    return start


@pytest.fixture(params=[("Dockerfile", ""), ("Dockerfile.cuda", "[cuda]")], ids=["cpu", "cuda"])
def image(request, buildah, tmp_path):
    """Its files, its configuration, and whether it is for CUDA."""
    name, extra = request.param
    wheels = tmp_path / "wheels"
    download_wheels(wheels, f"{package('*-{}-*.whl')}{extra}")
    (tmp_path / "context").mkdir()
    output_of(
        *(*buildah, "build", "--pull-never", "--network=host", "--build-arg=BASE=localhost/base"),
        *(f"--build-context=dist={ROOT / 'dist'}", f"--volume={wheels}:/wheels", "--tag=made"),
        *("--file", ROOT / "deploy/docker" / name, tmp_path / "context"),
    )
    output_of("rm", "-r", wheels)
    output_of(*buildah, "from", "--pull-never", "--name=running", "made")
    config = json.loads(output_of(*buildah, "inspect", "running"))["OCIv1"]["config"]
    yield Path(output_of(*buildah, "mount", "running").strip()), config, bool(extra)
    output_of(*buildah, "rm", "running")
    output_of(*buildah, "rmi", "made")


def test_the_image_serves_as_an_ordinary_user(image, tmp_path, monkeypatch):
    root, config, for_cuda = image
    assert config["User"] == "10001:10001"
    start = [*inside(root, 10001), *config["Env"], *config["Entrypoint"]]
    command, *flags = (word.replace("0.0.0.0", "127.0.0.1") for word in config["Cmd"])
    write_adder(root / "models", "add")
    monkeypatch.setenv("INGOT_SERVE_PROGRAM", as_program(tmp_path, [*start, command]))
    with Server(*flags) as server:
        reply = infer(server.client("http"), "add", {"x": np.ones((1, 4), np.float32)})
        assert reply.as_numpy("y").tolist() == [[2] * 4]
    if for_cuda:
        report = output_of(*start, "doctor", "--json")
        for library in "libnvrtc", "libcublasLt", "libcudnn":
            assert re.search(rf"/opt/ingot/\S*/{library}\.so", report)
