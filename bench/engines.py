"""Ingot and its peers behind one interface. Each is imported only by the process that runs it."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Run = Callable[[Arrays], Arrays]

INGOT, ONNX_RUNTIME, OPENVINO = "Ingot", "ONNX Runtime", "OpenVINO"
PEERS = (ONNX_RUNTIME, OPENVINO)


@dataclass(frozen=True)
class Setup:
    """One way to run one model."""

    engine: str
    form: str  # "onnx", or a form that the engine prepares from it: see FORMS.
    model: Path  # The ONNX file.
    threads: int
    isa: str | None = None  # A cap on the instruction set: see ISA_CAPS.
    new_tokens: int = 0  # If set, a run generates so many tokens from the inputs, its prompt.

    @property
    def label(self) -> str:
        return f"{self.engine} ({self.form}{', ' + self.isa if self.isa else ''})"

    @property
    def path(self) -> Path:
        """What the engine loads."""
        if self.form == "onnx":
            return self.model
        name = self.model.stem
        if self.form not in QUANTIZED_FORMS:  # Those are the same for any threads and processor.
            name += f".{self.threads}-threads{'.' + self.isa if self.isa else ''}"
        return self.model.parent / "prepared" / f"{name}.{FORMS[self.engine][self.form]}"


# The forms that each engine can prepare ahead, with their files' suffixes.
FORMS = {
    INGOT: {"tuned": "ingot", "bf16": "bf16.ingot", "int8": "int8.ingot"},
    ONNX_RUNTIME: {
        "optimized": "optimized.onnx",
        "mapped": "mapped.onnx",
        "ort": "ort",
        "static": "static.onnx",
        "dynamic": "dynamic.onnx",
    },
    # The last lets OpenVINO take BF16 for what is not quantised, where the processor has it.
    OPENVINO: {"ir": "xml", "cache": "cache", "nncf": "nncf.xml", "nncf-mixed": "nncf.xml"},
}
QUANTIZED_FORMS = ("static", "dynamic", "nncf", "nncf-mixed")
# The environment that holds an engine to an instruction set. ONNX Runtime has no such switch.
ISA_CAPS = {
    INGOT: {isa: {"INGOT_CPU_ISA": isa} for isa in ("avx2", "portable")},
    OPENVINO: {"avx2": {"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"}},
}


@dataclass(frozen=True)
class Session:
    """A loaded model with its inputs and outputs bound, so that a run copies nothing in Python."""

    run: Callable[[], object]
    outputs: Callable[[], list[NDArray[Any]]]
    settings: Callable[[], dict[str, Any]]  # What the engine says that it is doing.


class Runtime(Protocol):
    def prepare(self, setup: Setup) -> None:
        """Makes setup.path from the ONNX file."""

    def load(self, setup: Setup, inputs: Arrays) -> Session: ...


def generation(run: Run, prompt: Arrays, count: int) -> Session:
    """One loop drives every engine, through its ordinary call with arrays in and out."""
    from real.decoding import generate

    last: Arrays = {}
    return Session(
        lambda: last.update(generate(run, prompt, count)), lambda: list(last.values()), dict
    )


class IngotRuntime:
    def __init__(self) -> None:
        import libingot

        libingot.library()
        self.engine_type = libingot.Engine
        self.error_type = libingot.IngotError
        self.library = libingot.BUILD_DIR / "libingot.so"

    def is_current(self, setup: Setup) -> bool:
        newest_source = max(path.stat().st_mtime for path in (self.library, setup.model))
        if not setup.path.exists() or setup.path.stat().st_mtime < newest_source:
            return False
        try:
            report = self.engine_type(setup.path, threads=setup.threads).describe()
        except self.error_type:
            return False
        return bool(report["tuning"] == "tuned")

    def prepare(self, setup: Setup) -> None:
        if self.is_current(setup):
            return
        print(f"Tuning {setup.path.name}", file=sys.stderr, flush=True)
        if setup.form == "tuned":
            self.engine_type(setup.model, tune=1, threads=setup.threads).save(setup.path)
        else:
            import quantizers

            quantizers.with_ingot(setup.model, setup.path, setup.form, setup.threads)

    def load(self, setup: Setup, inputs: Arrays) -> Session:
        engine = self.engine_type(setup.path, threads=setup.threads)
        if setup.new_tokens:
            return generation(engine.run, inputs, setup.new_tokens)
        engine.set_inputs(inputs)

        def settings() -> dict[str, Any]:
            report = engine.describe()
            fallbacks = [layer["name"] for layer in report["layers"] if layer["fallback"]]
            return {**report["device"], "tuning": report["tuning"], "fallbacks": fallbacks}

        return Session(engine.execute, lambda: list(engine.outputs().values()), settings)


def named_results(session: Any) -> Run:
    """Runs a session of ONNX Runtime's."""
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


