"""Where a model comes from, and the options that it is loaded with."""

import json
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from . import _native
from ._errors import ArgumentError, FileError, MissingFileError
from ._tensors import Array

Path = str | os.PathLike[str]
Options = tuple[tuple[str, str], ...]
Keep = Mapping[str, str] | Iterable[str] | os.PathLike[str] | None


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


class _Readable(Protocol):
    def read(self) -> bytes: ...


Model = Path | bytes | bytearray | memoryview | _Serializable | _Readable


def path_bytes(path: Path) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"a path must be a str or a Path, not {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ArgumentError(f"the path {path!r} holds a NUL character")
    return encoded


def existing_path(path: Path) -> bytes:
    encoded = path_bytes(path)
    try:
        os.stat(encoded)
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {os.fspath(path)!r}; check the path") from None
    except OSError as error:
        raise FileError(f"cannot open {os.fspath(path)!r}: {error.strerror}") from None
    return encoded


def read_text(path: Path) -> str:
    """A text file, in whichever encoding the library reads."""
    try:
        with open(existing_path(path), "rb") as file:
            return _native.decode_text(file.read())
    except ArgumentError as error:
        raise ArgumentError(f"{os.fspath(path)!r}: {error}") from None
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {os.fspath(path)!r}: {error.strerror}") from None


def _identity(path: bytes) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Source:
    """A model's path or contents, in the form that the extension takes."""

    _copy: Array | None = None  # Of the file, after a pickle.

    def __init__(self, model: Model) -> None:
        self.name = "the model"
        self.given: bytes | Array
        if isinstance(model, str | os.PathLike):
            self.name = os.fsdecode(model)
            self.given = existing_path(model)
            self._absolute = os.path.realpath(os.path.dirname(self.given) or b".")
            self._absolute = os.path.join(self._absolute, os.path.basename(self.given))
            self._identity = _identity(self._absolute)
            return
        contents: Any = model
        if hasattr(model, "SerializeToString"):
            contents = model.SerializeToString()
        elif hasattr(model, "read"):
            contents = model.read()
        if not isinstance(contents, bytes | bytearray | memoryview):
            is_module = hasattr(model, "state_dict")
            raise ArgumentError(
                f"a model is a path, bytes or an onnx.ModelProto, not {type(contents).__name__}"
                + "; use ingot.convert() for a PyTorch module" * is_module
            )
        self.given = np.frombuffer(bytes(contents), np.uint8)

    def again(self) -> bytes | Array:
        """The same model, however much later, and whatever the working directory is by then."""
        if not isinstance(self.given, bytes):
            return self.given
        # The file comes first, as only its path leads to weights that lie beside it.
        if _identity(self._absolute) == self._identity:
            return self._absolute
        if self._copy is None:
            raise FileError(f"{self.name!r} has changed since it was loaded; load it again")
        return self._copy

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may be opened where the file is absent."""
        if not isinstance(self.given, bytes) or _identity(self._absolute) != self._identity:
            return vars(self)
        return vars(self) | {"_copy": np.fromfile(os.fsdecode(self._absolute), np.uint8)}


def option_text(key: str, value: object) -> tuple[str, str]:
    text = str(int(value) if isinstance(value, bool) else value)
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise ArgumentError(f"{key} {text!r} holds a NUL or is not valid Unicode")
    return key, text


def name_options(key: str, names: str | Iterable[str] | None) -> Options:
    if not isinstance(names, Iterable | None):
        raise ArgumentError(f"give a list of names for each {key}, not {names!r}")
    listed = [names] if isinstance(names, str) else names or ()
    return tuple(option_text(key, name) for name in listed)


def _strict_json(text: str) -> str:
    """Without the comments, single quotes and last commas that the command's reader allows."""
    string = r'"(?:\\.|[^"\\])*"'

    def plain(found: re.Match[str]) -> str:
        if found[0][0] == "/":
            return re.sub(r"[^\n]", " ", found[0])  # An error then has its true place.
        return '"' + re.sub(r'(\\.)|"', lambda part: part[1] or '\\"', found[0][1:-1]) + '"'

    text = re.sub(rf"(?s){string}|'(?:\\.|[^'\\])*'|//[^\n]*|/\*.*?\*/", plain, text)
    return re.sub(rf"({string})|,(?=\s*[\]}}])", lambda found: found[1] or " ", text)


def _keep_file(path: Path) -> Mapping[str, str] | list[str]:
    example = 'write it as in {"/head/*": "fp32", "Softmax": "fp32"}'
    if os.path.isdir(path):
        raise FileError(f"{os.fspath(path)!r} is a folder; give a JSON file")
    text = read_text(path)
    try:
        rules = json.loads(_strict_json(text))
    except ValueError as error:
        raise ArgumentError(f"{os.fspath(path)!r} is not JSON ({error}); {example}") from None
    if not isinstance(rules, dict | list):
        raise ArgumentError(f"{os.fspath(path)!r} must give each pattern a precision; {example}")
    return rules


def keep_options(keep: Keep) -> Options:
    is_file = isinstance(keep, str) and (os.path.isfile(keep) or keep.endswith(".json"))
    if isinstance(keep, os.PathLike) or (isinstance(keep, str) and is_file):
        keep = _keep_file(keep)
    if isinstance(keep, Mapping):
        keep = [f"{precision}:{pattern}" for pattern, precision in keep.items()]
    return name_options("keep", keep)


def shape_options(shapes: Mapping[str, Sequence[int] | str] | None) -> Options:
    try:
        texts = {
            name: shape
            if isinstance(shape, str)
            else "x".join(map(str, map(operator.index, shape)))
            for name, shape in ({} if shapes is None else shapes).items()
        }
    except (AttributeError, TypeError):
        raise ArgumentError(
            f"`shapes` maps names to whole lengths, as in {{'images': (1, 3, 640, 640)}}; it is "
            f"{shapes!r}"
        ) from None
    # A scalar has only one shape.
    return tuple(option_text("shape", f"{name}={text}") for name, text in texts.items() if text)


def photo_option_text(key: str, value: Any) -> tuple[str, str]:
    if isinstance(value, list | tuple | np.ndarray):
        value = ("x" if key == "size" else ",").join(map(str, value))
    return option_text(key.replace("_", "-"), value)
