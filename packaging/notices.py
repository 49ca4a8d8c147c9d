"""Writes the licences and notices of all that is bundled."""

import re
import shutil
from pathlib import Path

from components import Component, read_components

HEAD = """\
# Others' code in this package

Ingot is under Apache-2.0. This package also holds the following. Each folder beside this file has
one's copyright notices and licence, and `common-licenses` the texts that those refer to.

| Debian's source package | Version | Used under |
|---|---|---|
"""
TAIL = """
This software is based in part on the work of the Independent JPEG Group.

## FFmpeg's source

`ingot-video` uses FFmpeg's libraries under the GNU Lesser General Public License, version 2.1 or
later. They were built with no part that is under the GPL or is not free. They are separate files,
`libav*` and `libswscale*`, which you may replace with your own build, and you may reverse engineer
`ingot-video` to debug such a change.

Their complete source is offered at no charge from the same place as this package, as
`{source_offer}`. It holds Debian's source package, our one change
(`ffmpeg-certificates.patch`), and the scripts that configure and build it. If you pass this package
on, pass that file on with it.
"""


def source_offer_name(version: str) -> str:
    return f"ingot-{version}-ffmpeg-source.tar"


def licence_files(component: Component, work: Path) -> list[Path]:
    if component.name == "ffmpeg":
        return [work / "ffmpeg" / n for n in ("debian/copyright", "LICENSE.md", "COPYING.LGPLv2.1")]
    return [work / "root/usr/share/doc" / component.debian_packages[0] / "copyright"]


def write_notices(folder: Path, work: Path, version: str) -> None:
    """`work` is the folder that fetch-libraries.sh and build-ffmpeg.sh filled."""
    versions = dict(line.split() for line in (work / "versions.txt").read_text().splitlines())
    (folder / "common-licenses").mkdir(parents=True)
    rows = ""
    for component in read_components():
        rows += f"| {component.name} | {versions[component.name]} | {component.licence} |\n"
        (folder / component.name).mkdir()
        for file in licence_files(component, work):
            shutil.copyfile(file, folder / component.name / file.name)
            for name in re.findall(r"/usr/share/(common-licenses/[\w.-]*\w)", file.read_text()):
                shutil.copyfile(Path("/usr/share", name), folder / name)
    tail = TAIL.format(source_offer=source_offer_name(version))
    (folder / "NOTICE.md").write_text(HEAD + rows + tail)