class OnnxRuntime:
    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        onnxruntime.set_default_logger_severity(3)
        self.ort = onnxruntime

    def options(self, setup: Setup) -> Any:
        options = self.ort.SessionOptions()
        options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = setup.threads
        options.inter_op_num_threads = 1
        return options

    def prepare(self, setup: Setup) -> None:
        if setup.form in QUANTIZED_FORMS:
            import quantizers

            quantizers.with_onnx_runtime(setup.model, setup.path, setup.form == "dynamic")
            return
        options = self.options(setup)
        options.optimized_model_filepath = str(setup.path)
        if setup.form == "mapped":
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, f"{setup.path.name}.data")
        self.ort.InferenceSession(setup.model, options, providers=["CPUExecutionProvider"])

    def load(self, setup: Setup, inputs: Arrays) -> Session:
        options = self.options(setup)
        if setup.form not in ("onnx", *QUANTIZED_FORMS):
            options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if setup.form == "mapped":  # The lean form: weights stay in their file, and no arena.
            options.enable_cpu_mem_arena = False
        session = self.ort.InferenceSession(setup.path, options, providers=["CPUExecutionProvider"])
        if setup.new_tokens:
            return generation(named_results(session), inputs, setup.new_tokens)
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for output in session.get_outputs():  # The first run allocates it, and the rest reuse it.
            binding.bind_output(output.name, "cpu")
        return Session(
            lambda: session.run_with_iobinding(binding),
            binding.copy_outputs_to_cpu,
            lambda: {"version": self.ort.__version__},
        )


class OpenVinoRuntime:
    def __init__(self) -> None:
        os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
        # Leaves out the optional model converter, which holds the telemetry and costs memory.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        self.ov = openvino
        self.core = openvino.Core()
        self.core.get_versions("CPU")  # Opens the plug-in, which belongs with the imports.

    def compile(self, setup: Setup) -> Any:
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": setup.threads,
            # Otherwise it would use one thread where two CPUs share a core.
            "ENABLE_HYPER_THREADING": True,
        }
        if setup.form == "nncf-mixed":
            del config["INFERENCE_PRECISION_HINT"]
        if setup.form == "cache":
            return self.core.compile_model(
                setup.model, "CPU", config | {"CACHE_DIR": str(setup.path)}
            )
        return self.core.compile_model(setup.path, "CPU", config)

    def prepare(self, setup: Setup) -> None:
        if setup.form == "cache":
            self.compile(setup)
        elif setup.form in QUANTIZED_FORMS:
            import quantizers

            quantizers.with_nncf(setup.model, setup.path)
        else:
            model = self.core.read_model(setup.model)
            self.ov.save_model(model, setup.path, compress_to_fp16=False)

    def load(self, setup: Setup, inputs: Arrays) -> Session:
        compiled = self.compile(setup)
        request = compiled.create_infer_request()
        for name, array in inputs.items():
            request.set_tensor(name, self.ov.Tensor(array, shared_memory=True))
        return Session(
            lambda: request.infer(share_inputs=True, share_outputs=True),
            lambda: [tensor.data.copy() for tensor in request.output_tensors],
            lambda: {
                "version": self.ov.__version__.split("-")[0],
                "threads": compiled.get_property("INFERENCE_NUM_THREADS"),
                "precision": compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
                "loaded_from_cache": compiled.get_property("LOADED_FROM_CACHE"),
                "kernels": [
                    layer.get_rt_info()["primitiveType"].astype(str)
                    for layer in compiled.get_runtime_model().get_ordered_ops()
                ],
            },
        )


RUNTIMES: dict[str, Callable[[], Runtime]] = {
    INGOT: IngotRuntime,
    ONNX_RUNTIME: OnnxRuntime,
    OPENVINO: OpenVinoRuntime,
}
