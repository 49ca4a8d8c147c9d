"""Usage: bundle.py tarball|wheel|source-offer VERSION WORK OUT

Makes a package in OUT from what compile.sh left in WORK, a folder that is named after its machine.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from audit import audit
from components import is_part_of_glibc, libraries_needed_by, read_components
from notices import source_offer_name, write_notices

HERE = Path(__file__).resolve().parent
OLDEST_GLIBC = "2_34"


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | variables)


def library_folders(work: Path) -> list[Path]:
    return [work / "root" / place / f"{work.name}-linux-gnu" for place in ("usr/lib", "lib")]


def archives_linked_in(build: Path) -> list[str]:
    links = " ".join(path.read_text() for path in build.rglob("link.txt"))
    return sorted(set(re.findall(r"/(lib(?!ingot)[\w.+-]+\.a)\b", links)))


def copy_needs_of(binary: Path, work: Path, folder: Path) -> None:
    for name in libraries_needed_by(binary):
        if not is_part_of_glibc(name) and not (folder / name).exists():
            places = [place / name for place in library_folders(work) if (place / name).exists()]
            if not places:
                sys.exit(f"{binary.name} needs {name}, which is not in packaging/bundled.txt")
            copy_needs_of(shutil.copyfile(places[0], folder / name), work, folder)


def archive(tree: Path, path: Path) -> None:
    options = "--auto-compress", "--sort=name", "--owner=root:0", "--group=root:0", "--mode=go=u-w"
    run("tar", "--create", *options, "--file", path, "--directory", tree.parent, tree.name)


def make_tarball(version: str, work: Path, scratch: Path, out: Path) -> None:
    tree = scratch / f"ingot-{version}-linux-{work.name}"
    run("cmake", "--install", work / "tarball", "--prefix", tree, "--strip")
    (tree / "lib/ingot").mkdir()
    copy_needs_of(tree / "bin/ingot-video", work, tree / "lib/ingot")
    write_notices(tree / "share/doc/ingot/licenses", work, version)
    shutil.copy(HERE.parent / "LICENSE", tree / "share/doc/ingot")
    shutil.copytree(HERE.parent / "deploy/systemd", tree / "share/doc/ingot/systemd")
    audit(tree, archives_linked_in(work / "tarball"))
    archive(tree, out / f"{tree.name}.tar.gz")


def replace_video_launcher(tree: Path) -> None:
    next(tree.glob("*.data/scripts/ingot-video")).unlink()
    shutil.copyfile(HERE / "video_launcher.py", tree / "_ingot_video_launcher.py")
    entries = next(tree.glob("*.dist-info/entry_points.txt"))
    heading, text = "[console_scripts]\n", entries.read_text()
    text = text if heading in text else f"{heading}\n{text}"
    entries.write_text(
        text.replace(heading, f"{heading}ingot-video = _ingot_video_launcher:main\n")
    )


def declare_licences(tree: Path) -> None:
    terms = {term for each in read_components() for term in each.licence.split(" AND ")}
    metadata = next(tree.glob("*.dist-info/METADATA"))
    field = f"License-Expression: {' AND '.join(sorted(terms | {'Apache-2.0'}))}"
    metadata.write_text(metadata.read_text().replace("License-Expression: Apache-2.0", field, 1))


def make_wheel(version: str, work: Path, scratch: Path, out: Path) -> None:
    python = sys.executable, "-m"
    (unrepaired,) = (work / "unrepaired").glob("*.whl")
    run(
        *python,
        *("auditwheel", "repair", "--plat", f"manylinux_{OLDEST_GLIBC}_{work.name}"),
        *("--wheel-dir", scratch, unrepaired),
        LD_LIBRARY_PATH=os.pathsep.join(map(str, library_folders(work))),
    )
    run(*python, "wheel", "unpack", "--dest", scratch / "tree", next(scratch.glob("*.whl")))
    (tree,) = (scratch / "tree").iterdir()
    replace_video_launcher(tree)
    declare_licences(tree)
    write_notices(tree / "ingot/licenses", work, version)
    audit(tree, archives_linked_in(work / "wheel"))
    run(*python, "wheel", "pack", "--dest-dir", out, tree)


def make_source_offer(version: str, work: Path, scratch: Path, out: Path) -> None:
    path = out / source_offer_name(version)
    tree = scratch / path.stem
    shutil.copytree(work / "sources", tree / "sources")
    recipe = "build-ffmpeg.sh", "ffmpeg-certificates.patch", "toolchain.sh", "older_glibc.c"
    for name in *recipe, "fetch-libraries.sh", "bundled.txt":
        shutil.copy(HERE / name, tree)
    archive(tree, path)


def main() -> None:
    kind, version, work, out = sys.argv[1:]
    make = {"tarball": make_tarball, "wheel": make_wheel, "source-offer": make_source_offer}[kind]
    Path(out).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        make(version, Path(work).resolve(), Path(scratch), Path(out).resolve())


if __name__ == "__main__":
    main()
