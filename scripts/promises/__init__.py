"""The list of everything public, which may only grow. docs/compatibility.md explains it."""

from pathlib import Path

from . import c_api, options, programs, python_api

ROOT = Path(__file__).parents[2]
LIST = ROOT / "tests/compatibility/public-interface.txt"
HEADING = "# What programs may rely on. `make promises` adds lines, and nothing removes one.\n"


def present(build: Path) -> set[str]:
    """An entry for each thing that this source and its build offer."""
    return {
        *c_api.entries(ROOT / "include", build / "libingot.so"),
        *options.entries(build / "libingot.so"),
        *python_api.entries_apart(build / "python", ROOT),
        *programs.flags(build / "ingot"),
        *programs.settings(ROOT),
        *programs.variables(ROOT),
        *programs.routes(ROOT),
    }


def read_list(path: Path = LIST) -> set[str]:
    return {line for line in path.read_text("utf-8").splitlines() if not line.startswith("#")}


def broken(promised: set[str], offered: set[str]) -> list[str]:
    return sorted(e for e in promised - offered if not python_api.needs_less(e, offered))


def add_to_list(offered: set[str], path: Path = LIST) -> list[str]:
    """Returns the entries that are new."""
    promised = read_list(path)
    path.write_text(HEADING + "".join(f"{e}\n" for e in sorted(promised | offered)), "utf-8")
    return sorted(offered - promised)
