"""Telling what a file given to `ingot convert` is, without running anything in it."""

import enum
import pickletools
import re
import shlex
import zipfile
from pathlib import Path
from typing import IO, NoReturn

from ._engine import load
from ._errors import ModelError, UnsupportedError
from ._source import existing_path

# Before zip files, torch.save() wrote three small pickles and then the object's.
_PICKLES_IN_OLD_CHECKPOINT = 4
_FILES_THAT_NAME_A_FOLDER = ("saved_model.pb", "*.pdmodel", "inference.json", "model.json")

NEEDS_CLASS = (
    "holds a state dict, which has weights but no graph, so it needs its model class. In Python, "
    "build the model, call model.load_state_dict(torch.load(path)), then "
    'ingot.convert(model, example).save("model.ingot")'
)


class Kind(enum.Enum):
    TORCHSCRIPT = enum.auto()
    PROGRAM = enum.auto()
    PICKLE = enum.auto()


def _pickle_kind(path: Path, file: IO[bytes]) -> Kind:
    """Reads the pickles' opcodes. A module has `_modules` among its attributes."""
    words: set[str] = set()
    try:
        for _ in range(_PICKLES_IN_OLD_CHECKPOINT):
            words |= {arg for _, arg, _ in pickletools.genops(file) if isinstance(arg, str)}
    except (ValueError, MemoryError, OverflowError):
        pass  # The last one has been read.
    if "_modules" not in words and any("_rebuild_tensor" in word for word in words):
        raise ModelError(f"{str(path)!r} {NEEDS_CLASS}")
    return Kind.PICKLE


def _archive_kind(path: Path) -> Kind | None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.partition("/")[2] or name: name for name in archive.namelist()}
            if members.keys() & {"archive_format", "serialized_exported_program.json"}:
                return Kind.PROGRAM
            if "constants.pkl" in members:
                return Kind.TORCHSCRIPT
            if "data.pkl" not in members:
                return None
            with archive.open(members["data.pkl"]) as file:
                return _pickle_kind(path, file)
    except zipfile.BadZipFile as error:
        raise ModelError(
            f"{str(path)!r} is a zip archive that is cut short or damaged ({error}); copy or "
            "download it again"
        ) from None


def _refuse(path: Path) -> NoReturn:
    """The library knows other frameworks' files, and the commands that convert them."""
    try:
        load(path, optimize=False).close()
    except ModelError as error:
        places = {"FILE": path, "FOLDER": path.parent, "NAME": path.name, "STEM": path.stem}
        what, semicolon, fix = str(error).rpartition("not an ONNX model;")
        if not semicolon:
            raise ModelError(
                f"{str(path)!r} is not a TorchScript file, a torch.export file or a checkpoint "
                f"({error})"
            ) from None
        fix = re.sub(rf"\b({'|'.join(places)})\b", lambda m: shlex.quote(str(places[m[1]])), fix)
        fix = re.sub(r"if it is PyTorch's, .*`, or ", "it is not PyTorch's; ", fix)
        raise ModelError(what + semicolon + fix) from None
    except UnsupportedError:
        pass
    raise ModelError(
        f"{str(path)!r} needs no converting; run it as it is, or tune it with `ingot build`"
    )


def identify(path: Path) -> Kind:
    """Raises, with the way forward, for anything that is not a PyTorch model."""
    existing_path(path)
    if path.is_dir():
        for pattern in _FILES_THAT_NAME_A_FOLDER:
            for inside in sorted(path.glob(pattern)):
                _refuse(inside)
        raise ModelError(f"{str(path)!r} is a folder; give the model's file")
    if path.suffix in (".pdparams", ".pdiparams"):
        raise ModelError(
            f"{str(path)!r} holds a Paddle model's weights alone; give the .pdmodel or .json file "
            "that paddle.jit.save() writes, for the paddle2onnx command that converts it"
        )
    with path.open("rb") as file:
        start = file.read(10)
        if start[5:] == b'\0\0\0{"':
            raise ModelError(f"{str(path)!r} {NEEDS_CLASS.replace('torch.load', 'load_file')}")
        if re.match(rb"\x80[\x02-\x05]", start):
            file.seek(0)
            return _pickle_kind(path, file)
    return (_archive_kind(path) if start.startswith(b"PK\3\4") else None) or _refuse(path)
