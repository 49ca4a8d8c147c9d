"""A thin ctypes binding of the headers in include, for the benchmarks and the tests."""

import ctypes
import json
import math
import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BUILD_DIR = Path(os.environ.get("INGOT_BUILD_DIR", Path(__file__).resolve().parents[1] / "build"))


class _Result(ctypes.Structure):
    _fields_ = (("class_id", c_int), ("score", c_float), ("box", c_float * 4))


_P = c_void_p
_STRING = 8
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "status_code": (c_int, [_P]),
    "status_message": (c_char_p, [_P]),
    "status_free": (None, [_P]),
    "dtype_name": (c_char_p, [c_int]),
    "tensor_name": (c_char_p, [_P]),
    "tensor_dtype": (c_int, [_P]),
    "tensor_rank": (c_int, [_P]),
    "tensor_shape": (POINTER(c_int64), [_P]),
    "tensor_bytes": (c_size_t, [_P]),
    "tensor_data": (_P, [_P]),
    "tensor_has_value": (c_bool, [_P]),
    "tensor_is_sequence": (c_bool, [_P]),
    "tensor_item_count": (c_size_t, [_P]),
    "tensor_item": (_P, [_P, c_size_t]),
    "options_create": (_P, [_P]),
    "options_set": (_P, [_P, c_char_p, c_char_p]),
    "options_free": (None, [_P]),
    "engine_load": (_P, [c_char_p, _P, _P]),
    "engine_load_memory": (_P, [c_char_p, c_size_t, _P, _P]),
    "engine_save": (_P, [_P, c_char_p]),
    "engine_export": (_P, [_P, c_char_p]),
    "engine_describe": (_P, [_P, _P]),
    "engine_output_count": (c_size_t, [_P]),
    "engine_free": (None, [_P]),
    "plugin_load": (_P, [c_char_p]),
    "string_free": (None, [_P]),
    "context_create": (_P, [_P, _P]),
    "context_set_input": (_P, [_P, c_char_p, c_int, c_int, _P, _P]),
    "context_set_input_sequence": (_P, [_P, c_char_p, c_size_t]),
    "context_set_input_item": (_P, [_P, c_char_p, c_size_t, c_int, c_int, _P, _P]),
    "context_unset_input": (_P, [_P, c_char_p]),
    "context_set_input_buffer": (_P, [_P, c_char_p, c_int, c_int, _P, _P]),
    "context_set_output_buffer": (_P, [_P, c_char_p, _P]),
    "context_start": (_P, [_P]),
    "context_start_on_stream": (_P, [_P, _P]),
    "context_warm_up": (_P, [_P]),
    "context_wait": (_P, [_P]),
    "buffer_create": (_P, [_P, c_size_t, _P]),
    "buffer_write": (_P, [_P, _P, c_size_t]),
    "buffer_read": (_P, [_P, _P, c_size_t]),
    "buffer_free": (None, [_P]),
    "context_cancel": (None, [_P]),
    "context_run": (_P, [_P]),
    "context_profile": (_P, [_P, c_size_t, _P]),
    "context_output": (_P, [_P, c_size_t]),
    "context_free": (None, [_P]),
    "frame_create": (_P, [_P]),
    "frame_set_pixels": (_P, [_P, c_char_p, c_int, c_int, _P, _P]),
    "frame_set": (_P, [_P, c_char_p, c_char_p]),
    "frame_set_region": (_P, [_P, c_int, c_int, c_int, c_int]),
    "frame_free": (None, [_P]),
    "vision_options_create": (_P, [_P]),
    "vision_options_set": (_P, [_P, c_char_p, c_char_p]),
    "vision_options_free": (None, [_P]),
    "vision_create": (_P, [_P, _P, _P]),
    "vision_input_dtype": (c_int, [_P]),
    "vision_input_shape": (POINTER(c_int64), [_P]),
    "vision_preprocess": (_P, [_P, _P, c_int, c_int, c_size_t, _P, c_size_t]),
    "vision_preprocess_frame": (_P, [_P, _P, _P, c_size_t]),
    "vision_set_frames": (_P, [_P, _P, _P, c_size_t, c_size_t]),
    "vision_run": (_P, [_P, _P]),
    "vision_decode": (_P, [_P, _P, c_size_t, c_int, c_int, _P]),
    "vision_free": (None, [_P]),
    "vision_results_create": (_P, [_P]),
    "vision_results_count": (c_size_t, [_P]),
    "vision_results_get": (POINTER(_Result), [_P, c_size_t]),
    "vision_results_free": (None, [_P]),
}


