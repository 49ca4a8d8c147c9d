"""Attention and ONNX Runtime's fused layers, beside ONNX Runtime."""

import numpy as np
import pytest
from layer_checks import MICROSOFT, RANDOM, UNSUPPORTED, Layer, ints, reals

from graphs import assert_close, kernels, load
from libingot import IngotError

X, SKIP, KEYS, VALUES = reals(2, 5, 32), reals(2, 5, 32), reals(2, 7, 32), reals(2, 7, 24)
MASK = ints([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]], np.int32)
TABLES = [np.cos(reals(12, 8)), np.sin(reals(12, 8))]
POSITIONS = RANDOM.integers(0, 12, (2, 5))
HEADS = reals(2, 4, 5, 16)


def fused(op, *operands, **options):
    return Layer(op, *operands, domain=MICROSOFT, **options)


def projecting(*rest, width=96, **options):
    return fused(
        "Attention", X, reals(32, width, scale=0.2), reals(width), *rest, num_heads=4, **options
    )


def multi_head(*operands, **options):
    return fused("MultiHeadAttention", *operands, num_heads=4, **options)


def grouped(length, past, counts, *rest, packed=False, **options):
    new = [reals(len(counts), length, width) for width in (64, 32, 32)]
    new = [np.concatenate(new, 2), None, None] if packed else new
    cache = [None if past is None else reals(len(counts), 2, past, 16) for _ in range(2)]
    lengths = ints(counts, np.int32) - 1, ints(max(counts), np.int32)
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **options}
    return fused("GroupQueryAttention", *new, *cache, *lengths, *rest, **options)


def embedding(segments, *rest, **options):
    tables = reals(12, 8), reals(12, 8), None if segments is None else reals(2, 8)
    operands = np.int32(POSITIONS), segments, *tables, reals(8), reals(8), *rest
    return fused("EmbedLayerNormalization", *operands, **options)


ATTENDING = [
    Layer("Attention", X, KEYS, VALUES, q_num_heads=4, kv_num_heads=4, opset=23),
    Layer("Attention", HEADS, *reals(2, 2, 2, 5, 16), is_causal=1, scale=0.1, opset=23),
    Layer(
        "Attention",
        HEADS,
        *reals(2, 2, 1, 5, 16),
        reals(2, 4, 5, 8) > -1,
        *reals(2, 2, 1, 3, 16),
        outputs=3,
        opset=24,
    ),
    projecting(),
    projecting(MASK, mask_filter_value=-1.0),
    projecting(ints([3, 5], np.int32), None, reals(1, 4, 5, 5), scale=0.5),
    projecting(ints([4, 5, 1, 2], np.int32)),
    projecting(np.int32(reals(2, 5, 5) > -1), width=88, qkv_hidden_sizes=[32, 32, 24]),
    projecting(None, reals(2, 2, 4, 3, 8), unidirectional=1, outputs=2),
    multi_head(X, KEYS, VALUES, reals(88), ints([7, 2], np.int32)),
    multi_head(X, *reals(2, 2, 4, 7, 8), reals(96)),
    multi_head(
        X,
        SKIP,
        X,
        None,
        None,
        reals(2, 1, 5, 8),
        *reals(2, 2, 4, 3, 8),
        unidirectional=1,
        outputs=3,
    ),
    multi_head(X, SKIP, X, None, MASK, scale=0.3),
    multi_head(X[:, :1], KEYS, VALUES, unidirectional=1),
    grouped(5, None, [5, 5]),
    grouped(5, 0, [5, 5], *TABLES, do_rotary=1, packed=True, local_window_size=2),
    grouped(1, 6, [7, 4], *TABLES, do_rotary=1, rotary_interleaved=1),
    grouped(1, 9, [7, 4], local_window_size=3, scale=0.1),
    grouped(3, 4, [7], *TABLES, POSITIONS[:1, :3], reals(1, 4, 3, 7), do_rotary=1),
]

OTHERS = [
    Layer("Attention", HEADS, *reals(2, 2, 2, 5, 16), softcap=2.0, outputs=[1, 0, 0, 1], opset=23),
    grouped(1, 6, [7, 4], softcap=1.5, smooth_softmax=1),
    grouped(4, None, [4], None, None, None, None, reals(4)),
    Layer("RotaryEmbedding", X, *TABLES, POSITIONS, num_heads=2, interleaved=1, opset=23),
    fused("RotaryEmbedding", X, POSITIONS, *TABLES),
    fused("RotaryEmbedding", HEADS, ints([3]), *TABLES, interleaved=1),
    fused("RotaryEmbedding", X, POSITIONS, *TABLES, num_heads=1, rotary_embedding_dim=16),
    fused("SkipLayerNormalization", X, SKIP, *reals(3, 32), outputs=[1, 0, 0, 1]),
    fused("SkipLayerNormalization", X, SKIP[0], reals(32), epsilon=0.5),
    fused("SkipSimplifiedLayerNormalization", X, SKIP, *reals(2, 32), outputs=[1, 0, 0, 1]),
    embedding(MASK, MASK[:, ::-1].cumprod(1, np.int32), outputs=3),
    embedding(None, None, np.int32(POSITIONS[:1]), outputs=2, epsilon=0.1),
    fused("Gelu", X),
    fused("BiasGelu", X, reals(32)),
    fused("FastGelu", X),
    fused("FastGelu", X, reals(32)),
    fused("QuickGelu", X),
    fused("QuickGelu", X, alpha=1.0),
    fused("FusedMatMul", X, KEYS, transB=1, alpha=0.3),
    fused("FusedMatMul", X, reals(32), transB=1),
    fused(
        "FusedMatMul",
        reals(3, 2, 6, 4),
        reals(5, 2, 6, 3),
        transA=1,
        transB=1,
        transBatchA=1,
        transBatchB=1,
    ),
    fused("FusedConv", HEADS, reals(4, 2, 1, 1), reals(4), HEADS, group=2, activation="Relu"),
    fused("FusedConv", X, reals(3, 5, 2), activation="Clip", activation_params=[-1.0, 0.5]),
    fused("FusedConv", X, reals(3, 5, 2), activation="HardSigmoid", activation_params=[0.1, 0.3]),
    fused(
        "FusedGemm", X[0], KEYS[0], reals(7), transB=1, activation="LeakyRelu", activation_alpha=0.2
    ),
]


