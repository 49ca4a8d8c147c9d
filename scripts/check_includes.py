"""Checks that includes point one way, as the table in docs/architecture.md says."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include from itself and from those before it.
LIBRARY = [
    "include",
    "src/base",
    "src/graph",
    "src/ops",
    "src/onnx",
    "src/passes",
    "src/backends",
    "src/runtime",
    "src/vision",
    "src/precision",
    "src/profile",
]
CLIENTS = ["apps/common", "apps/python", "apps/cli", "apps/serve", "apps/video", "python"]
ORDER = LIBRARY + CLIENTS
# Neither of a pair includes from the other.
APART = [
    ("src/backends/cpu", "src/backends/gpu"),
    ("apps/serve", "apps/video"),
    ("apps/serve", "python"),
    ("apps/video", "python"),
]
# Clients see only the public headers and these, which stand alone: a program compiles its own.
BASICS = {
    f"src/base/{name}.h" for name in ("arena", "buffer", "cores", "half", "protobuf", "status")
}
SUFFIXES = {".c", ".h", ".def", ".inc"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def is_in(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")


def folder_of(path: str) -> str | None:
    return next((folder for folder in ORDER if is_in(path, folder)), None)


def resolve(root: Path, source: str, name: str) -> str | None:
    """The project's file that a compiler could take for `name`; None for the system's."""
    places = [os.path.dirname(source), folder_of(source) or "", "include", "src", *CLIENTS, ""]
    candidates = (os.path.normpath(os.path.join(place, name)) for place in places)
    return next((path for path in candidates if (root / path).is_file()), None)


def objection(source: str, header: str) -> str | None:
    own, other = folder_of(source), folder_of(header)
    if own is None or other is None:
        return "which is outside the product"
    if ORDER.index(other) > ORDER.index(own):
        return f"but {other} comes after {own}; move what both need to {own} or before it"
    for pair in APART:
        if any(is_in(source, a) and is_in(header, b) for a, b in (pair, pair[::-1])):
            return "but these two stay apart; move what both need to an earlier folder"
    if own in CLIENTS and is_in(header, "src") and header not in BASICS:
        return f"but {own} is a client of the public API; use or extend the headers in include/"
    return None


def faults(root: Path) -> Iterator[str]:
    for top in "include", "src", "apps", "python":
        for path in sorted(p for p in (root / top).rglob("*") if p.suffix in SUFFIXES):
            source = path.relative_to(root).as_posix()
            if not folder_of(source):
                yield f"{source}: its folder has no place in the order; give it one"
                continue
            for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
                header = (found := INCLUDE.match(line)) and resolve(root, source, found[1])
                if header and (why := objection(source, header)):
                    yield f"{source}:{number}: includes {header}, {why}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parents[1])) or None)
