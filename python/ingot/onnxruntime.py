"""What ordinary ONNX Runtime code uses, so that it can switch by one import.

>>> import ingot.onnxruntime as ort
>>> session = ort.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
>>> name = session.get_inputs()[0].name
>>> (scores,) = session.run(None, {name: np.zeros((1, 3, 224, 224), np.float32)})

Settings that only steer ONNX Runtime's insides are accepted, and have no effect.
"""

import enum
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._engine import Engine, _load_source
from ._errors import ArgumentError, InputNameError, UnsupportedError
from ._log import logger
from ._model_header import read_header
from ._native import version as __version__
from ._source import Model, Source, option_text
from ._tensors import TensorInfo

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

_CPU = "CPUExecutionProvider"
_DEVICES = {"CUDAExecutionProvider": "cuda", "TensorrtExecutionProvider": "cuda", _CPU: "cpu"}
_TYPE_NAMES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}
_TYPE_NAMES |= {"float4_e2m1fn": "float4e2m1"}

_Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """Ingot makes its own rewrites at every level."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """`intra_op_num_threads` and `optimized_model_filepath` take effect."""

    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        """The axis stays variable: Ingot plans for each shape as it comes."""


@dataclass(slots=True, kw_only=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """It has no effect."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. `type` reads "tensor(float)" and the like."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    domain: str = ""
    version: int = 2**63 - 1  # ONNX Runtime's answer for a model that has none.
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""


def _node_arg(info: TensorInfo, axis_names: Sequence[str] = ()) -> NodeArg:
    kind = f"tensor({_TYPE_NAMES.get(info.dtype_name, info.dtype_name.replace('_', ''))})"
    kind = f"seq({kind})" if info.is_sequence else kind
    kind = f"optional({kind})" if info.is_optional else kind
    shape = list(info.shape or ())
    for axis, name in enumerate(axis_names if len(axis_names) == len(shape) else ()):
        if name and not isinstance(shape[axis], int):
            shape[axis] = name
    return NodeArg(info.name, kind, shape)


def _wanted_devices(
    providers: Sequence[_Provider] | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> dict[str, str]:
    """Each provider's device, in order of preference. The CPU always comes in the end."""
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    if provider_options and len(provider_options) != len(listed):
        raise ArgumentError("`provider_options` needs one dict for each of `providers`")
    devices = {}
    for index, provider in enumerate(listed):
        name, options = (provider, {}) if isinstance(provider, str) else provider
        options = provider_options[index] if provider_options else options
        if name not in _DEVICES:
            logger.warning("Ingot has nothing in place of %s, so it is passed over", name)
        elif name == _CPU:
            break
        else:
            devices[name] = f"{_DEVICES[name]}:{options.get('device_id', 0)}"
    return devices | {_CPU: "cpu"}


class InferenceSession:
    """A model, loaded on the first of `providers` that Ingot can stand in for.

    Attributes:
        engine: The ingot.Engine underneath.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(self._options, "intra_op_num_threads"):
            raise ArgumentError(
                f"`sess_options` must be a SessionOptions, not {type(sess_options).__name__}; give "
                "providers as providers=[...]"
            )
        self._source = Source(path_or_bytes)
        self._devices = _wanted_devices(providers, provider_options)
        self.engine = self._load(self._source, self._devices)
        self._header = read_header(self._source.given)
        self._output_axes = dict(enumerate(self._header.pop("output_axes", ())))
        self._output_names = [info.name for info in self.engine.outputs]
        if self._options.optimized_model_filepath:
            self.engine.export(self._options.optimized_model_filepath)

    def _load(self, source: Source, devices: dict[str, str]) -> Engine:
        threads = option_text("threads", self._options.intra_op_num_threads)
        for name, device in devices.items():
            self._providers = list(dict.fromkeys([name, _CPU]))
            if name == _CPU:
                break
            try:
                return _load_source(source, (("device", device), threads))
            except UnsupportedError as error:
                logger.warning("%s is passed over: %s", name, error)
        return _load_source(source, (threads,))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None."""
        outputs = self.engine.run(input_feed)
        try:
            return [outputs[name] for name in output_names or self._output_names]
        except KeyError:
            raise InputNameError(
                f"`output_names` is {output_names!r}, but must be a list from {self._output_names}"
            ) from None

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [
            _node_arg(info, self._output_axes.get(i, ()))
            for i, info in enumerate(self.engine.outputs)
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        names = self.engine.overridable_inputs
        inputs = self.engine._variant(names).inputs if names else ()
        return [_node_arg(info) for info in inputs if info.name in names]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self.engine.metadata), **self._header)

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def set_providers(
        self,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again, unless the devices are the same."""
        devices = _wanted_devices(providers, provider_options)
        if [*devices.items()] != [*self._devices.items()]:
            again = self._source.again()
            source = Source(os.fsdecode(again)) if isinstance(again, bytes) else self._source
            self.engine, self._devices = self._load(source, devices), devices

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """It has no effect."""

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def get_session_options(self) -> SessionOptions:
        return self._options


def get_all_providers() -> list[str]:
    return list(_DEVICES)


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """From 0 (verbose) to 4 (fatal). It sets the level of the logger named "ingot"."""
    logger.setLevel(logging.DEBUG + 10 * level)


def set_default_logger_verbosity(level: int) -> None:
    """It has no effect."""


def disable_telemetry_events() -> None:
    """Ingot sends none."""