@pytest.mark.parametrize("layer", ATTENDING + OTHERS, ids=repr)
def test_layer(layer, tmp_path):
    layer.check(tmp_path)


@pytest.mark.parametrize("layer", ATTENDING, ids=repr)
def test_attention_reaches_the_fused_kernel(layer):
    for lengths in (True, False):
        assert "attention" in kernels(load(layer.build(len(layer.operands), lengths)[0]).describe())


def test_a_padded_prompt_in_a_shared_cache():
    layer = grouped(5, 8, [5, 3], *TABLES, do_rotary=1)
    got, wanted = layer.run(), layer.peer()
    for results in (got, wanted):  # What the padding gives is not specified.
        results["y0"][1, 3:] = results["y1"][1, :, 3:] = results["y2"][1, :, 3:] = 0
    assert_close(got, wanted)


def test_a_scalar_bias_shifts_every_score_alike():
    biased = grouped(3, 4, [7], None, None, None, np.array(0.5, np.float32))
    plain = grouped(3, 4, [7])
    plain.operands = biased.operands[:7]
    assert_close(biased.run(), plain.peer())


def test_a_query_that_sees_no_key_gives_zeroes():
    mask = np.arange(5)[:, None] > np.arange(5)
    for optimize in (0, 1):
        y = Layer("Attention", HEADS, HEADS, HEADS, mask, opset=23).run(optimize=optimize)["y0"]
        assert not y[:, :, 0].any()
        np.testing.assert_allclose(y[:, :, 1], HEADS[:, :, 0], 1e-6)


@pytest.mark.parametrize("cut", [0, 1, 32])
def test_a_causal_convolution_in_two_parts_is_the_whole(cut):
    weights = reals(5, 1, 3)
    whole = Layer("Conv", X, weights, group=5, pads=[2, 0]).peer()["y0"]
    state, parts = None, []
    for x in np.split(X, [cut], 2):
        layer = Layer("CausalConvWithState", x, weights, None, state, outputs=2, opset=27)
        y, state = layer.run(1, False).values()
        parts.append(y)
    assert_close(
        {"y": np.concatenate(parts, 2), "state": state}, {"y": whole, "state": X[..., -2:]}
    )


def test_packed_heads(tmp_path):
    wanted = multi_head(X, SKIP, X).peer()
    packed = np.stack([x.reshape(2, 5, 4, 8) for x in (X, SKIP, X)], 3)
    multi_head(packed).check(tmp_path, wanted)
    multi_head(X, packed[:, :, :, 1:]).check(tmp_path, wanted)


@pytest.mark.parametrize(
    ("words", "layer"),
    [
        ("do_rotary=0", projecting(do_rotary=1)),
        ("one or two elements", projecting(np.zeros(8, np.int32))),
        ("past_sequence_length", multi_head(X, X, X, *[None] * 5, ints(1, np.int32))),
        ("k_scale", grouped(1, 1, [2], *[None] * 5, reals(1))),
        ("activation 'Elu'", fused("FusedGemm", X[0], X[0].T, activation="Elu")),
    ],
)
def test_missing_features_are_refused_by_name(words, layer):
    with pytest.raises(IngotError, match=words) as refusal:
        layer.run()
    assert refusal.value.code == UNSUPPORTED


def test_bad_input():
    Layer("Attention", HEADS, HEADS[:, :3], HEADS[:, :3], opset=23).check_refused("do not fit")
    Layer("Attention", X, X, X, opset=23).check_refused("'q_num_heads' is missing")
    Layer("Attention", HEADS, HEADS, HEADS, reals(5, 6), opset=24).check_refused("'mask' has shape")
    projecting(width=100).check_refused("do not add up")
    uneven = grouped(1, 3, [4])
    uneven.operands = [reals(1, 2, 4, 16) if i == 4 else x for i, x in enumerate(uneven.operands)]
    uneven.check_refused("'past_value' has shape")
    grouped(1, 3, [6]).check_refused("index 5")
    fused("RotaryEmbedding", HEADS, ints([8]), *TABLES).check_refused("index 12")
    fused("RotaryEmbedding", HEADS[..., :12], ints([0]), *TABLES).check_refused(
        "cannot be reshaped"
    )
