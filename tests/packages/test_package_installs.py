"""Each package at work for an ordinary user in a bare Debian 12, under paths with spaces.

The tarball for another machine runs under QEMU, which is given only that machine's C library.
"""

import json
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from cli_support import classifier_model, noise_photo
from live_support import broker, free_port
from package_support import ROOT, VERSION, as_program, download_wheels, inside, output_of, package
from scenes import boxes_by_label, crossing, decode, encode, records, square_finder
from serving import Server, infer

PLACE = "/opt/my tools 工具"
WORK = "/srv/my files 文件"
NOBODY = 65534
EMULATED = ["emulated"] if platform.machine() == "x86_64" else []


@dataclass
class Installed:
    kind: str
    root: Path
    programs: str

    @property
    def work(self):
        return Path(f"{self.root}{WORK}")

    def start_of(self, command):
        if self.kind != "emulated":
            return [*inside(self.root, NOBODY, WORK), f"{self.programs}/ingot", command]
        # QEMU does not follow an exec, so the other two programs are named.
        program, *rest = (
            [f"ingot-{command}"] if command in ("serve", "video") else ["ingot", command]
        )
        qemu = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
        return ["env", "-C", self.work, *qemu, f"{self.root}{self.programs}/{program}", *rest]

    def run(self, command, *arguments, status=0):
        return output_of(*self.start_of(command), *arguments, status=status)


def apt_install(root, *packages):
    output_of(*inside(root), "apt-get", "update")
    output_of(*inside(root), "apt-get", "install", "-y", "--no-install-recommends", *packages)


def install_deb(root):
    shutil.copy(package("ingot_{}_*.deb"), root / "tmp/ingot.deb")
    apt_install(root, "/tmp/ingot.deb")
    return "/usr/bin"


def install_wheel(root):
    apt_install(root, "python3-venv")
    download_wheels(root / "tmp/wheels", package("*-{}-*.whl"))
    output_of(*inside(root), "python3", "-m", "venv", PLACE)
    pip = f"{PLACE}/bin/pip", "install", "--no-compile", "--no-index", "--find-links=/tmp/wheels"
    output_of(*inside(root), *pip, "ingot-runtime")
    return f"{PLACE}/bin"


def install_tarball(root, machine):
    folder = Path(f"{root}{PLACE}")
    folder.mkdir(parents=True)
    output_of(
        "tar", "-xf", package(f"*-{{}}-linux-{machine}.*"), "--strip-components=1", "-C", folder
    )
    return f"{PLACE}/bin"


@pytest.fixture(params=["deb", "wheel", "tarball", *EMULATED])
def installed(request, new_bare_root):
    return install_once(request.param, new_bare_root)


@cache
def install_once(kind, new_bare_root):
    root = new_bare_root(kind)
    install = {
        "deb": install_deb,
        "wheel": install_wheel,
        "tarball": lambda root: install_tarball(root, platform.machine()),
        "emulated": lambda root: install_tarball(root, "aarch64"),
    }[kind]
    made = Installed(kind, root, install(root))
    made.work.mkdir(parents=True)
    shutil.chown(made.work, NOBODY)
    classifier_model(made.work)
    square_finder(made.work / "finder.onnx")
    encode(made.work / "a clip.mp4", crossing(12))
    return made


@pytest.fixture
def sample(installed):
    """An input, which is also in x.npy, and ONNX Runtime's output for it."""
    x = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    np.save(installed.work / "x.npy", x)
    session = onnxruntime.InferenceSession(installed.work / "classifier.onnx")
    return x, session.run(None, {"images": x})[0]


def test_runs_a_model(installed, sample):
    assert VERSION in installed.run("--version")
    installed.run("run", "classifier.onnx", "x.npy", "--output-dir", "out")
    np.testing.assert_allclose(np.load(installed.work / "out/output_0.npy"), sample[1], atol=1e-5)


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png"])
def test_reads_a_photo_as_the_source_build_does(installed, cli, name):
    noise_photo(installed.work, name=name)
    wanted = cli("run", "classifier.onnx", name, cwd=installed.work).stdout
    classes = wanted[wanted.index(" ms\n") :]
    assert classes.count("class") == 5 and classes in installed.run("run", "classifier.onnx", name)


