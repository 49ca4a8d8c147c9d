"""The audit that every wheel and tarball must pass, on planted faults."""

import shutil
import sys

import pytest

from package_support import ROOT, output_of


def audit(folder, *archives, status=0, scripts=ROOT / "packaging"):
    return output_of(sys.executable, scripts / "audit.py", folder, *archives, status=status)


def plant(folder, name, *flags, text=""):
    code = f'const char text[] = "{text}";'
    link = "-shared", "-Wl,--no-as-needed", "-o", folder / name
    output_of("cc", "-x", "c", "-", *link, *flags, input=code)


@pytest.fixture
def tree(tmp_path):
    folder = tmp_path / "tree"
    (folder / "licenses/ffmpeg").mkdir(parents=True)
    (folder / "licenses/ffmpeg/copyright").write_text("Copyright\n")
    (folder / "licenses/NOTICE.md").write_text("| ffmpeg | 5.1 | LGPL-2.1-or-later |\n")
    plant(folder, "libavutil-0123abcd.so.57", text="libavutil license: LGPL version 2.1 or later")
    return folder


def test_a_listed_library_with_its_notice_passes(tree):
    assert audit(tree) == ""


def test_debians_own_ffmpeg_fails(tree):
    system = output_of("cc", "-print-file-name=libswscale.so").strip()
    shutil.copyfile(system, tree / "libswscale.so.6")
    assert "libswscale.so.6 has an FFmpeg that is 'GPL version" in audit(tree, status=1)


def test_a_nonfree_ffmpeg_inside_our_own_program_fails(tree):
    plant(tree, "ingot-video", text="libavcodec license: nonfree and unredistributable")
    assert "ingot-video has an FFmpeg that is 'nonfree" in audit(tree, status=1)


def test_an_unlisted_library_fails_whether_shared_or_static(tree):
    assert "libx264.a is not in packaging/bundled.txt" in audit(tree, "libx264.a", status=1)
    plant(tree, "libx264.so.164")
    assert "libx264.so.164 is not in packaging/bundled.txt" in audit(tree, status=1)


def test_listing_a_gpl_library_does_not_let_it_pass(tree, tmp_path):
    scripts = shutil.copytree(ROOT / "packaging", tmp_path / "packaging")
    with open(scripts / "bundled.txt", "a") as table:
        table.write("x264 | GPL-2.0-or-later | x264 | libx264-dev\n")
    assert "under GPL-2.0-or-later" in audit(tree, "libx264.a", status=1, scripts=scripts)


@pytest.mark.parametrize("lost", ["NOTICE.md", "ffmpeg/copyright"])
def test_a_library_without_its_notice_fails(tree, lost):
    (tree / "licenses" / lost).unlink()
    assert "libavutil-0123abcd.so.57 has no notice" in audit(tree, status=1)


def test_a_library_that_is_left_to_the_system_fails(tree):
    plant(tree, "ingot", "-ljson-c")
    assert "ingot needs libjson-c.so" in audit(tree, status=1)
