"""Checking an engine against PyTorch, on the example and on inputs that are made from it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from ._engine import Engine
from ._errors import ConversionError, IngotError, InputError
from ._log import logger
from ._torch_export import resized
from ._torch_model import FlatModel, Tensors

_MAX_PROBE_LENGTH, _MAX_PROBE_ELEMENTS = 4097, 2**22
_TOLERANCES = {"fp16": 0.02, "bf16": 0.02, "tf32": 0.02, "int8": 0.1}
_FP32_TOLERANCE = 1e-3

# New lengths for a variable axis, by its place and length. The first that PyTorch takes is used.
_OTHER_LENGTHS: tuple[Callable[[int, int], int], ...] = (
    lambda axis, length: length // 2 if axis and length > 3 else length + 2,
    lambda axis, length: length * 2,
    lambda axis, length: length if axis else length + 2,
)


def brief(error: BaseException) -> str:
    """The exporters' messages run to pages; the innermost error's start has the cause."""
    while error.__cause__ is not None and not isinstance(error, IngotError):
        error = error.__cause__
    lines = [line for line in re.sub(r"\x1b\[\d+m", "", str(error)).splitlines() if line.strip()]
    if "TorchScript interpreter" in str(error):  # A traceback, with the cause at its end.
        lines = lines[-1:]
    text = " ".join(line.strip() for line in lines[:3])
    return text if isinstance(error, IngotError) else f"{type(error).__name__}: {text[:600]}"


def _is_ordinary(tensor: torch.Tensor) -> torch.Tensor:
    """The lowest float stands for minus infinity in masks, and must not set the scale."""
    return tensor.abs() < 1e30


def _largest(tensor: torch.Tensor) -> float:
    values = tensor.double()[_is_ordinary(tensor.double())]
    return float(values.abs().max()) if values.numel() else 0


def _difference(
    got: torch.Tensor, wanted: torch.Tensor, tolerance: float, least_scale: float
) -> str | None:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return f"is {got.dtype} {tuple(got.shape)}, not {wanted.dtype} {tuple(wanted.shape)}"
    if not wanted.is_floating_point():
        wrong = int((got != wanted).sum())
        return f"differs in {wrong} of {wanted.numel()} values" if wrong else None
    got, wanted = got.double(), wanted.double()
    ordinary = _is_ordinary(wanted)
    if not torch.allclose(got[~ordinary], wanted[~ordinary], rtol=tolerance, equal_nan=True):
        return "differs where PyTorch has NaN or infinity"
    if not ordinary.any():
        return None
    error, scale = float((got - wanted)[ordinary].abs().max()), max(_largest(wanted), least_scale)
    if error <= tolerance * scale + 1e-7:
        return None
    return (
        f"is off by {error:.3g} in values of up to {scale:.3g}, past the tolerance of {tolerance}"
    )


def default_tolerance(model: FlatModel, wanted: dict[str, Any], precision: Any) -> float:
    tensors = [*model.example, *wanted.values(), *model.module.parameters()]
    if precision is None and any(t.dtype in (torch.float16, torch.bfloat16) for t in tensors):
        precision = "fp16"
    return _TOLERANCES.get(precision, _FP32_TOLERANCE)


def _variable_axes(model: FlatModel, engine: Engine) -> list[list[int]]:
    shapes = {info.name: info.shape or () for info in engine.inputs}
    return [
        [axis for axis, length in enumerate(shapes.get(name, ())) if not isinstance(length, int)]
        for name in model.input_names
    ]


class Check:
    """Raises a ConversionError where the engine and PyTorch differ."""

    def __init__(
        self, model: FlatModel, engine: Engine, wanted: dict[str, Any], tolerance: float
    ) -> None:
        self._model, self._engine, self._wanted, self._tolerance = model, engine, wanted, tolerance
        self._variable = _variable_axes(model, engine)

    def _compare(self, inputs: Tensors, wanted: Mapping[str, Any], note: str = "") -> None:
        named = dict(zip(self._model.input_names, inputs, strict=True))
        outputs = self._engine.run({i.name: named[i.name].cpu() for i in self._engine.inputs})
        for name in (name for name in wanted if name in outputs):
            # A short input may give only values near zero, which would make rounding look large.
            scale = _largest(self._wanted.get(name, wanted[name]))
            if why := _difference(outputs[name], wanted[name].cpu(), self._tolerance, scale):
                shapes = ", ".join(f"{key} {tuple(value.shape)}" for key, value in named.items())
                raise ConversionError(
                    f"with {shapes}{note}, output {name!r} {why}. Look for Python code that "
                    "branches on a tensor's values or lengths, which torch.cond() can replace, or "
                    "that keeps state or draws random numbers"
                )

    def _evaluate(self, inputs: Tensors) -> dict[str, Any] | None:
        try:
            return self._model.evaluate(inputs)
        except Exception as error:
            logger.debug("PyTorch refuses %s: %s", [tuple(t.shape) for t in inputs], brief(error))
            return None

    def _probe(self, inputs: Tensors, note: str = "") -> None:
        """Only a wrong answer counts here: such inputs may be outside what the model is for."""
        wanted = self._evaluate(inputs)
        if wanted is not None and not any(tensor.isnan().any() for tensor in wanted.values()):
            with suppress(InputError):
                self._compare(inputs, wanted, note)

    def example(self) -> None:
        self._compare(self._model.example, self._wanted)

    def other_lengths(self) -> None:
        """A trace may have fixed a length unseen."""
        if not any(self._variable):
            return
        for rule in _OTHER_LENGTHS:
            inputs = tuple(
                resized(tensor, {axis: rule(axis, tensor.shape[axis]) for axis in axes})
                for tensor, axes in zip(self._model.example, self._variable, strict=True)
            )
            if (wanted := self._evaluate(inputs)) is not None:
                self._compare(inputs, wanted)
                return
        logger.warning(
            "PyTorch took no other lengths that were tried; only the example was checked"
        )

    def _edge_cases(self, unproven: Iterable[int]) -> Iterator[Tensors]:
        pairs = list(zip(self._model.example, self._variable, strict=True))
        for axis, length in sorted({(a, tensor.shape[a]) for tensor, axes in pairs for a in axes}):
            alike = [axis in axes and tensor.shape[axis] == length for tensor, axes in pairs]
            size = sum(t.numel() for (t, _), varies in zip(pairs, alike, strict=True) if varies)
            limit = max(length, min(_MAX_PROBE_LENGTH, _MAX_PROBE_ELEMENTS * length // (size or 1)))
            for other in sorted({1, length - 1, *unproven} - {length}):
                if 0 < other <= limit:
                    yield tuple(
                        resized(tensor, {axis: other} if varies else {})
                        for (tensor, _), varies in zip(pairs, alike, strict=True)
                    )

    def edge_lengths(self, unproven: Iterable[int]) -> None:
        """Where Python code tends to branch: at 1, on parity, and where torch.export saw it do."""
        for inputs in self._edge_cases(unproven):
            self._probe(inputs)

    def other_values(self) -> None:
        """A trace keeps only the branches that the example took."""
        inputs = tuple(-t if t.is_floating_point() else t for t in self._model.example)
        self._probe(inputs, " and the example's floats negated")
