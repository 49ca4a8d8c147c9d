"""ONNX's own node cases: each one made of our operators is answered rightly or refused."""

import importlib
import pkgutil
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as node_cases

from libingot import Engine, IngotError

ROOT = Path(__file__).resolve().parents[1]
UNSUPPORTED = 3

ROWS = re.findall(r"^OP\((\w+)\)", (ROOT / "src/ops/ops.def").read_text(), re.MULTILINE)
ONNX_NAMES = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
OPERATORS = {ONNX_NAMES[row.replace("_", "")] for row in ROWS} | {"Constant"}

TYPE_NAMES = ["FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "BOOL"]
TYPE_NAMES += [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
TYPES = {getattr(TensorProto, name) for name in TYPE_NAMES}

# Cases that are refused although Ingot has their operators and types, by what the message says.
REFUSED = {
    "training mode": [
        "test_batchnorm_epsilon_training_mode",
        "test_batchnorm_example_training_mode",
        "test_training_dropout",
        "test_training_dropout_default",
        "test_training_dropout_default_mask",
        "test_training_dropout_mask",
        "test_training_dropout_zero_ratio",
        "test_training_dropout_zero_ratio_mask",
    ],
}
REASONS = {name: reason for reason, names in REFUSED.items() for name in names}

# Its answer counts the overhang of ceil_mode as padding. ONNX Runtime's, which we take, does not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# These want log(1 + 9e-5) from steps that may each be rounded to float16, which gives 0.
FINER_THAN_FLOAT16 = r"test_logsoftmax_small_log_probability_float16_.*_expanded"


def collect():
    # Importing a module computes its cases. LpPool's take ten seconds, and none is ours.
    skipped = {"lppool"} - {name.lower() for name in OPERATORS}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name not in skipped:
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
    return {
        case.name: case
        for case in node_cases._NodeTestCases
        if all(n.op_type in OPERATORS and not n.domain for n in case.model.graph.node)
    }


def has_our_types(case):
    graph = case.model.graph
    return all(v.type.tensor_type.elem_type in TYPES for v in [*graph.input, *graph.output])


CASES = collect()
ANSWERED = [name for name, case in CASES.items() if has_our_types(case) and name not in REASONS]


def as_array(x):
    return numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x)


def assert_answers(engine, case, inputs, expected):
    for got, want in zip(engine.run(inputs).values(), map(as_array, expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
            continue
        # The expected values carry their own type's rounding, step by step.
        rounding = {"float16": 2**-9, "bfloat16": 2**-6}.get(want.dtype.name, 0)
        np.testing.assert_allclose(
            got.astype(np.float64),
            want.astype(np.float64),
            rtol=max(case.rtol, rounding),
            atol=1e-4 if re.match(FINER_THAN_FLOAT16, case.name) else max(case.atol, 1e-6),
        )


@pytest.mark.parametrize("name", ANSWERED)
def test_case(name, tmp_path):
    case = CASES[name]
    source = case.model.SerializeToString()
    plain, optimized = Engine(source, optimize=0), Engine(source, optimize=1)
    optimized.save(tmp_path / "case.ingot")
    reloaded = Engine(tmp_path / "case.ingot")
    for given, expected in case.data_sets:
        inputs = {v.name: as_array(x) for v, x in zip(case.model.graph.input, given, strict=True)}
        if name == DISPUTED:
            expected = onnxruntime.InferenceSession(source).run(None, inputs)
        for engine in (plain, optimized, reloaded):
            assert_answers(engine, case, inputs, expected)

        # Real models hold their weights and axes as constants, which takes other paths.
        model = onnx.load_from_string(source)
        for constant in list(inputs)[1:]:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(constant), constant))
        del model.graph.input[1:]
        assert_answers(Engine(model.SerializeToString()), case, inputs, expected)


@pytest.mark.parametrize("name", REASONS)
def test_refused_case(name):
    with pytest.raises(IngotError, match=REASONS[name]) as refusal:
        Engine(CASES[name].model.SerializeToString())
    assert refusal.value.code == UNSUPPORTED


def test_other_types_are_refused():
    others = [case for case in CASES.values() if not has_our_types(case)]
    assert others
    for case in others:
        with pytest.raises(IngotError) as refusal:
            Engine(case.model.SerializeToString())
        assert refusal.value.code == UNSUPPORTED, f"{case.name}: {refusal.value}"


def test_every_operator_has_a_case():
    assert {n.op_type for name in ANSWERED for n in CASES[name].model.graph.node} == OPERATORS


def test_the_manual_lists_every_operator():
    lines = (ROOT / "docs/operators.md").read_text().splitlines()
    cells = " ".join(line.split("|")[1] for line in lines if line.startswith("| `"))
    assert sorted(re.findall(r"`(\w+)`", cells)) == sorted(OPERATORS)
