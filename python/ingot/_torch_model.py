"""A PyTorch model and its example, seen as a function from named tensors to named tensors."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ._errors import ArgumentError, ConversionError, UnsupportedError
from ._log import logger

Tensors = tuple[torch.Tensor, ...]


def _children(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    children = _children(value)
    if children is None:
        yield name, value
    for key, child in children or ():
        yield from _leaves(child, f"{name}_{key}" if name else str(key))


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _with_tensors(value: Any, tensors: Iterator[torch.Tensor]) -> Any:
    """The same structure, with its tensors replaced in order."""
    children = _children(value)
    if children is None:
        return next(tensors) if _is_tensor(value) else value
    replaced = {key: _with_tensors(child, tensors) for key, child in children}
    if isinstance(value, Mapping):
        return replaced
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return type(value)(replaced.values())
    return type(value)(**replaced)


def torchscript_function(name: str) -> Any:
    """torch.jit's `load`, `script` or `trace`, which newer releases keep in private modules."""
    homes = [getattr(torch.jit, home, None) for home in ("_serialization", "_script", "_trace")]
    for home in torch.jit, *homes:
        if hasattr(home, name):
            return getattr(home, name)
    raise UnsupportedError(
        f"PyTorch {torch.__version__} has no TorchScript; run `pip install 'torch<2.17'`"
    )


def parameter_names(module: Any) -> list[str]:
    """Those that forward() takes in order, as far as they are known."""
    forward = getattr(module, "forward", module)
    if hasattr(forward, "schema"):
        return [argument.name for argument in forward.schema.arguments if argument.name != "self"]
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _renamed(own: list[str], given: Sequence[str] | None, kind: str) -> list[str]:
    names = own if given is None else [given] if isinstance(given, str) else list(given)
    if len(names) != len(own) or len(set(names)) != len(own):
        raise ArgumentError(f"`{kind}_names` needs {len(own)} different names, in place of {own}")
    return names


