"""Opening PyTorch's files, and making example inputs for what is in them."""

import logging
import os
import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ._convert import convert
from ._engine import Engine
from ._errors import ArgumentError, IngotError, ModelError
from ._input_shapes import InputShape
from ._model_files import NEEDS_CLASS, Kind
from ._torch_model import FlatModel, parameter_names, torchscript_function


@contextmanager
def _no_pickled_objects() -> Iterator[None]:
    """A torch.export file may hold pickles too. Only tensors are let out of them."""
    watching = True

    def refuse_class(event: str, arguments: tuple[Any, ...]) -> None:
        if watching and event == "pickle.find_class":
            raise pickle.UnpicklingError(".".join(arguments))

    sys.addaudithook(refuse_class)
    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    try:
        yield
    finally:
        watching = False


def _open_program(path: Path, trusted: bool) -> Any:
    # An open file, as PyTorch objects to a name that does not end in .pt2.
    with path.open("rb") as file:
        if trusted:
            return torch.export.load(file)
        logging.disable(logging.WARNING)  # A refusal is logged with its traceback.
        try:
            with _no_pickled_objects():
                return torch.export.load(file)
        except Exception as error:
            raise ModelError(
                f"{str(path)!r} is damaged, is from a newer PyTorch, or holds pickled objects, "
                "which can run code; if you trust where it came from, add --trust-pickle"
            ) from error
        finally:
            logging.disable(logging.NOTSET)


def _open_checkpoint(path: Path) -> Any:
    sys.path.append(os.getcwd())  # The model's class is usually in the project that saved it.
    try:
        saved = torch.load(path, map_location="cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise ModelError(
            f"{str(path)!r} needs its model class ({error}); run this in the project that saved "
            "it, or add that to PYTHONPATH"
        ) from None
    entries = saved if isinstance(saved, Mapping) else {"model": saved}
    modules = {key: value for key, value in entries.items() if isinstance(value, torch.nn.Module)}
    if not modules:
        raise ModelError(f"{str(path)!r} has no module; perhaps it {NEEDS_CLASS}")
    # Trainers store averaged weights, which are the better ones, and often halve them for size.
    key = next((key for key in ("ema", "model") if key in modules), next(iter(modules)))
    return modules[key].float()


def _open(path: Path, kind: Kind, trusted: bool) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if kind is Kind.TORCHSCRIPT:
                return torchscript_function("load")(path, map_location="cpu")
            return _open_program(path, trusted) if kind is Kind.PROGRAM else _open_checkpoint(path)
    except (IngotError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(f"PyTorch cannot open {str(path)!r}: {str(error).strip()}") from error


def _example(shape: InputShape, usual: torch.dtype) -> torch.Tensor:
    dtype = getattr(torch, shape.dtype) if shape.dtype else usual
    try:
        if dtype.is_floating_point:
            return torch.rand(shape.lengths, generator=torch.Generator().manual_seed(0)).to(dtype)
        return torch.ones(shape.lengths, dtype=dtype)  # Valid as indices and as masks.
    except RuntimeError:
        raise ArgumentError(f"there is no memory for an input of {shape.lengths}") from None


def convert_file(
    path: Path, kind: Kind, shapes: list[InputShape], trusted: bool, tolerance: float | None
) -> Engine:
    model = _open(path, kind, trusted)
    if not shapes:
        return convert(model, tolerance=tolerance)
    keywords: list[str] = []
    if kind is Kind.PROGRAM and model.example_inputs:
        own = FlatModel(model, None)
        names, types = own.input_names, [tensor.dtype for tensor in own.example]
        keywords = [] if model.example_inputs[0] else names
    else:
        names = parameter_names(model)
        halved = any(p.dtype == torch.float16 for p in model.parameters())
        types = [torch.float16 if halved else torch.float32]
    given = [shape.name for shape in shapes]
    if set(given) == set(names[: len(given)]):  # The model's own names may come in any order.
        shapes = sorted(shapes, key=lambda shape: names.index(shape.name or ""))
    example = [_example(shape, types[min(i, len(types) - 1)]) for i, shape in enumerate(shapes)]
    return convert(
        model,
        dict(zip(keywords, example, strict=False)) if keywords else example,
        [shape.variable for shape in shapes] if any(s.variable for s in shapes) else None,
        input_names=[
            shape.name or (names[i] if i < len(names) else f"input_{i}")
            for i, shape in enumerate(shapes)
        ],
        tolerance=tolerance,
    )
