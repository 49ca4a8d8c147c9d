"""Quantises a model with each engine's own tool, all on the same samples."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catalog import inputs_path
from files import atomic_path
from libingot import BUILD_DIR

SAMPLE_COUNT = 16


def samples_for(model: Path) -> list[dict[str, NDArray[Any]]]:
    """The benchmark's inputs, rolled along their last axis."""
    with np.load(inputs_path(model)) as inputs:
        return [
            {name: np.roll(array, 3 * index, -1) for name, array in inputs.items()}
            for index in range(SAMPLE_COUNT)
        ]


def takes_tokens(model: Path) -> bool:
    with np.load(inputs_path(model)) as inputs:
        return all(array.dtype.kind == "i" for array in inputs.values())


def with_ingot(model: Path, target: Path, precision: str, threads: int) -> None:
    command = [BUILD_DIR / "ingot", "build", model, "-o", target, f"--threads={threads}"]
    with tempfile.TemporaryDirectory() as folder:
        if precision == "int8":
            for index, sample in enumerate(samples_for(model)):
                np.savez(Path(folder) / str(index), allow_pickle=False, **sample)
            command += ["--calibrate", folder]
        subprocess.run([*map(str, command), "--precision", precision], check=True)


def with_onnx_runtime(model: Path, target: Path, dynamic: bool) -> None:
    """Unsigned activations and signed weights, which its x86 kernels are fastest on."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        left = samples_for(model)

        def get_next(self) -> dict[str, NDArray[Any]] | None:
            return self.left.pop() if self.left else None

    kinds = quantization.QuantType
    with tempfile.TemporaryDirectory() as folder, atomic_path(target) as scratch:
        source = Path(folder) / model.name
        quantization.quant_pre_process(model, source, skip_symbolic_shape=True)
        weights = {"per_channel": True, "weight_type": kinds.QInt8}
        if dynamic:
            quantization.quantize_dynamic(source, scratch, **weights)
        else:
            quantization.quantize_static(
                source, scratch, Reader(), activation_type=kinds.QUInt8, **weights
            )


def with_nncf(model: Path, target: Path) -> None:
    os.environ["NNCF_CI"] = "1"  # Turns its telemetry off.
    import nncf
    import openvino

    quantized = nncf.quantize(
        openvino.Core().read_model(model),
        nncf.Dataset(samples_for(model)),
        subset_size=SAMPLE_COUNT,
        model_type=nncf.ModelType.TRANSFORMER if takes_tokens(model) else None,
    )
    with atomic_path(target) as scratch:
        openvino.save_model(quantized, scratch, compress_to_fp16=False)
        scratch.with_suffix(".bin").replace(target.with_suffix(".bin"))
