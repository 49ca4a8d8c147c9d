"""Exporting a PyTorch model, loading it, and checking it against PyTorch."""

import inspect
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import onnx.parser
import torch

from ._engine import Engine, load
from ._errors import ArgumentError, ConversionError, IngotError
from ._log import logger
from ._torch_export import export_program, export_trace, resized, variable_axes
from ._torch_model import FlatModel, Tensors

_TOLERANCES = {"fp16": 0.02, "bf16": 0.02, "tf32": 0.02, "int8": 0.1}
_FP32_TOLERANCE = 1e-3

# New lengths for a variable axis, by its place and length. The first that PyTorch takes is used.
_OTHER_LENGTHS: tuple[Callable[[int, int], int], ...] = (
    lambda axis, length: length // 2 if axis and length > 3 else length + 2,
    lambda axis, length: length * 2,
    lambda axis, length: length if axis else length + 2,
)


def _brief(error: BaseException) -> str:
    """The exporters' messages run to pages; the innermost error's start has the cause."""
    while error.__cause__ is not None and not isinstance(error, IngotError):
        error = error.__cause__
    lines = [line for line in re.sub(r"\x1b\[\d+m", "", str(error)).splitlines() if line.strip()]
    if "TorchScript interpreter" in str(error):  # A traceback, with the cause at its end.
        lines = lines[-1:]
    text = " ".join(line.strip() for line in lines[:3])
    return text if isinstance(error, IngotError) else f"{type(error).__name__}: {text[:600]}"


def _difference(got: torch.Tensor, wanted: torch.Tensor, tolerance: float) -> str | None:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return f"is {got.dtype} {tuple(got.shape)}, not {wanted.dtype} {tuple(wanted.shape)}"
    if not wanted.is_floating_point():
        wrong = int((got != wanted).sum())
        return f"differs in {wrong} of {wanted.numel()} values" if wrong else None
    got, wanted = got.double(), wanted.double()
    # The lowest float stands for minus infinity in masks, and must not set the scale.
    ordinary = wanted.abs() < 1e30
    if not torch.allclose(got[~ordinary], wanted[~ordinary], rtol=tolerance, equal_nan=True):
        return "differs where PyTorch has NaN or infinity"
    if not ordinary.any():
        return None
    error, scale = float((got - wanted)[ordinary].abs().max()), float(wanted[ordinary].abs().max())
    if error <= tolerance * scale + 1e-7:
        return None
    return (
        f"is off by {error:.3g} in values of up to {scale:.3g}, past the tolerance of {tolerance}"
    )


def _compare(
    engine: Engine,
    inputs: Mapping[str, torch.Tensor],
    wanted: Mapping[str, torch.Tensor],
    tolerance: float,
) -> None:
    outputs = engine.run({info.name: inputs[info.name].cpu() for info in engine.inputs})
    for name, tensor in wanted.items():
        if name in outputs and (why := _difference(outputs[name], tensor.cpu(), tolerance)):
            shapes = ", ".join(f"{key} {tuple(value.shape)}" for key, value in inputs.items())
            raise ConversionError(
                f"with {shapes}, output {name!r} {why}. Look for Python code that branches on a "
                "tensor's values or lengths, or that draws random numbers"
            )


def _other_case(model: FlatModel, engine: Engine) -> tuple[Tensors, dict[str, Any]] | None:
    """Inputs with other lengths, and PyTorch's outputs: a trace may have fixed a length unseen."""
    shapes = {info.name: info.shape or () for info in engine.inputs}
    variable = [
        [axis for axis, length in enumerate(shapes.get(name, ())) if not isinstance(length, int)]
        for name in model.input_names
    ]
    if not any(variable):
        return None
    for rule in _OTHER_LENGTHS:
        inputs = tuple(
            resized(tensor, {axis: rule(axis, tensor.shape[axis]) for axis in axes})
            for tensor, axes in zip(model.example, variable, strict=True)
        )
        try:
            return inputs, model.evaluate(inputs)
        except Exception as error:
            logger.debug("PyTorch refuses %s: %s", [tuple(t.shape) for t in inputs], _brief(error))
    logger.warning("PyTorch took no other lengths that were tried; only the example was checked")
    return None


def _check(model: FlatModel, engine: Engine, wanted: dict[str, Any], tolerance: float) -> None:
    _compare(engine, dict(zip(model.input_names, model.example, strict=True)), wanted, tolerance)
    if other := _other_case(model, engine):
        _compare(engine, dict(zip(model.input_names, other[0], strict=True)), other[1], tolerance)


def _default_tolerance(model: FlatModel, wanted: dict[str, Any], precision: Any) -> float:
    tensors = [*model.example, *wanted.values(), *model.module.parameters()]
    if precision is None and any(t.dtype in (torch.float16, torch.bfloat16) for t in tensors):
        precision = "fp16"
    return _TOLERANCES.get(precision, _FP32_TOLERANCE)


def _check_options(options: dict[str, Any]) -> None:
    """Finds a wrong option before the export, which can take minutes."""
    if unknown := options.keys() - inspect.signature(load).parameters.keys():
        raise ArgumentError(f"convert() has no option {unknown.pop()!r}")
    graph = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    placement = {key: options[key] for key in ("device", "threads") if key in options}
    load(onnx.parser.parse_model(graph), **placement).close()


def convert_model(
    model: FlatModel, dynamic: Any, tolerance: float | None, check: bool, options: dict[str, Any]
) -> Engine:
    """The first exporter's engine that passes the check."""
    _check_options(options)
    try:
        wanted = model.evaluate(model.example)
    except IngotError:
        raise
    except Exception as error:
        raise ConversionError(f"PyTorch cannot run the example inputs: {_brief(error)}") from error
    axes = variable_axes(model, dynamic, list(wanted))
    if tolerance is None:
        tolerance = _default_tolerance(model, wanted, options.get("precision"))
    shapes = {
        name: tuple(tensor.shape)
        for name, tensor in zip(model.input_names, model.example, strict=True)
    }
    if not {"shapes", "batch", "outputs"} & options.keys():
        options = options | {"shapes": shapes}
    exporters = {"torch.export": export_program, "TorchScript": export_trace}
    if model.is_script:
        del exporters["torch.export"]
    failures: dict[str, Exception] = {}
    for route, export in exporters.items():
        try:
            # The engine keeps its files open, so it outlives the folder.
            with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
                path = os.path.join(folder, "model.onnx")
                export(model, axes, list(wanted), path)
                engine = load(path, **options)
            if check:
                _check(model, engine, wanted, tolerance)
        except MemoryError:
            raise
        except Exception as error:
            logger.info("converting through %s failed: %s", route, _brief(error))
            failures[route] = error
        else:
            engine._name = type(model.module.model).__name__
            return engine
    causes = "".join(f"\n  through {route}: {_brief(error)}" for route, error in failures.items())
    raise ConversionError(f"the model cannot be converted{causes}") from next(
        iter(failures.values())
    )
