"""Exporting a PyTorch model, loading it, and checking it against PyTorch."""

import inspect
import os
import tempfile
from typing import Any

import onnx.parser

from ._engine import Engine, load
from ._errors import ArgumentError, ConversionError, IngotError
from ._log import logger
from ._torch_check import Check, brief, default_tolerance
from ._torch_export import Doubts, export_program, export_trace, variable_axes
from ._torch_model import FlatModel


def _check_options(options: dict[str, Any]) -> None:
    """Finds a wrong option before the export, which can take minutes."""
    if unknown := options.keys() - inspect.signature(load).parameters.keys():
        raise ArgumentError(f"convert() has no option {unknown.pop()!r}")
    graph = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    placement = {key: options[key] for key in ("device", "threads") if key in options}
    load(onnx.parser.parse_model(graph), **placement).close()


def _check(model: FlatModel, check: Check, doubts: Doubts) -> None:
    check.example()
    check.other_lengths()
    if not model.is_guarded:
        check.edge_lengths(doubts.lengths)
    if doubts.fixed_at:
        check.other_values()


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
        raise ConversionError(f"PyTorch cannot run the example inputs: {brief(error)}") from error
    if changed := model.changed_buffers():
        logger.warning(
            "the model writes to its buffer %r as it runs, but an engine keeps no state between "
            "calls; make any state an input and an output",
            changed[0],
        )
    axes = variable_axes(model, dynamic, list(wanted))
    if tolerance is None:
        tolerance = default_tolerance(model, wanted, options.get("precision"))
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
    doubts = Doubts()
    for route, export in exporters.items():
        try:
            # The engine keeps its files open, so it outlives the folder.
            with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
                path = os.path.join(folder, "model.onnx")
                export(model, axes, list(wanted), path, doubts)
                engine = load(path, **options)
            if check:
                _check(model, Check(model, engine, wanted, tolerance), doubts)
        except MemoryError:
            raise
        except Exception as error:
            logger.info("converting through %s failed: %s", route, brief(error))
            failures[route] = error
        else:
            if doubts.fixed_at and not model.is_guarded:
                logger.warning(
                    "the model was traced, so the engine always goes the way that the example went "
                    "at %s; torch.cond() or torch.jit.script() keeps both sides of a branch",
                    ", ".join(doubts.fixed_at[:3]),
                )
            engine._name = type(model.module.model).__name__
            return engine
    causes = "".join(f"\n  through {route}: {brief(error)}" for route, error in failures.items())
    raise ConversionError(f"the model cannot be converted{causes}") from next(
        iter(failures.values())
    )