class _Flat(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        # In a closure, so that the exporter does not take the example for the module's state.
        self.arguments: Callable[[Tensors], Any] = lambda tensors: _with_tensors(
            (args, kwargs), iter(tensors)
        )

    def call(self, tensors: Tensors) -> Any:
        args, kwargs = self.arguments(tensors)
        return self.model(*args, **kwargs)

    def forward(self, *tensors: torch.Tensor) -> Tensors:
        leaves = _leaves(self.call(tensors), "")
        return tuple(leaf for _, leaf in leaves if isinstance(leaf, torch.Tensor))


def _program_axes(program: Any) -> list[list[int]]:
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    inputs = [values.get(name) for name in program.graph_signature.user_inputs]
    return [
        [axis for axis, length in enumerate(value.shape) if not isinstance(length, int)]
        for value in inputs
        if isinstance(value, torch.Tensor)
    ]


def same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(((a == b) | (a != a) & (b != b)).all())


def write_count(tensor: torch.Tensor) -> int | None:
    """PyTorch keeps none for a tensor that was made in inference mode."""
    return None if tensor.is_inference() else int(tensor._version)


class _SavedBuffer:
    def __init__(self, module: Any, name: str, tensor: torch.Tensor) -> None:
        path, _, self._key = name.rpartition(".")
        self._owner = functools.reduce(getattr, filter(None, path.split(".")), module)
        self._tensor, self._values, self._writes = tensor, tensor.clone(), write_count(tensor)

    def has_changed(self) -> bool:
        now = getattr(self._owner, self._key, None)
        if now is None or now.shape != self._values.shape:  # A table that grew to fit the input.
            return False
        return write_count(self._tensor) != self._writes or not same_values(now, self._values)

    def restore(self) -> None:
        if self.has_changed() and self._tensor.shape == self._values.shape:
            with torch.inference_mode():
                self._tensor.copy_(self._values)
            setattr(self._owner, self._key, self._tensor)


class Guarded(torch.nn.Module):  # type: ignore[misc]
    """A graph from torch.compile(), which itself sees to branches and to changes of state."""


class FlatModel:
    """Within `with`, the model is in eval mode. Afterwards its modes and buffers are as before.

    Attributes:
        module: Takes the input tensors in order, and returns a tuple of the output tensors.
        own_axes: The variable axes of each input, if the model is a torch.export program.
    """

    def __init__(
        self,
        model: Any,
        example: Any,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        args, kwargs = self._split(example)
        self.own_axes: list[list[int]] | None = None
        if isinstance(model, torch.export.ExportedProgram):
            if example is None and model.example_inputs:
                args, kwargs = model.example_inputs
            self.own_axes = _program_axes(model)
            model = model.module()
        model = getattr(model, "_orig_mod", model)  # From under torch.compile().
        if not callable(model):
            fix = (
                "load it into its model's class first"
                if isinstance(model, Mapping)
                else ("for a file, use `ingot convert` or ingot.load()")
            )
            raise ArgumentError(f"convert() takes an nn.Module, not {type(model).__name__}; {fix}")
        known = parameter_names(model)
        names = [known[i] if i < len(known) else f"input_{i}" for i in range(len(args))]
        leaves = _leaves(dict(zip(names, args, strict=True)) | kwargs, "")
        inputs = {name: leaf for name, leaf in leaves if _is_tensor(leaf)}
        if not inputs:
            raise ArgumentError(
                "`example_inputs` has no tensor; give what forward() is called with"
            )
        self.input_names = _renamed(list(inputs), input_names, "input")
        self.example = tuple(torch.as_tensor(tensor).detach() for tensor in inputs.values())
        self.module = _Flat(model, tuple(args), dict(kwargs))
        self.is_script = isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction)
        self.is_guarded = isinstance(model, Guarded)
        self._given_output_names = output_names

    @staticmethod
    def _split(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if isinstance(example, Mapping):
            return (), dict(example)
        return tuple(example) if isinstance(example, list | tuple) else (example,), {}

    def __enter__(self) -> "FlatModel":
        self._modes = [(m, m.training) for m in self.module.modules() if hasattr(m, "training")]
        self._buffers = {
            name.removeprefix("model."): _SavedBuffer(self.module, name, tensor)
            for name, tensor in (() if self.is_guarded else self.module.named_buffers())
            if type(tensor) is torch.Tensor
            and tensor.layout == torch.strided
            and not tensor.is_meta
        }
        # Neither exporter has the fused operators of nn.Transformer's fast path.
        self._fast_path = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        with suppress(NotImplementedError):  # A program's mode was settled by its export.
            self.module.eval()
        return self

    def __exit__(self, *exception: object) -> None:
        torch.backends.mha.set_fastpath_enabled(self._fast_path)
        for buffer in self._buffers.values():
            buffer.restore()
        for module, training in self._modes:  # Parents come first, and set their children too.
            if module.training != training:
                with suppress(NotImplementedError):
                    module.train(training)
                module.training = training

    def changed_buffers(self) -> list[str]:
        return [name for name, buffer in self._buffers.items() if buffer.has_changed()]

    def evaluate(self, inputs: Tensors) -> dict[str, torch.Tensor]:
        """PyTorch's own outputs, by name."""
        with torch.no_grad():
            result = self.module.call(tuple(tensor.clone() for tensor in inputs))
        has_names = any(isinstance(key, str) for key, _ in _children(result) or ())
        leaves = list(_leaves(result, "" if has_names else "output"))
        tensors = [(name, leaf) for name, leaf in leaves if isinstance(leaf, torch.Tensor)]
        if not tensors:
            raise ConversionError(f"the model returns no tensor, but {type(result).__name__}")
        for name, leaf in leaves:
            if inputs is self.example and not isinstance(leaf, torch.Tensor | None):
                logger.warning("output %r is left out, as it is a %s", name, type(leaf).__name__)
        own = [f"{name}_out" if name in self.input_names else name for name, _ in tensors]
        names = _renamed(own, self._given_output_names, "output")
        if both := set(names) & set(self.input_names):
            raise ArgumentError(f"{both.pop()!r} names both an input and an output; rename one")
        return {name: leaf for name, (_, leaf) in zip(names, tensors, strict=True)}
