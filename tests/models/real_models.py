"""What the tests of real models share."""

import numpy as np
import onnxruntime
import pytest

from catalog import inputs_path
from engines import named_results
from libingot import Engine
from real.catalog import MODELS, PUBLISHED, obtained


def each_export(*names):
    """Parametrizes a test by `name` and `exporter`. Published files need no PyTorch."""
    cases = [
        pytest.param(name, exporter, marks=[] if exporter == PUBLISHED else [pytest.mark.models])
        for name in names
        for exporter in MODELS[name].exporters
    ]
    return pytest.mark.parametrize(("name", "exporter"), cases)


def stored_inputs(name, exporter):
    with np.load(inputs_path(obtained(name, exporter))) as arrays:
        return dict(arrays)


def ingot_run(name, exporter):
    return Engine(obtained(name, exporter)).run


def peer_run(name, exporter):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path = obtained(name, exporter)
    return named_results(onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]))


def ingot_outputs(name, exporter):
    return ingot_run(name, exporter)(stored_inputs(name, exporter))
