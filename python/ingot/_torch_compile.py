"""torch.compile(model, backend="ingot"), which PyTorch finds through the package's entry point."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from ._convert import convert
from ._engine import Engine
from ._errors import UnsupportedError
from ._log import logger
from ._torch_attention import unfuse_attention
from ._torch_model import Guarded, same_values, write_count

# One graph serves every instance of a class, and each has its own weights.
_MAX_ENGINES = 64
_SAMPLES = 256


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Without this, backward() would quietly leave out the compiled part of a model."""

    @staticmethod
    def forward(context: Any, run: Callable[[], Any], *needing_gradients: torch.Tensor) -> Any:
        return run()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise UnsupportedError('backend="ingot" is for inference; train with another back end')


def _contents(tensor: torch.Tensor) -> int:
    """A digest of a buffer. A parameter is sampled, as reading all costs as much as a run."""
    flat = tensor.detach().reshape(-1)
    if isinstance(tensor, torch.nn.Parameter):
        flat = flat[:: len(flat) // _SAMPLES | 1]
    dense = flat.to("cpu", copy=True, memory_format=torch.contiguous_format)
    return hash(dense.view(torch.uint8).numpy().tobytes())


def _state(value: Any) -> object:
    """Changes whenever a constant does."""
    if not isinstance(value, torch.Tensor):
        return type(value), value
    writes = write_count(value)
    return id(value), value.data_ptr(), _contents(value) if writes is None else writes


def _is_weight(node: Any, example: Any) -> bool:
    return isinstance(example, torch.nn.Parameter) or "_buffers_" in str(node.target)


class _Frozen(Guarded):
    """The graph as a function of its true inputs, returning only tensors."""

    def __init__(self, compiled: "_CompiledGraph", args: Sequence[Any]) -> None:
        super().__init__()
        self.graph, self.places, self.lengths = compiled.graph, compiled.inputs, compiled.lengths
        self.numbers = [None if isinstance(arg, torch.Tensor) else arg for arg in args]
        for place in compiled.constants:
            if isinstance(args[place], torch.Tensor):
                self.register_buffer(f"weight_{place}", args[place].detach())

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args: list[Any] = [
            getattr(self, f"weight_{place}", arg) for place, arg in enumerate(self.numbers)
        ]
        for place, tensor in zip(self.places, inputs, strict=True):
            args[place] = tensor
        for place, (owner, axis) in self.lengths.items():
            args[place] = args[owner].shape[axis]
        return tuple(
            result if isinstance(result, torch.Tensor) else torch.full((), result)
            for result in self.graph(*args)
            if result is not None
        )


class _CompiledGraph:
    """PyTorch passes weights and lengths as arguments. Engines are built at the first call."""

    def __init__(self, graph: Any, examples: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.graph, self._options = graph, options
        nodes = [node for node in graph.graph.nodes if node.op == "placeholder"]
        symbolic = [node.meta["example_value"] for node in nodes]
        self.inputs = [
            place
            for place, (node, example) in enumerate(zip(nodes, examples, strict=True))
            if isinstance(example, torch.Tensor) and not _is_weight(node, example)
        ]
        axes = [
            {axis: str(n) for axis, n in enumerate(symbolic[place].shape) if not str(n).isdigit()}
            for place in self.inputs
        ]
        self._dynamic = [list(named) for named in axes]
        owners = {
            name: (place, axis)
            for place, named in zip(self.inputs, axes, strict=True)
            for axis, name in named.items()
        }
        self.lengths = {
            place: owners[str(value)]
            for place, value in enumerate(symbolic)
            if isinstance(value, torch.SymInt) and str(value) in owners
        }
        self.constants = sorted({*range(len(nodes))} - {*self.inputs, *self.lengths})
        self._engines: OrderedDict[Hashable, tuple[Engine | None, list[Any]]] = OrderedDict()
        self._kinds: list[type] = []

    def _must_stay_in_pytorch(self, args: Sequence[Any]) -> str | None:
        copies = [arg.clone() if isinstance(arg, torch.Tensor) else arg for arg in args]
        pairs = [(a, b) for a, b in zip(args, copies, strict=True) if isinstance(a, torch.Tensor)]
        writes, generator = [write_count(b) for _, b in pairs], torch.get_rng_state()
        self._kinds = [type(result) for result in self.graph(*copies)]
        # This call's write may happen to change no value, and batch norm's is not counted.
        was_written = writes != [write_count(b) for _, b in pairs]
        if was_written or not all(same_values(a, b) for a, b in pairs):
            return "it changes its arguments in place; is the model in eval mode?"
        if not torch.equal(generator, torch.get_rng_state()):
            return "it draws random numbers; is the model in eval mode?"
        if not self.inputs or all(kind is type(None) for kind in self._kinds):
            return "it has no input or no output"
        return None

    def _build(self, args: Sequence[Any]) -> Engine | None:
        with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
            if reason := self._must_stay_in_pytorch(args):
                logger.warning("PyTorch runs one graph of this model itself, as %s", reason)
                return None
            example = tuple(args[place].clone() for place in self.inputs)
            return convert(_Frozen(self, args), example, self._dynamic, **self._options)

    def _engine_for(self, args: Sequence[Any]) -> Engine | None:
        constants = [args[place] for place in self.constants]
        key = tuple(map(_state, constants))
        if (entry := self._engines.get(key)) is None:
            for old, (_, weights) in list(self._engines.items()):
                if tuple(map(_state, weights)) != old:  # They have been changed since.
                    self._engines.pop(old, None)
            # The weights are kept so that no other tensor gets their identity.
            entry = self._engines[key] = self._build(args), constants
            if len(self._engines) > _MAX_ENGINES:
                self._engines.popitem(last=False)
        return entry[0]

    def __call__(self, *args: Any) -> Any:
        engine = self._engine_for(args)
        if engine is None:
            return self.graph(*args)
        inputs = [args[place] for place in self.inputs]

        def run() -> tuple[torch.Tensor, ...]:
            outputs = engine(*(tensor.cpu() for tensor in inputs))
            listed = outputs if isinstance(outputs, tuple) else (outputs,)
            return tuple(tensor.to(inputs[0].device) for tensor in listed)

        needing = [arg for arg in args if getattr(arg, "requires_grad", False)]
        tracked = needing and torch.is_grad_enabled()
        results = iter(_NoGradient.apply(run, *needing) if tracked else run())
        return tuple(
            None
            if kind is type(None)
            else next(results)
            if issubclass(kind, torch.Tensor)
            else next(results).item()
            for kind in self._kinds
        )


def compile_graph(
    graph: Any, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` are those of ingot.convert(), given as torch.compile(..., options={...})."""
    unfuse_attention(graph)
    return _CompiledGraph(graph, example_inputs, options or {}).__call__
