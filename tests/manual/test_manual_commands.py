"""Every page's commands and code, as they are written there, on an installed Ingot."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from libingot import BUILD_DIR
from manual.departures import CHANGES, NOT_RUN, ONLY_SHOWN, STATUS, matches
from manual.furniture import furnish
from manual.pages import ROOT, blocks, pages, parse
from manual.reader import Reader

pytestmark = pytest.mark.installs


def parts(page):
    return [p for block in blocks(page) if block.language not in ONLY_SHOWN for p in block.parts()]


# test_manual.py holds the Chinese README's commands to be the English one's.
FOLLOWED = [
    page
    for page in pages()
    if page != "README.zh-CN.md" and any(not matches(NOT_RUN, part) for part in parts(page))
]


@pytest.fixture(scope="module")
def furnished(tmp_path_factory, cli):
    prefix, folder = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("furnished")
    subprocess.check_output(["cmake", "--install", BUILD_DIR, "--prefix", prefix])
    libraries = next(prefix.rglob("libingot.so")).parent
    settings = {
        "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        "C_INCLUDE_PATH": prefix / "include",
        "PKG_CONFIG_PATH": libraries / "pkgconfig",
        "LD_LIBRARY_PATH": libraries,
        # The same results with or without a card, and no time spent on compiling its kernels.
        "INGOT_CUDA_LIBRARY": "none",
        "INGOT_OPENCL_LIBRARY": "none",
        "OPENBLAS_NUM_THREADS": 1,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        furnish(cli, prefix / "bin")
    return folder, settings


@pytest.fixture
def follow(furnished, tmp_path, monkeypatch):
    folder, settings = furnished
    # Ingot replaces a file by renaming, so pages can share the stand-ins.
    shutil.copytree(folder, tmp_path, copy_function=os.link, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INGOT_PYTHON", raising=False)
    for name, setting in settings.items():
        monkeypatch.setenv(name, str(setting))

    def follow_blocks(found):
        with Reader() as reader:
            for block in found:
                reader.follow(block)

    return follow_blocks


@pytest.mark.parametrize("page", FOLLOWED)
def test_page(follow, page):
    follow(blocks(page))


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("    ingot inspect model.onnx --layer-list\n", "no option --layer-list"),
        ("    ingot serve models --log-loudly\n", "no option --log-loudly"),
        ("    false | cat\n", "status 1"),
        ("    true -o absent.ingot\n", "absent.ingot was not written"),
        ("    echo http://example.invalid/\n", "needs a local stand-in"),
        ("```console\n$ echo one\ntwo\n```\n", "shows"),
        ("```python\nprint(1)  # 2\n```\n", "shows"),
        ("```c\nint main(void) { return ingot_absent(); }\n```\n", "ingot_absent"),
        ("```pbtxt\nmax_batch: 3\n```\n", "max_batch"),
        ('```json\n{"absent": 1}\n```\n', "no command gave"),
        ("```ruby\nputs 1\n```\n", "neither run nor listed"),
    ],
)
def test_a_wrong_page_fails(follow, block, complaint):
    with pytest.raises(AssertionError, match=f"(?s)wrong.md:3.*{complaint}"):
        follow(parse("wrong.md", f"# Wrong\n\n{block}"))


def test_every_departure_is_still_needed():
    every = [part for page in pages() for part in parts(page)]
    run = [part for part in every if not matches(NOT_RUN, part)]
    for patterns, texts in (NOT_RUN, every), (CHANGES, run), (STATUS, run):
        assert {pattern for text in texts for pattern in matches(patterns, text)} == set(patterns)
    for _, test in NOT_RUN.values():
        assert not test or Path(ROOT, "tests", test).is_file()
