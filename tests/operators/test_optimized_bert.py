"""A published BERT that ONNX Runtime's optimiser has rewritten into its own fused operators."""

import numpy as np
import pytest
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions

from catalog import inputs_path
from graphs import assert_close, kernels, load, oracle
from real.catalog import PUBLISHED, obtained


@pytest.mark.parametrize("attention", ["Attention", "MultiHeadAttention"])
def test_optimized_bert(attention):
    path = obtained("minilm", PUBLISHED)
    options = FusionOptions("bert")
    options.use_multi_head_attention = attention == "MultiHeadAttention"
    model = optimizer.optimize_model(str(path), "bert", 12, 384, options, opt_level=0).model
    fused = {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}
    assert fused >= {attention, "SkipLayerNormalization", "BiasGelu", "EmbedLayerNormalization"}

    with np.load(inputs_path(path)) as arrays:
        feeds = dict(arrays)
    source = model.SerializeToString()
    engine = load(source)
    assert_close(engine.run(feeds), oracle(source)(feeds))
    assert kernels(engine.describe()).count("attention") == 6
