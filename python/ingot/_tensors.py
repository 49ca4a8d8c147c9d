"""Descriptions of tensors, and the way from a caller's values to arrays that the library takes."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError, InputTypeError, MissingPackageError

Array = NDArray[Any]
Shape = tuple[int | str | None, ...]

_DLPACK_HOST_DEVICES = (1, 3, 11)  # The CPU, and host memory that CUDA or ROCm has pinned.


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """The type that the library calls `name`."""
    if name == "string":
        return np.dtype(object)
    if name == "bool" or hasattr(np, name):
        return np.dtype(name)
    try:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError):
        raise MissingPackageError(
            f"the model takes or gives {name}, which NumPy lacks; run `pip install -U ml_dtypes`"
        ) from None
    return dtype


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of an engine.

    A length in `shape` is a number, the name of a variable axis, or None for an unnamed one.
    `shape` itself is None where the rank is variable, and for a sequence.

    >>> print(ingot.load("model.onnx").inputs[0])
    images: float32[batch, 3, 224, 224]
    """

    name: str
    dtype_name: str
    shape: Shape | None
    is_sequence: bool = False
    is_optional: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type. Strings have NumPy's `object`."""
        return numpy_dtype(self.dtype_name)

    def __str__(self) -> str:
        lengths = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        kind = f"{self.dtype_name}[{', '.join(map(str, lengths))}]"
        kind = f"sequence of {kind}" if self.is_sequence else kind
        return f"{self.name}: {'optional ' * self.is_optional}{kind}"


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def holds_torch_tensor(value: object) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return is_torch_tensor(first)


def _torch_as_array(tensor: Any, subject: str) -> Array:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise InputTypeError(f"{subject} is on {tensor.device}; move it with .cpu()")
    if tensor.layout != torch.strided:
        raise InputTypeError(f"{subject} is sparse; convert it with .to_dense()")
    name = str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor.numpy())
    bits = torch.int16 if name == "bfloat16" else torch.uint8
    return np.asarray(tensor.view(bits).numpy()).view(numpy_dtype(name))


def as_torch(value: Any) -> Any:
    """An output as tensors that share its memory. Types that PyTorch lacks stay as they are."""
    if isinstance(value, list):
        return [as_torch(item) for item in value]
    torch = sys.modules["torch"]
    if not isinstance(value, np.ndarray):
        return value
    name = value.dtype.name
    if name.startswith(("bfloat", "float8")) and hasattr(torch, name):
        return torch.from_numpy(value.view(f"i{value.itemsize}")).view(getattr(torch, name))
    return torch.from_numpy(value) if value.dtype.kind in "biuf" else value


def _dlpack_as_array(value: Any, subject: str) -> Array:
    if value.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
        raise InputTypeError(f"{subject} is in a device's memory; copy it to the CPU first")
    try:
        return np.asarray(np.from_dlpack(value))
    except (BufferError, RuntimeError):
        if not hasattr(value, "__array__"):  # The way in for types that NumPy's DLPack lacks.
            raise
        return np.asarray(value)


def view_as_array(value: Any, subject: str) -> Array:
    """An array over the value's own memory, wherever it has any."""
    try:
        if isinstance(value, np.ndarray):
            return np.asarray(value)
        if is_torch_tensor(value):
            return _torch_as_array(value, subject)
        if hasattr(value, "__dlpack__"):
            return _dlpack_as_array(value, subject)
        return np.asarray(value)
    except InputError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputTypeError(f"{subject} cannot be read as an array: {error}") from error


def _strings(value: Any, subject: str) -> Array:
    # NumPy's own string types would drop a NUL at the end, and make text of numbers.
    given = np.array(value, dtype=object, order="C")
    flat = given.reshape(-1)
    for index, element in enumerate(flat):
        if not isinstance(element, str | bytes):
            raise InputTypeError(f"{subject} must hold strings, not {type(element).__name__}")
        try:
            text = (element if isinstance(element, bytes) else element.encode()).decode()
        except UnicodeError as error:
            raise InputError(f"string {index} of {subject} is not UTF-8: {error}") from None
        if "\0" in text:
            raise InputError(f"string {index} of {subject} holds a NUL character; remove it")
        flat[index] = text
    return given


def _python_numbers(array: Array, dtype: np.dtype[Any], subject: str) -> Array:
    """Python's numbers have no width, so they take the input's if their values survive it."""
    is_float = "float" in dtype.name
    if array.size and array.dtype.kind not in ("biuf" if is_float else "biu"):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        overflows = is_float and (np.isfinite(array) & ~np.isfinite(converted)).any()
    if overflows or (not is_float and converted.astype(object).tolist() != array.tolist()):
        raise InputTypeError(f"{subject} has numbers that do not fit in {dtype.name}")
    return converted


def _wrong_type(value: Any, array: Array, info: TensorInfo, subject: str) -> InputTypeError:
    wanted = info.dtype_name
    if array.dtype.kind in "OSUT":
        what = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
        return InputTypeError(f"{subject} must be an array of {wanted}, not {what}")
    if is_torch_tensor(value):
        fix = f"x.to(torch.{wanted})"
    else:
        array_call = "x" if isinstance(value, np.ndarray | np.generic) else "np.asarray(x)"
        fix = f"{array_call}.astype({'np' if info.dtype.isbuiltin == 1 else 'ml_dtypes'}.{wanted})"
    return InputTypeError(
        f"{subject} must be {wanted}, not {array.dtype.name}; convert it with {fix}"
    )


def typed_view(value: Any, info: TensorInfo, subject: str) -> Array:
    """The value as an array, which must have the type of `info`, in either byte order."""
    array = view_as_array(value, subject)
    if type(value) in (bool, int, float) or _is_plain_list(value):
        array = _python_numbers(array, info.dtype, subject)
    if array.dtype != info.dtype and array.dtype.name != info.dtype.name:
        raise _wrong_type(value, array, info, subject)
    return array


def _is_plain_list(value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return not value or type(value[0]) in (bool, int, float) or _is_plain_list(value[0])


def _tensor(value: Any, info: TensorInfo, subject: str) -> Array:
    if info.dtype_name == "string":
        return _strings(value, subject)
    array, dtype = typed_view(value, info, subject), info.dtype
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        return array.astype(dtype, order="C")
    return array if array.dtype is dtype else array.view(dtype)  # C has two names for int64.


def as_input(value: Any, info: TensorInfo) -> Array | list[Array] | None:
    """The value as the extension takes it. It is copied only if it is not dense and aligned."""
    subject = f"input {info.name!r}"
    if value is None:
        if info.is_optional:
            return None
        raise InputTypeError(f"{subject} is None, but the model needs {info}")
    if not info.is_sequence:
        return _tensor(value, info, subject)
    if not isinstance(value, list | tuple):
        raise InputTypeError(f"{subject} must be a list of arrays, not {type(value).__name__}")
    return [_tensor(item, info, f"item {i} of {subject}") for i, item in enumerate(value)]


def made_up_input(info: TensorInfo, shape: tuple[int, ...], seed: int = 0) -> Any:
    """A value for timing or warming up: floats from 0 to 1, or ones, which are valid indices."""
    if info.dtype_name == "string":
        return np.full(shape, "a", dtype=object)
    if "float" not in info.dtype_name:
        return np.ones(shape, info.dtype)
    # Never subnormal, since those slow some processors down.
    return np.asarray(np.random.default_rng(seed).uniform(2**-10, 1, shape)).astype(info.dtype)
