"""tests/c/test_allocation.c on kinds of model that its own sample lacks."""

import subprocess

import numpy as np
from file_seeds import integers, model_of

from libingot import BUILD_DIR
from quantized_graphs import QuantizedGraph


def test_each_failed_allocation_in_a_quantized_model_is_an_error(tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_of(integers, lambda: QuantizedGraph(np.int8)))
    command = [BUILD_DIR / "tests/c/test_allocation", tmp_path / "model.onnx"]
    subprocess.run(command, env={}, check=True)
