"""What the public headers declare, less the parameters' names, on which no program depends."""

import ctypes
import re
from collections.abc import Iterator
from pathlib import Path

# Callers step through arrays of these, so they cannot even grow at the end.
FIXED_STRUCTS = {"ingot_operand", "ingot_track", "ingot_vision_result"}


def without_names(declaration: str) -> str:
    plain = " ".join(declaration.split()).replace("( ", "(")
    return re.sub(r"(?:(?<=\w) |(?<!\(\*)(?<=\*))\w+(?=(?:\[\w*\])?[,)])", "", plain)


def macros(text: str) -> Iterator[str]:
    for name, parameters, value in re.findall(r"(?m)^#define (\w+)(\(.*?\))?(.*)", text):
        if parameters or name in ("INGOT_API", "INGOT_PLUGIN_VERSION"):
            yield f"macro {name}{parameters}"
        elif value:
            yield f"macro {name} = {value.strip()}"


def members(kind: str, body: str, name: str) -> Iterator[str]:
    if kind == "enum":
        value = -1
        for member, given in re.findall(r"(\w+)(?: = ([^,]+))?", body):
            value = int(given, 0) if given else value + 1
            yield f"enum {name}: {member} = {value}"
        return
    fields = []
    for line in map(str.strip, body.split(";")[:-1]):
        if "(" in line:
            fields.append(without_names(line))
            continue
        first, *others = line.split(", ")
        base = re.sub(r" \**\w+(\[\w+\])?$", "", first)
        fields += [first, *(f"{base} {other}" for other in others)]
    yield from (f"struct {name}: field {at} is {field}" for at, field in enumerate(fields))
    if name in FIXED_STRUCTS:
        yield f"struct {name}: has {len(fields)} fields"


def declarations(text: str, library: ctypes.CDLL) -> Iterator[str]:
    text = re.sub(r"(?s)//[^\n]*|/\*.*?\*/|\\\n", "", text)
    yield from macros(text)
    yield from (f"includes {name}" for name in re.findall(r'#include "(.*)"', text))
    text = " ".join(re.sub(r"(?m)^#.*", "", text).split())
    for kind, tag, body, name in re.findall(r"(enum|struct) (\w*) ?\{(.*?)\} ?(\w*);", text):
        yield from members(kind, body, name or tag)
    for definition in re.findall(r"typedef [^;{]*(?=;)|static inline [^{]*(?= \{)", text):
        yield without_names(definition)
    for function in re.findall(r"INGOT_API ([^;]*);", text):
        if hasattr(library, re.findall(r"(\w+)\(", function)[0]):
            yield f"function {without_names(function)}"


def entries(headers: Path, library: Path) -> Iterator[str]:
    """A function counts only if the library exports it."""
    exported = ctypes.CDLL(str(library))
    for header in headers.glob("*.h"):
        for declared in declarations(header.read_text("utf-8"), exported):
            yield f"c {header.name} {declared}"
