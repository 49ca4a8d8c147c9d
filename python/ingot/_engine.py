"""Loading and running a model."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

from . import _log, _native
from ._buffers import OutputBuffers
from ._card_tensors import CardRun, is_on_card
from ._errors import ArgumentError, ClosedError, InputError, InputNameError, InputTypeError
from ._source import (
    Keep,
    Model,
    Options,
    Path,
    Source,
    keep_options,
    name_options,
    option_text,
    path_bytes,
    shape_options,
)
from ._tensors import Array, TensorInfo, as_input, as_torch, holds_torch_tensor, made_up_input

Progress = Callable[[str, int, int], object]

# The options that a saved engine does not remember.
PLACEMENT = ("device", "precision", "threads", "fallback", "memory-limit")

_variant_lock = threading.RLock()


def _renew_lock() -> None:
    global _variant_lock
    _variant_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _infos(rows: Iterable["_native.TensorRow"]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(name, dtype, None if shape is None else tuple(shape), bool(many), bool(optional))
        for name, dtype, shape, many, optional in rows
    )


class Engine:
    """A compiled model, from ingot.load() or ingot.convert(). Many threads may call it at once.

    >>> with ingot.load("model.onnx") as engine:
    ...     engine(np.zeros((2, 3, 224, 224), np.float32)).shape
    (2, 1000)

    Attributes:
        inputs: What a run takes, in graph order.
        outputs: What it gives.
        overridable_inputs: The names of further inputs, for which the model has default values.
        metadata: The model's metadata.
        calibration: The report of ingot.calibrate(), if that made this engine.
    """

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    overridable_inputs: tuple[str, ...]
    metadata: Mapping[str, str]
    calibration: dict[str, Any] | None = None
    _load_ms = 0.0

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ArgumentError("an Engine comes from ingot.load() or ingot.convert()")

    @classmethod
    def _open(
        cls, model: bytes | Array, name: str, options: Options, progress: Progress | None = None
    ) -> "Engine":
        self = cls.__new__(cls)
        self._attach(model, name, options, progress)
        return self

    def _attach(
        self, model: bytes | Array, name: str, options: Options, progress: Progress | None
    ) -> None:
        _log.follow_logger()
        start = time.perf_counter()
        self._adopt(_native.load(model, options, progress), name, options)
        self._load_ms = (time.perf_counter() - start) * 1e3

    def _adopt(self, native: _native.Engine, name: str, options: Options) -> None:
        self._native, self._name, self._options = native, name, options
        inputs, prepared, outputs, overridable, metadata = self._native.interface()
        self.inputs, self._prepared, self.outputs = map(_infos, (inputs, prepared, outputs))
        self.overridable_inputs = tuple(overridable)
        self.metadata = MappingProxyType(dict(metadata))
        self._input_names = dict.fromkeys(info.name for info in self.inputs)
        self._output_names = tuple(info.name for info in self.outputs)
        self._device = ""
        self._source: Source | None = None
        self._variants: dict[frozenset[str], Engine] = {}

    def run(self, inputs: Mapping[str, Any], *, out: Any = None) -> dict[str, Any]:
        """Runs the model, and returns its outputs by name, in graph order. They are yours to keep.

        Dense NumPy arrays, torch tensors and other DLPack objects are read where they lie. If any
        input is a torch tensor, so are the outputs. A sequence is a list, and an optional may be
        None or left out. `out` gives buffers to write into: a dict by name, or one for each output.
        If any input lies on the engine's CUDA device, so do the outputs.

        >>> engine = ingot.load("model.onnx")
        >>> images = np.zeros((1, 3, 224, 224), np.float32)
        >>> outputs = engine.run({"images": images})
        >>> engine.run({"images": images}, out=outputs)["scores"] is outputs["scores"]
        True
        """
        if out is None and type(inputs) is dict:
            outputs = self._native.run(inputs)
            if outputs is not None:
                return outputs
        if not isinstance(inputs, Mapping):
            raise InputTypeError(
                f"run() takes a dict of inputs by name ({self._listing()}), not "
                f"{type(inputs).__name__}; or call engine(x) with the inputs in order"
            )
        return dict(zip(self._output_names, self._convert_and_run(inputs, out), strict=True))

    def __call__(self, /, *inputs: Any, out: Any = None, **named: Any) -> Any:
        """Runs the model on inputs in order or by name. Returns its output, or a tuple of several.

        >>> engine = ingot.load("model.onnx")
        >>> scores = engine(np.zeros((1, 3, 224, 224), np.float32))
        """
        outputs = self._native.run(inputs) if out is None and not named else None
        if outputs is None:
            outputs = self._convert_and_run(self._name_inputs(inputs, named), out)
        return outputs[0] if len(outputs) == 1 else outputs

    def _listing(self) -> str:
        return "; ".join(map(str, self.inputs)) or "none"

    def _name_inputs(self, inputs: Sequence[Any], named: dict[str, Any]) -> Mapping[str, Any]:
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return {**inputs[0], **named}
        if len(inputs) > len(self.inputs):
            raise InputError(
                f"{len(inputs)} inputs were given, but the model has {len(self.inputs)} "
                f"({self._listing()})"
            )
        ordered = dict(zip(self._input_names, inputs, strict=False))
        for name in ordered.keys() & named.keys():
            raise InputNameError(f"input {name!r} was given both in order and by name")
        return ordered | named

    def _convert_and_run(
        self, inputs: Mapping[str, Any], out: Any, warm_up: bool = False
    ) -> tuple[Any, ...]:
        self._check_open()
        others = [name for name in inputs if name not in self._input_names]
        if others:
            return self._variant(others)._convert_and_run(inputs, out, warm_up)
        for info in self.inputs:
            if info.name not in inputs and not info.is_optional:
                raise InputNameError(
                    f"input {info.name!r} is missing; the model takes {self._listing()}, and was "
                    f"given {', '.join(map(repr, inputs)) or 'nothing'}"
                )
        given = [inputs.get(name) for name in self._input_names]
        if self._meets_card(given, out):
            results = CardRun(self._native, self._device, self.outputs, out).run(
                given, self.inputs, warm_up
            )
        else:
            results = self._run_from_host(given, out, warm_up)
        if results is None:
            raise InputError("an input was changed by another thread while it was being read")
        return results

    def _meets_card(self, given: list[Any], out: Any) -> bool:
        listed = (
            out.values()
            if isinstance(out, Mapping)
            else out
            if isinstance(out, list | tuple)
            else [out]
        )
        if not any(map(is_on_card, (*given, *listed))):
            return False
        self._device = self._device or self.describe()["device"]["name"]
        return self._device.startswith("cuda")

    def _run_from_host(self, given: list[Any], out: Any, warm_up: bool) -> tuple[Any, ...] | None:
        values = tuple(map(as_input, given, self.inputs))
        if out is None:
            results = self._native.warm_up(values) if warm_up else self._native.run(values)
        else:
            buffers = OutputBuffers(out, self.outputs)
            results = self._native.run(values, buffers.apart_from(values))
            results = None if results is None else buffers.deliver(results)
        if results is not None and any(map(holds_torch_tensor, given)):
            results = tuple(map(as_torch, results))
        return results

    def _variant(self, names: Sequence[str]) -> "Engine":
        """This engine with inputs in place of some constants, loaded when it is first needed."""
        for name in names:
            if name not in self.overridable_inputs:
                raise InputNameError(f"the model has no input {name!r}; it takes {self._listing()}")
        key = frozenset(names)
        if variant := self._variants.get(key):
            return variant
        with _variant_lock:
            source = self._source
            if source is not None and key not in self._variants:
                options = self._options + name_options("override", names)
                self._variants[key] = Engine._open(source.again(), self._name, options)
        if self.closed:  # Perhaps since the load began.
            self.close()
        self._check_open()
        return self._variants[key]

    def _made_up_inputs(self, given: Mapping[str, Any], usual_length: int | None) -> dict[str, Any]:
        """Completes `given`. A length that was never declared is `usual_length`, or an error."""
        inputs = dict(given)
        for seed, info in enumerate(self._prepared):
            if info.name in inputs or info.is_optional:
                continue
            lengths = [n if isinstance(n, int) else usual_length for n in info.shape or ()]
            shape = tuple(n for n in lengths if n is not None)
            if info.shape is None or len(shape) < len(lengths):
                raise ArgumentError(
                    f"the shape of {info} is not settled; declare it with `shapes` when loading, "
                    "or give a value in `inputs`"
                )
            inputs[info.name] = made_up_input(info, shape, seed)
        return inputs

    def warmup(self, inputs: Mapping[str, Any] | None = None) -> None:
        """Plans, allocates and touches memory now, so that the first real call is as fast as any.

        Inputs that are not given are made up, at the shapes declared in ingot.load(). A variable
        batch that was not declared is 1, and any other such length is 64.

        >>> ingot.load("model.onnx", shapes={"images": (8, 3, 224, 224)}).warmup()
        """
        complete = self._made_up_inputs({} if inputs is None else inputs, usual_length=64)
        self._convert_and_run(complete, None, warm_up=True)

    def save(self, path: Path) -> None:
        """Writes an engine file, with its tuning. On failure, an old file is left as it was.

        >>> ingot.load("model.onnx").save("model.ingot")
        """
        self._native.save(path_bytes(path))

    def export(self, path: Path) -> None:
        """Writes the simplified model as standard ONNX, for any other runtime.

        >>> ingot.load("model.onnx").export("simplified.onnx")
        """
        self._native.export(path_bytes(path))

    def describe(self) -> dict[str, Any]:
        """The report that `ingot inspect --json` prints: device, rewrites, layers and memory.

        >>> ingot.load("model.onnx", threads=1).describe()["device"]["threads"]
        1
        """
        report: dict[str, Any] = json.loads(self._native.describe())
        return report

    def cancel(self) -> None:
        """Ends the runs that are now in progress, which raise CancelledError. Later ones go on."""
        self._native.cancel()
        for variant in list(self._variants.values()):
            variant.cancel()

    def close(self) -> None:
        """Frees the engine. Runs that are in progress finish; later ones raise ClosedError."""
        self._native.close()
        self._source = None
        for variant in list(self._variants.values()):
            variant.close()

    @property
    def closed(self) -> bool:
        return self._native.is_closed()

    def _check_open(self) -> None:
        if self.closed:
            raise ClosedError("the engine is closed; load it again")

    def __enter__(self) -> "Engine":
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _saved(self) -> Iterator[tuple[str, Options]]:
        """A temporary file, and the options that make this engine of it again."""
        with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
            path = os.path.join(folder, "engine.ingot")
            self.save(path)
            yield path, tuple(option for option in self._options if option[0] in PLACEMENT)

    def _packed(self) -> "PackedEngine":
        with self._saved() as (path, options), open(path, "rb") as file:
            # An engine file has neither the name nor the inputs that have default values.
            kept = "_name", "_options", "_source", "overridable_inputs"
            return PackedEngine(Source(file), options, {key: vars(self)[key] for key in kept})

    def __reduce__(self) -> tuple[Any, ...]:
        """The pickle holds the whole model, so another machine needs none of its files."""
        packed = self._packed()
        return _load_source, (packed.source, packed.options), packed.state

    def __repr__(self) -> str:
        ends = f"({self._listing()}) -> ({'; '.join(map(str, self.outputs))})"
        return f"<ingot.Engine {'closed' if self.closed else ends}>"


def _load_source(source: Source, options: Options, progress: Progress | None = None) -> Engine:
    engine = Engine._open(source.given, source.name, options, progress)
    if engine.overridable_inputs:
        engine._source = source
    return engine


class PackedEngine(NamedTuple):
    """An engine as plain data, which is not loaded until it is known where it will run."""

    source: Source
    options: Options
    state: dict[str, Any]

    def load(self, placement: Options) -> Engine:
        """`placement` takes the place of the options of the same names."""

        def placed(options: Options) -> Options:
            return tuple(o for o in options if o[0] not in dict(placement)) + placement

        engine = _load_source(self.source, placed(self.options))
        vars(engine).update(self.state, _options=placed(self.state["_options"]))
        return engine


def load(
    model: Model,
    device: str = "cpu",
    *,
    precision: str | None = None,
    keep: Keep = None,
    threads: int | None = None,
    shapes: Mapping[str, Sequence[int] | str] | None = None,
    batch: int | None = None,
    outputs: Iterable[str] | None = None,
    override: Iterable[str] | None = None,
    tune: bool = False,
    optimize: bool | None = None,
    fallback: bool = True,
    memory_limit: int | str | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Loads an ONNX model or an engine file, told apart by content. Ctrl-C stops it.

    >>> engine = ingot.load("model.onnx", device="cpu", threads=2)
    >>> outputs = engine.run({"images": np.zeros((1, 3, 224, 224), np.float32)})

    Args:
        model: A path, the file's bytes, or an onnx.ModelProto.
        device: "cpu", "cuda[:N]", "opencl[:N]" or "auto".
        precision: "fp32", "tf32", "fp16", "bf16" or "int8". The default is fp32. A float model
            needs ingot.calibrate() for int8.
        keep: Another precision for the nodes whose name or operator type fits a pattern:
            {"/head/*": "fp32"}, ["fp32:Softmax"], or a JSON file of the first form.
        threads: The most that one run uses. The default is all that the process may use.
        shapes: The shape to tune and prepare each input for. Variable axes stay variable.
        batch: The batch size to prepare for. A fixed batch of 1 becomes variable, if it can.
        outputs: Tensors to compute in place of the model's outputs. The rest is dropped.
        override: Inputs with default values that every run will supply.
        tune: Times each layer's tactics on this machine, which takes some seconds.
        optimize: False turns every rewrite off and runs the reference kernels.
        fallback: False refuses to run any node on another device than the one asked for.
        memory_limit: The most of the device's memory to use, in bytes or such as "1.5G".
        progress: Called with a stage such as "tuning", the steps done, and their total.
    """
    if progress is not None and not callable(progress):
        raise ArgumentError(f"`progress` must be a function, not {type(progress).__name__}")
    settings = {
        "device": device,
        "precision": precision,
        "threads": threads,
        "batch": batch,
        "tune": tune,
        "optimize": optimize,
        "fallback": fallback,
        "memory-limit": memory_limit,
    }
    options = tuple(option_text(key, value) for key, value in settings.items() if value is not None)
    options += shape_options(shapes) + keep_options(keep)
    options += name_options("output", outputs) + name_options("override", override)
    return _load_source(Source(model), options, progress)


def clear_cache() -> int:
    """Gives back every engine's cached plans and working memory, and returns the bytes freed.

    The engines stay usable. Memory that a run is using is freed when that run ends.

    >>> freed = ingot.clear_cache()
    """
    return _native.clear_cache()