class IngotError(Exception):
    """A failed ingot_status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@cache
def library() -> ctypes.CDLL:
    lib = ctypes.CDLL(str(BUILD_DIR / "libingot.so"))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(lib, f"ingot_{name}")
        function.restype, function.argtypes = result, arguments
    return lib


@cache
def _dtype_code(dtype: np.dtype[Any]) -> int:
    names = {library().ingot_dtype_name(code).decode(): code for code in range(32)}
    return names.get(dtype.name, 0)


def _check(status: int | None) -> None:
    if status:
        lib = library()
        message = lib.ingot_status_message(status).decode(errors="replace")
        error = IngotError(lib.ingot_status_code(status), message)
        lib.ingot_status_free(status)
        raise error


def _tensor_arguments(given: Any, kept: list[Any]) -> tuple[Any, ...]:
    """The type, rank, shape and data of an array. What they point to is added to `kept`."""
    array = np.asarray(given, order="C")
    shape = (c_int64 * array.ndim)(*array.shape)
    if array.dtype.kind not in "OSU":
        kept.append(array)
        return _dtype_code(array.dtype), array.ndim, shape, array.ctypes.data
    texts = [text.encode() if isinstance(text, str) else text for text in array.flat]
    kept.append((c_char_p * len(texts))(*texts))
    return _STRING, array.ndim, shape, kept[-1]


def _copy_of(tensor: int) -> Any:
    """An array, a list of them for a sequence, or None for an optional without a value."""
    lib = library()
    if not lib.ingot_tensor_has_value(tensor):
        return None
    if lib.ingot_tensor_is_sequence(tensor):
        count = lib.ingot_tensor_item_count(tensor)
        return [_copy_of(lib.ingot_tensor_item(tensor, i)) for i in range(count)]
    shape = [lib.ingot_tensor_shape(tensor)[i] for i in range(lib.ingot_tensor_rank(tensor))]
    code, data = lib.ingot_tensor_dtype(tensor), lib.ingot_tensor_data(tensor)
    if code == _STRING:
        texts = ctypes.cast(data, POINTER(c_char_p))[: math.prod(shape)]
        return np.array([text.decode() for text in texts], object).reshape(shape)
    array = np.empty(shape, lib.ingot_dtype_name(code).decode())
    ctypes.memmove(array.ctypes.data, data, array.nbytes)
    return array


class Engine:
    """An engine with one context. Options are those of ingot_options_set(); a list repeats one."""

    def __init__(self, model: str | Path | bytes, **options: str | int | list[str]) -> None:
        self._lib = lib = library()
        self._engine, self._context, handle = _P(), _P(), _P()
        self._inputs: dict[str, list[Any]] = {}  # The context points into these.
        _check(lib.ingot_options_create(byref(handle)))
        try:
            for key, values in options.items():
                for value in values if isinstance(values, list) else [values]:
                    _check(lib.ingot_options_set(handle, key.encode(), str(value).encode()))
            if isinstance(model, bytes):
                _check(lib.ingot_engine_load_memory(model, len(model), handle, byref(self._engine)))
            else:
                _check(lib.ingot_engine_load(os.fsencode(model), handle, byref(self._engine)))
        finally:
            lib.ingot_options_free(handle)
        _check(lib.ingot_context_create(self._engine, byref(self._context)))

    def __del__(self) -> None:
        self._lib.ingot_context_free(self._context)
        self._lib.ingot_engine_free(self._engine)

    def set_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Takes arrays, lists of them for sequences, and None for optionals without a value."""
        lib = self._lib
        for name, given in inputs.items():
            kept = self._inputs[name] = []
            where = self._context, name.encode()
            if given is None:
                _check(lib.ingot_context_unset_input(*where))
            elif isinstance(given, list):
                _check(lib.ingot_context_set_input_sequence(*where, len(given)))
                for index, item in enumerate(given):
                    arguments = _tensor_arguments(item, kept)
                    _check(lib.ingot_context_set_input_item(*where, index, *arguments))
            else:
                _check(lib.ingot_context_set_input(*where, *_tensor_arguments(given, kept)))

    def cancel(self) -> None:
        self._lib.ingot_context_cancel(self._context)

    def execute(self) -> None:
        """Runs on the inputs last set, leaving the outputs in the context."""
        _check(self._lib.ingot_context_run(self._context))

    def outputs(self) -> dict[str, NDArray[Any]]:
        """Copies of the last run's outputs, in graph order."""
        lib, arrays = self._lib, {}
        for index in range(lib.ingot_engine_output_count(self._engine)):
            tensor = lib.ingot_context_output(self._context, index)
            arrays[lib.ingot_tensor_name(tensor).decode()] = _copy_of(tensor)
        return arrays

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        self.set_inputs(inputs)
        self.execute()
        return self.outputs()

    def save(self, path: str | Path) -> None:
        _check(self._lib.ingot_engine_save(self._engine, os.fsencode(path)))

    def export(self, path: str | Path) -> None:
        _check(self._lib.ingot_engine_export(self._engine, os.fsencode(path)))

    def describe(self) -> dict[str, Any]:
        return self._report(self._lib.ingot_engine_describe, self._engine)

    def profile(self, runs: int) -> dict[str, Any]:
        """Of runs on the inputs last set."""
        return self._report(self._lib.ingot_context_profile, self._context, runs)

    def _report(self, function: Any, *arguments: object) -> dict[str, Any]:
        text = _P()
        _check(function(*arguments, byref(text)))
        report: dict[str, Any] = json.loads(ctypes.string_at(text))
        self._lib.ingot_string_free(text)
        return report


