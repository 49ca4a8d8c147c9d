"""Paths, PIL pictures and arrays, as RGB pixels; and pixels as files."""

import io
import os
import sys
import uuid
from typing import Any

import numpy as np

from . import _native
from ._errors import (
    ArgumentError,
    FileError,
    InputShapeError,
    InputTypeError,
    PictureError,
    UnsupportedError,
)
from ._source import Path, existing_path, path_bytes
from ._tensors import Array, view_as_array

_CHANNEL_COUNTS = (1, 3, 4)


def _pillow() -> Any:
    try:
        import PIL.Image
    except ImportError:
        return None
    return PIL.Image


def _from_array(array: Array, bgr: bool) -> Array:
    if array.dtype != np.uint8:
        raise InputTypeError(
            f"a picture must be uint8, not {array.dtype.name}; for values from 0 to 1, give "
            "(x * 255).round().astype(np.uint8). A tensor that is already prepared goes to .engine"
        )
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNEL_COUNTS or not pixels.size:
        raise InputShapeError(
            f"a picture must be height x width, with 1, 3 or 4 channels last or first, not "
            f"{array.shape}"
        )
    if pixels.shape[2] == 1:
        return np.repeat(pixels, 3, axis=2)
    if pixels.shape[2] == 4:  # Laid over white, as in a file.
        alpha = pixels[..., 3:].astype(np.uint16)
        pixels = ((pixels[..., :3] * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(pixels[..., ::-1] if bgr else pixels)


def _from_pillow(picture: Any) -> Array:
    from PIL import ImageOps

    if picture.mode in ("F", "I"):  # Their range is unknown, and Pillow would clip it.
        raise InputTypeError(
            f"a picture of mode {picture.mode!r} has 32-bit values; scale them from 0 to 255, and "
            "give a uint8 array"
        )
    try:
        upright = ImageOps.exif_transpose(picture)
        if upright.mode.startswith("I;16"):  # Pillow would clip these to white.
            return _from_array(np.rint(np.asarray(upright) / 257).astype(np.uint8), bgr=False)
        has_alpha = "transparency" in upright.info or upright.mode in ("RGBA", "LA", "PA")
        pixels = np.asarray(upright.convert("RGBA" if has_alpha else "RGB"))
    except (OSError, ValueError) as error:
        raise PictureError(f"Pillow cannot read the picture: {error}") from error
    return _from_array(pixels, bgr=False)


def _from_file(path: Path) -> Array:
    try:
        return _native.read_picture(existing_path(path))
    except PictureError as error:
        # Pillow may know other formats, but would pass over some damage in a JPEG or a PNG.
        if "damaged" in str(error) or "cut short" in str(error) or (pillow := _pillow()) is None:
            raise
        try:
            picture = pillow.open(path)
        except (OSError, pillow.DecompressionBombError):
            raise error from None
    with picture:
        return _from_pillow(picture)


def as_pixels(picture: Any, bgr: bool = False) -> Array:
    """An upright, dense height x width x RGB array. `bgr` applies to arrays alone."""
    if isinstance(picture, str | os.PathLike):
        return _from_file(picture)
    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(picture, pillow.Image):
        return _from_pillow(picture)
    if not hasattr(picture, "__dlpack__") and not hasattr(picture, "__array__"):
        raise InputTypeError(
            f"a picture is a path, a PIL picture or an array, not {type(picture).__name__}"
        )
    return _from_array(view_as_array(picture, "the picture"), bgr)


def encode(pixels: Array, as_png: bool) -> bytes:
    try:
        return _native.encode_picture(pixels, as_png)
    except UnsupportedError as error:
        if (pillow := _pillow()) is None:
            raise UnsupportedError(f"{error}; run `pip install pillow`") from None
    contents = io.BytesIO()
    pillow.fromarray(pixels).save(contents, "PNG" if as_png else "JPEG")
    return contents.getvalue()


def write(pixels: Array, path: Path) -> None:
    """Writes under a temporary name and renames, so that a failure leaves an old file as it was."""
    name = os.fsdecode(path_bytes(path))
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in (".jpg", ".jpeg", ".png"):
        raise ArgumentError(f"cannot tell what format to write {name!r} in; use .jpg or .png")
    contents = encode(pixels, suffix == ".png")
    target = os.path.realpath(name)
    temporary = os.path.join(os.path.dirname(target), f".ingot-{uuid.uuid4().hex}")
    try:
        with open(temporary, "xb") as file:
            file.write(contents)
        os.replace(temporary, target)
    except OSError as error:
        if os.path.exists(temporary):
            os.unlink(temporary)
        raise FileError(f"cannot write {name!r}: {error.strerror}") from None
