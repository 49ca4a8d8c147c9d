"""What is in dist/, before its validators."""

import platform
import re
import sys
import tarfile
import zipfile

import pytest

from package_support import ROOT, TOOLS, check_with_lintian, output_of, package


def test_auditwheel_agrees_with_the_wheels_tag():
    wheel, tag = package("*-{}-*.whl"), f"manylinux_2_34_{platform.machine()}"
    assert wheel.name.endswith(f"-cp310-abi3-{tag}.whl")
    shown = " ".join(output_of(TOOLS / "auditwheel", "show", wheel).split())
    assert f'consistent with the following platform tag: "{tag}"' in shown


def test_twine_passes_the_wheel_and_the_sdist():
    files = package("*-{}-*.whl"), package("ingot_runtime-{}.tar.gz")
    assert output_of(TOOLS / "twine", "check", "--strict", *files).count("PASSED") == 2


def test_the_sdist_holds_no_build():
    with tarfile.open(package("ingot_runtime-{}.tar.gz")) as sdist:
        tops = {name.split("/")[1] for name in sdist.getnames()}
    assert {"CMakeLists.txt", "LICENSE", "src"} < tops
    assert not [name for name in tops if name.startswith(("build", "dist", ".venv"))]


def test_lintian_passes_the_deb():
    check_with_lintian(package("ingot_{}_*.deb"))


@pytest.mark.parametrize("pattern", ["*-{}-*.whl", "*-{}-linux-x86_64.*", "*-{}-linux-aarch64.*"])
def test_what_is_bundled_passes_the_audit_and_offers_its_source(pattern, tmp_path):
    if "x86_64" in pattern and platform.machine() != "x86_64":
        pytest.skip("only an x86-64 machine builds it")
    if pattern.endswith(".whl"):
        with zipfile.ZipFile(package(pattern)) as wheel:
            wheel.extractall(tmp_path)
    else:
        output_of("tar", "-xf", package(pattern), "-C", tmp_path)
    assert output_of(sys.executable, ROOT / "packaging/audit.py", tmp_path) == ""
    binaries = [*tmp_path.rglob("lib*.so.*"), *tmp_path.rglob("ingot-video")]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", output_of("readelf", "-V", *binaries)))) == 34

    notice = next(tmp_path.rglob("NOTICE.md")).read_text()
    version = re.search(r"\| ffmpeg \| \d+:(\S+)", notice)[1]
    offered = output_of("tar", "-tf", package(re.search(r"`(ingot-\S+\.tar)`", notice)[1]))
    for part in f"ffmpeg_{version}.dsc", ".orig.tar.xz", ".patch", "build-ffmpeg.sh":
        assert f"{part}\n" in offered