class Frame:
    """Planes are arrays whose first axis is the rows, or pairs of an address and a row's bytes."""

    def __init__(
        self, pixel_format: str, size: Sequence[int], planes: Sequence[Any], **properties: str | int
    ) -> None:
        self._lib, self.handle = library(), _P()
        _check(self._lib.ingot_frame_create(byref(self.handle)))
        for key, value in properties.items():
            _check(self._lib.ingot_frame_set(self.handle, key.encode(), str(value).encode()))
        self.set_pixels(pixel_format, size, planes)

    def __del__(self) -> None:
        self._lib.ingot_frame_free(self.handle)

    def set_pixels(self, pixel_format: str, size: Sequence[int], planes: Sequence[Any]) -> None:
        self._planes = planes  # The frame points into these.
        pairs = [p if isinstance(p, tuple) else (p.ctypes.data, p.strides[0]) for p in planes]
        addresses, row_bytes = zip(*pairs, strict=True)
        places = (_P * 3)(*addresses), (c_size_t * 3)(*row_bytes)
        _check(self._lib.ingot_frame_set_pixels(self.handle, pixel_format.encode(), *size, *places))

    def set_region(self, left: int, top: int, width: int, height: int) -> None:
        _check(self._lib.ingot_frame_set_region(self.handle, left, top, width, height))


class Vision:
    """Photo settings, used with an engine's context. Options are those of ingot_vision.h."""

    def __init__(self, engine: Engine, **options: str | float) -> None:
        self._lib = lib = library()
        self.engine, self._vision, self._results, handle = engine, _P(), _P(), _P()
        self._frames: Sequence[Frame] = []
        _check(lib.ingot_vision_options_create(byref(handle)))
        try:
            for key, value in options.items():
                _check(lib.ingot_vision_options_set(handle, key.encode(), str(value).encode()))
            _check(lib.ingot_vision_create(engine._engine, handle, byref(self._vision)))
        finally:
            lib.ingot_vision_options_free(handle)
        _check(lib.ingot_vision_results_create(byref(self._results)))

    def __del__(self) -> None:
        self._lib.ingot_vision_results_free(self._results)
        self._lib.ingot_vision_free(self._vision)

    def preprocess(self, picture: Frame | NDArray[np.uint8]) -> NDArray[Any]:
        """One item of the input, from a frame or from rows of RGB pixels."""
        lib = self._lib
        dtype = lib.ingot_dtype_name(lib.ingot_vision_input_dtype(self._vision)).decode()
        item = np.empty(lib.ingot_vision_input_shape(self._vision)[1:4], dtype)
        to = item.ctypes.data, item.nbytes
        if isinstance(picture, Frame):
            _check(lib.ingot_vision_preprocess_frame(self._vision, picture.handle, *to))
        else:
            rgb = picture.ctypes.data, picture.shape[1], picture.shape[0], picture.strides[0]
            _check(lib.ingot_vision_preprocess(self._vision, *rgb, *to))
        return item

    def set_frames(self, frames: Sequence[Frame], batch: int | None = None) -> None:
        self._frames = frames
        handles = (_P * len(frames))(*(frame.handle for frame in frames))
        sizes = len(frames), len(frames) if batch is None else batch
        _check(
            self._lib.ingot_vision_set_frames(self._vision, self.engine._context, handles, *sizes)
        )

    def run(self) -> None:
        _check(self._lib.ingot_vision_run(self._vision, self.engine._context))

    def decode(self, item: int, width: int, height: int) -> None:
        where = self._vision, self.engine._context
        _check(self._lib.ingot_vision_decode(*where, item, width, height, self._results))

    def results(self) -> list[tuple[float, ...]]:
        """The class, score, left, top, right and bottom of each result that was last decoded."""
        count = self._lib.ingot_vision_results_count(self._results)
        found = (self._lib.ingot_vision_results_get(self._results, i)[0] for i in range(count))
        return [(result.class_id, result.score, *result.box) for result in found]
