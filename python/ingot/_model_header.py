"""The descriptive fields of an ONNX file, which an engine has no use for and does not keep."""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any

from ._tensors import Array

# By their numbers in ModelProto and GraphProto.
_MODEL_TEXTS = {2: "producer_name", 4: "domain", 6: "description"}
_GRAPH_TEXTS = {2: "graph_name", 10: "graph_description"}
_MODEL_VERSION, _GRAPH, _OUTPUT = 5, 7, 12
# From a ValueInfoProto to each of its axes, and then to the axis's name.
_TO_AXES, _AXIS_NAME = (2, 1, 2, 1), 2

_VARINT, _LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def _varint(data: Any, at: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise LookupError


def _fields(data: Any, span: slice) -> Iterator[tuple[int, int | slice]]:
    """Each field's number, with its value or the place of its bytes."""
    at = span.start
    while at < span.stop:
        tag, at = _varint(data, at)
        if tag & 7 not in (_VARINT, _LENGTH):
            at += _FIXED_SIZES[tag & 7]
            continue
        value, at = _varint(data, at)
        yield tag >> 3, value if tag & 7 == _VARINT else slice(at, at + value)
        at += value * (tag & 7 == _LENGTH)


def _follow(data: Any, span: slice, path: Sequence[int]) -> list[slice]:
    spans = [span]
    for step in path:
        fields = [field for each in spans for field in _fields(data, each)]
        spans = [value for number, value in fields if number == step and isinstance(value, slice)]
    return spans


def _text(data: Any, span: slice) -> str:
    return bytes(data[span]).decode(errors="replace")


def _axis_names(data: Any, value_info: slice) -> list[str]:
    return [
        "".join(_text(data, name) for name in _follow(data, axis, [_AXIS_NAME]))
        for axis in _follow(data, value_info, _TO_AXES)
    ]


def _read(data: Any, span: slice, texts: dict[int, str]) -> dict[str, Any]:
    header: dict[str, Any] = {}
    for number, value in _fields(data, span):
        if isinstance(value, int):
            if number == _MODEL_VERSION and texts is _MODEL_TEXTS:
                header["version"] = value - (value >> 63 << 64)
        elif number in texts:
            header[texts[number]] = _text(data, value)
        elif number == _OUTPUT and texts is _GRAPH_TEXTS:
            header.setdefault("output_axes", []).append(_axis_names(data, value))
        elif number == _GRAPH and texts is _MODEL_TEXTS:
            header |= _read(data, value, _GRAPH_TEXTS)
    return header


def read_header(model: bytes | Array) -> dict[str, Any]:
    """Takes a path or the contents of a model that has loaded. An engine file gives nothing.

    The keys are the fields of ONNX Runtime's ModelMetadata, and "output_axes": for each output, the
    names that the file gives its axes.
    """
    try:
        if not isinstance(model, bytes):
            return _read(model.data, slice(0, model.size), _MODEL_TEXTS)
        with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return _read(data, slice(0, len(data)), _MODEL_TEXTS)
    except (LookupError, OSError, ValueError):
        return {}
