"""ingot.convert(). PyTorch is imported only when it is called."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from ._engine import Engine
from ._errors import MissingPackageError

Axes = Mapping[int, Any] | Sequence[int] | None
Dynamic = bool | Mapping[str, Axes] | Sequence[Axes] | None


def require_pytorch() -> None:
    missing = [
        name for name in ("torch", "onnx", "onnxscript") if not importlib.util.find_spec(name)
    ]
    if missing:
        raise MissingPackageError(
            f"converting needs {', '.join(missing)}; run `pip install {' '.join(missing)}`"
        )


def convert(
    module: Any,
    example_inputs: Any = None,
    dynamic: Dynamic = None,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    tolerance: float | None = None,
    check: bool = True,
    **options: Any,
) -> Engine:
    """Makes an engine of a PyTorch model, as in eval mode, and checks it against PyTorch.

    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU())
    >>> engine = ingot.convert(model, torch.randn(1, 4), dynamic={"input": {0: "batch"}})
    >>> engine(torch.randn(5, 4)).shape
    torch.Size([5, 8])

    Args:
        module: An nn.Module, a TorchScript module or a torch.export program.
        example_inputs: A tensor, a tuple of arguments, or a dict of them by name. The tensors
            become the engine's inputs, and anything else is fixed. A program has its own.
        dynamic: The variable axes of each input, by name or in order: {0: "batch"} or [0, 1].
            True makes every axis variable that the model allows. The default is none, or a
            program's own.
        input_names: In place of the names of forward()'s parameters.
        output_names: In place of a returned dict's keys, or "output", or "output_0" and so on.
        tolerance: How far a value may be from PyTorch's, as a share of the output's largest.
            The default is 0.001, or 0.02 with 16-bit floats, or 0.1 with int8.
        check: False skips the comparison, for a model that draws random numbers.
        options: Those of ingot.load().

    Raises:
        ConversionError: No exporter could export the model, or the results differ, either on the
            example or on inputs of other lengths or values that are made from it.
    """
    require_pytorch()
    from ._torch_convert import convert_model
    from ._torch_model import FlatModel

    with FlatModel(module, example_inputs, input_names, output_names) as model:
        return convert_model(model, dynamic, tolerance, check, options)