def test_serves(installed, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_SERVE_PROGRAM", as_program(tmp_path, installed.start_of("serve")))
    with Server("classifier.onnx") as server:
        for protocol in "http", "grpc":
            reply = infer(server.client(protocol), "classifier", {"images": sample[0]})
            np.testing.assert_allclose(reply.as_numpy("logits"), sample[1], atol=1e-5)


def check_boxes(text):
    frames = records(text)
    assert len(frames) == 12
    for index, frame in enumerate(frames):
        wanted = [8 + 4 * index, 20, 40 + 4 * index, 52]
        np.testing.assert_allclose(boxes_by_label(frame)["red"], wanted, atol=2)


def test_finds_boxes_in_a_video_and_writes_another(installed):
    installed.run("video", "finder.onnx", "a clip.mp4", "--jsonl", "boxes.jsonl", "-o", "drawn.mp4")
    check_boxes((installed.work / "boxes.jsonl").read_text())
    assert len(decode(installed.work / "drawn.mp4")) == 12


def test_decodes_each_format_that_the_manual_names(installed):
    formats = {
        "hevc.ts": ["libx265", "-preset", "ultrafast"],
        "vp8.webm": ["libvpx", "-b:v", "1M"],
        "vp9.webm": ["libvpx-vp9"],
        "av1.mkv": ["libaom-av1", "-cpu-used", "8"],
        "mpeg2.mpg": ["mpeg2video", "-q:v", "2"],
        "mpeg4.avi": ["mpeg4", "-q:v", "2"],
        "mjpeg.mov": ["mjpeg", "-q:v", "2", "-pix_fmt", "yuvj420p"],
        "wmv.wmv": ["wmv2", "-q:v", "2"],
        "h264.flv": ["libx264"],
        "ffv1.mkv": ["ffv1"],
    }
    for name, options in formats.items():
        encode(installed.work / name, crossing(12), "-c:v", *options)
        installed.run("video", "finder.onnx", name, "--jsonl", "boxes.jsonl")
        check_boxes((installed.work / "boxes.jsonl").read_text())


@pytest.fixture
def tls_broker(tmp_path):
    """The certificate and the port of a broker that speaks TLS."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=broker"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    output_of("openssl", *request, *names, "-keyout", key, "-out", certificate)
    port = free_port()
    with broker(
        port, tmp_path, "allow_anonymous true", f"certfile {certificate}", f"keyfile {key}"
    ):
        yield certificate, port


@pytest.mark.parametrize("installed", ["tarball"], indirect=True)
def test_the_bundled_ffmpeg_can_verify_a_server_and_its_name(installed, tls_broker):
    certificate, port = tls_broker
    libraries = Path(f"{installed.root}{PLACE}/lib/ingot")
    script = (
        "import sys; from ctypes import *; av = CDLL(sys.argv[1]); io = c_void_p()\n"
        "print(av.avio_open(byref(io), sys.argv[2].encode(), 1) >= 0)"
    )

    def connects(host, **settings):
        url = f"tls://{host}:{port}?verify=1"
        command = sys.executable, "-c", script, next(libraries.glob("libavformat*")), url
        return "True" in output_of(*command, env={"LD_LIBRARY_PATH": libraries} | settings)

    assert connects("127.0.0.1", SSL_CERT_FILE=certificate)
    assert not connects("127.0.0.1")
    assert not connects("localhost", SSL_CERT_FILE=certificate)


@pytest.mark.parametrize("installed", ["wheel", "tarball"], indirect=True)
@pytest.mark.parametrize("store", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt"])
def test_bundled_libraries_trust_the_systems_certificates_alone(
    installed, store, tls_broker, tmp_path
):
    certificate, port = tls_broker
    for folder in "etc/ssl", "etc/pki", "usr/lib/ssl":
        shutil.rmtree(installed.root / folder, ignore_errors=True)
    video = "video", "finder.onnx", "a clip.mp4", "--mqtt", f"mqtts://127.0.0.1:{port}"
    assert "did not reach the broker" in installed.run(*video, status=1)
    (installed.root / "etc" / store).parent.mkdir(parents=True)
    shutil.copyfile(certificate, installed.root / "etc" / store)
    installed.run(*video)
    assert "Received PUBLISH" in (tmp_path / "broker.log").read_text()


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_the_python_package_runs_a_model_and_a_video_with_a_plug_in(installed, sample):
    (installed.work / "mine.py").write_text(
        "import ingot\n"
        "@ingot.decoder('mine', resize='letterbox')\n"
        "def mine(outputs, width, height):\n"
        "    rows = outputs['boxes'][0]\n"
        "    return rows[:, :4], rows[:, 4], rows[:, 5]\n"
    )
    script = (
        "import ingot, numpy as np\n"
        "np.save('y', ingot.load('classifier.onnx')(np.load('x.npy')))\n"
        "print([len(frame.objects) for frame in ingot.video('finder.onnx', ['a clip.mp4'])])"
    )
    python = *inside(installed.root, NOBODY, WORK), f"{installed.programs}/python"
    assert json.dumps([2] * 12) in output_of(*python, "-c", script)
    np.testing.assert_allclose(np.load(installed.work / "y.npy"), sample[1], atol=1e-5)
    plug_in = "--plugin", "mine.py", "--head", "mine"
    installed.run("video", "finder.onnx", "a clip.mp4", *plug_in, "--jsonl", "mine.jsonl")
    check_boxes((installed.work / "mine.jsonl").read_text())


def test_the_video_tests_pass_on_the_bundled_ffmpeg(tmp_path, monkeypatch):
    programs = install_tarball(tmp_path, platform.machine())
    monkeypatch.setenv("INGOT_VIDEO_PROGRAM", f"{tmp_path}{programs}/ingot-video")
    files = [f"tests/video/test_video_{name}.py" for name in ("sources", "live", "tls")]
    # These two need PNG and Theora, which it does not decode.
    others = "not a_bad_frame_near_the_end and not an_empty_packet"
    subprocess.run([sys.executable, "-m", "pytest", "-qk", others, *files], cwd=ROOT, check=True)
