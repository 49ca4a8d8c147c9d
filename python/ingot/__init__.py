"""Ingot runs ONNX and PyTorch models on engines that are tuned for this machine.

>>> engine = ingot.load("model.onnx")
>>> scores = engine(np.zeros((1, 3, 224, 224), np.float32))
"""

from ._engine import Engine, clear_cache, load
from ._errors import (
    ArgumentError,
    CancelledError,
    ClosedError,
    ConversionError,
    FileError,
    IngotError,
    InputError,
    InputNameError,
    InputShapeError,
    InputTypeError,
    MissingFileError,
    MissingPackageError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._native import version as __version__
from ._tensors import TensorInfo

__all__ = [
    "ArgumentError",
    "CancelledError",
    "ClosedError",
    "ConversionError",
    "Engine",
    "FileError",
    "IngotError",
    "InputError",
    "InputNameError",
    "InputShapeError",
    "InputTypeError",
    "MissingFileError",
    "MissingPackageError",
    "ModelError",
    "OutOfMemoryError",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "clear_cache",
    "load",
]
