"""The text of `ingot convert --input-shapes`."""

import re
from dataclasses import dataclass, field

from ._errors import ArgumentError

_TYPES = {name: name for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "bfloat16")}
_TYPES |= {name: name for name in ("float16", "float32", "float64")}
_TYPES |= {"fp16": "float16", "half": "float16", "fp32": "float32", "float": "float32"}
_TYPES |= {"bf16": "bfloat16", "double": "float64", "long": "int64"}

_INPUT = re.compile(
    r"""
    (?: (?P<quote>["']?) (?P<name>[^\s,;=\[\]()"']+?) (?P=quote) \s* (?:[:=]\s* | (?=[\[(])) )??
    (?: \[(?P<listed>[^\[\]]*)\] | \((?P<tupled>[^()]*)\) |
        (?P<bare> -?\d+ (?:x-?\d+)+ | -?\d+ (?:\s?,\s?-?\d+)* ) )
    (?: \s*:\s* (?P<type>[a-z][a-z0-9]*) )?
    (?: [\s,;]+ | $ )
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_VARIABLE = re.compile(
    r"(?:-1|\?|None|(?P<name>[A-Za-z_]\w*))(?:\s*=\s*(?P<length>\d+))?", re.ASCII
)
_USUAL_LENGTH = 64


@dataclass
class InputShape:
    name: str | None
    dtype: str | None
    lengths: list[int] = field(default_factory=list)
    variable: dict[int, str] = field(default_factory=dict)


def _add_axis(shape: InputShape, text: str, named: dict[str, int]) -> None:
    axis = len(shape.lengths)
    if re.fullmatch(r"0*[1-9][0-9]{0,9}", text):
        shape.lengths.append(int(text))
        return
    match = _VARIABLE.fullmatch(text)
    if not match or (match["length"] and not 0 < int(match["length"][:11]) < 10**10):
        raise ArgumentError(
            f"--input-shapes has {text!r} for a length; give a number above 0, or a name such as "
            "batch or length=128 for a variable axis"
        )
    name = shape.variable[axis] = match["name"] or ""
    length = int(match["length"] or named.get(name, _USUAL_LENGTH if axis else 1))
    if name and named.setdefault(name, length) != length:
        raise ArgumentError(f"--input-shapes gives {name} the lengths {named[name]} and {length}")
    shape.lengths.append(length)


def parse_input_shapes(text: str) -> list[InputShape]:
    """Reads "images:[1,3,640,640]", "a=1x3,b=[batch,n=128]:int64" and the like."""
    shapes: list[InputShape] = []
    named: dict[str, int] = {}
    rest = " ".join(text.split()).replace("\N{MULTIPLICATION SIGN}", "x")
    while rest or not shapes:
        match = _INPUT.match(rest)
        if not match:
            raise ArgumentError(
                f"--input-shapes cannot be read from {rest[:60]!r} on; write it as "
                "images:[1,3,640,640] or ids:[batch,128]:int64,mask:[batch,128]:int64"
            )
        if match["type"] and match["type"].lower() not in _TYPES:
            known = ", ".join(dict.fromkeys(_TYPES.values()))
            raise ArgumentError(f"--input-shapes has the type {match['type']!r}; choose {known}")
        shape = InputShape(match["name"], _TYPES.get((match["type"] or "").lower()))
        lengths = (match["bare"] or match["listed"] or match["tupled"] or "").strip()
        if re.fullmatch(r"-?\d+([xX]-?\d+)+", lengths):
            lengths = lengths.lower().replace("x", ",")
        for length in lengths.removesuffix(",").split(",") if lengths else ():
            _add_axis(shape, length.strip(), named)
        if shape.name and any(other.name == shape.name for other in shapes):
            raise ArgumentError(f"--input-shapes names {shape.name!r} twice")
        if shapes and bool(shape.name) != bool(shapes[0].name):
            raise ArgumentError("--input-shapes must name every input or none, as in a:[1,3],b:[1]")
        shapes.append(shape)
        rest = rest[match.end() :]
    return shapes
