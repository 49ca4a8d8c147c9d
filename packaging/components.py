"""The table of others' code that a package may hold, and what a binary says of itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile


@dataclass(frozen=True)
class Component:
    name: str
    licence: str
    libraries: list[str]
    debian_packages: list[str]


def read_components() -> list[Component]:
    lines = Path(__file__).with_name("bundled.txt").read_text().splitlines()
    rows = [line.split("|") for line in lines if not line.startswith("#")]
    return [Component(a.strip(), b.strip(), c.split(), d.split()) for a, b, c, d in rows]


def binaries_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield path


def libraries_needed_by(binary: Path) -> list[str]:
    with binary.open("rb") as file:
        return [
            tag.needed
            for section in ELFFile(file).iter_sections()
            if isinstance(section, DynamicSection)
            for tag in section.iter_tags("DT_NEEDED")
        ]


def is_part_of_glibc(name: str) -> bool:
    return name.startswith(("libc.so", "libm.so", "libdl.so", "libpthread.so", "ld-linux"))
