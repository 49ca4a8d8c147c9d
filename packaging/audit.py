"""Usage: audit.py FOLDER [libNAME.a ...]

Fails if the unpacked package in FOLDER holds code that we may not ship, or lacks its notice.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from components import (
    Component,
    binaries_under,
    is_part_of_glibc,
    libraries_needed_by,
    read_components,
)

ALLOWED_LICENCES = {
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "IJG",
    "LGPL-2.1-or-later",
    "MIT",
    "Zlib",
    "libpng-2.0",
}
OURS = re.compile(r"ingot(-\w+)?|libingot\.so[.\d]*|_native\.abi3\.so")
# Each of FFmpeg's libraries holds the licence that its configuration gave it.
FFMPEG_LICENCE = re.compile(rb"lib(?:av|sw|post)[a-z]+ license: ([ -~]+)")


def component_of(file_name: str) -> Component | None:
    # auditwheel adds a hash to a name, as in libssl-0123abcd.so.3.
    named = re.fullmatch(r"lib(.+?)(-[0-9a-f]{8})?\.(a|so[.\d]*)", file_name)
    return next((c for c in read_components() if named and named[1] in c.libraries), None)


def faults_of_library(file_name: str, notice: Path | None) -> Iterator[str]:
    component = component_of(file_name)
    if not component:
        yield f"{file_name} is not in packaging/bundled.txt; leave it out, or add its licence there"
    elif not set(component.licence.split(" AND ")) <= ALLOWED_LICENCES:
        yield f"{file_name} is under {component.licence}, which we do not bundle"
    elif not (
        notice
        and f"| {component.name} |" in notice.read_text()
        and (notice.parent / component.name / "copyright").is_file()
    ):
        yield f"{file_name} has no notice in the package"


def faults(folder: Path, archives: Sequence[str] = ()) -> Iterator[str]:
    """`archives` names the static libraries that were linked, which leave no file of their own."""
    notice = next(folder.rglob("licenses/NOTICE.md"), None)
    binaries = list(binaries_under(folder))
    for name in [*archives, *(path.name for path in binaries if not OURS.fullmatch(path.name))]:
        yield from faults_of_library(name, notice)
    for binary in binaries:
        for licence in set(FFMPEG_LICENCE.findall(binary.read_bytes())):
            if licence != b"LGPL version 2.1 or later":
                yield f"{binary.name} has an FFmpeg that is '{licence.decode()}', not LGPL 2.1"
        for name in libraries_needed_by(binary):
            # The manylinux standard leaves zlib to the system.
            if not (is_part_of_glibc(name) or name == "libz.so.1" or any(folder.rglob(name))):
                yield f"{binary.name} needs {name}, which is not in the package"


def audit(folder: Path, archives: Sequence[str] = ()) -> None:
    if found := list(faults(folder, archives)):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    audit(Path(sys.argv[1]), sys.argv[2:])
