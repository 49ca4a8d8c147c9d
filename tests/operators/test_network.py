"""Layers of networks beside ONNX Runtime: old opsets, attributes together, and bad input."""

import itertools

import numpy as np
import pytest
from layer_checks import RANDOM, UNSUPPORTED, Layer, ints, reals
from onnx.reference import ReferenceEvaluator

from graphs import assert_close, kernels, load
from libingot import IngotError

LINE, IMAGE, VOLUME = reals(2, 4, 7), reals(2, 4, 5, 6), reals(1, 4, 3, 4, 5)
CHANNELS = [reals(4), reals(4), reals(4), np.abs(reals(4))]
REGIONS = np.float32([[0, 0, 5, 4], [1.3, 0.2, 1.6, 9], [-4, -3, 2.5, 2], [7, 6, 20, 30]])
IMAGES = ints([1, 0, 1, 0])
BOXES = RANDOM.uniform(0, 1, (2, 500, 4)).astype(np.float32)
SCORES = RANDOM.integers(-20, 20, (2, 3, 500)).astype(np.float32)  # With many ties.
POOLED = reals(2, 2, 2, 2)
PLACES = RANDOM.permutation(64)[:16].reshape(POOLED.shape)


def transposed(x, *weights, **options):
    filters = weights[0] * options.get("group", 1)
    return Layer("ConvTranspose", x, reals(4, *weights), reals(filters), **options)


def suppression(limit, *thresholds, boxes=BOXES, scores=SCORES, **options):
    thresholds = [np.float32([x]) for x in thresholds]
    return Layer("NonMaxSuppression", boxes, scores, ints([limit]), *thresholds, **options)


LAYERS = [
    transposed(LINE, 3, 8, strides=[4], pads=[2, 2], opset=7),
    transposed(LINE, 1, 3, group=4, dilations=[2], strides=[3], output_padding=[2], pads=[0, 1]),
    transposed(IMAGE, 3, 3, 2, group=2, strides=[2, 1], pads=[1, 0, 2, 1], opset=11),
    transposed(IMAGE, 2, 3, 4, strides=[2, 3], auto_pad="SAME_UPPER"),
    transposed(IMAGE, 2, 3, 4, strides=[2, 3], auto_pad="SAME_LOWER"),
    transposed(IMAGE, 2, 3, 3, strides=[2, 2], output_shape=[10, 10]),
    transposed(IMAGE, 2, 3, 3, strides=[2, 2], output_shape=[10, 10], auto_pad="SAME_UPPER"),
    transposed(VOLUME, 3, 2, 3, 2, group=2, strides=[2, 1, 2], dilations=[1, 2, 1], opset=22),
    Layer("InstanceNormalization", LINE + 50, *CHANNELS[:2], opset=7, epsilon=0.1),
    Layer("InstanceNormalization", VOLUME, *CHANNELS[:2]),
    Layer("GroupNormalization", IMAGE, *CHANNELS[:2], num_groups=2),
    Layer("GroupNormalization", IMAGE, reals(2), reals(2), num_groups=2, opset=18),
    Layer("BatchNormalization", IMAGE, *np.abs(reals(4, 4, 5, 6)), opset=7, spatial=0),
    Layer("BatchNormalization", LINE, *CHANNELS, outputs=3, training_mode=1, momentum=0.7),
    Layer("RoiAlign", IMAGE, REGIONS, IMAGES, opset=10, output_height=2, output_width=3),
    Layer("RoiAlign", IMAGE, REGIONS, IMAGES, opset=16, output_width=2, spatial_scale=0.7),
    Layer("RoiAlign", IMAGE, REGIONS, IMAGES, mode="max", sampling_ratio=2, output_height=3),
    Layer("RoiAlign", IMAGE, REGIONS[:0], IMAGES[:0]),
    Layer("MaxRoiPool", IMAGE, np.c_[np.float32(IMAGES), REGIONS], pooled_shape=[2, 3]),
    suppression(2**63 - 1, 0.5, opset=10),
    suppression(40, 0.2, 3, center_point_box=1),
    suppression(5),
    suppression(5, 0.5, 100),
    suppression(5, 0.5, boxes=BOXES[:, :0], scores=SCORES[..., :0]),
    Layer("NonMaxSuppression", BOXES, SCORES),
    Layer("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0, opset=7),
    Layer("LRN", IMAGE, size=9, alpha=0.5),
    Layer("LpPool", IMAGE, kernel_shape=[2, 3], p=3, pads=[1, 0, 0, 2], opset=7),
    Layer("LpPool", LINE, kernel_shape=[2], strides=[2], ceil_mode=1, p=1),
    *(Layer("GlobalLpPool", VOLUME, p=p, opset=7) for p in (1, 2, 3)),
    *(Layer("LpNormalization", np.maximum(IMAGE, 0), p=p, axis=1, opset=7) for p in (1, 2)),
    Layer("MeanVarianceNormalization", IMAGE, axes=[1, 3], opset=9),
    Layer("RMSNormalization", IMAGE, reals(5, 6), axis=2, opset=23),
    Layer("SimplifiedLayerNormalization", LINE, reals(7), epsilon=0.1, outputs=2),
    Layer("MaxUnpool", POOLED, PLACES, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 0]),
    Layer("AffineGrid", reals(2, 2, 3), ints([2, 1, 4, 3]), align_corners=1),
    Layer("Col2Im", reals(2, 6, 4), ints([7]), ints([3]), strides=[2], pads=[1, 1]),
    Layer(
        "Col2Im",
        reals(2, 12, 9),
        ints([5, 6]),
        ints([2, 3]),
        dilations=[2, 1],
        strides=[1, 2],
        pads=[0, 1, 0, 0],
    ),
    Layer(
        "DeformConv",
        IMAGE,
        reals(6, 2, 2, 3),
        reals(2, 24, 3, 4, scale=2),
        reals(6),
        reals(2, 12, 3, 4),
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 0, 0],
    ),
    *(
        Layer(
            "GridSample",
            IMAGE,
            reals(2, 6, 7, 2, scale=2),
            mode=mode,
            padding_mode=padding,
            align_corners=corners,
            opset=16,
        )
        for mode, padding, corners in itertools.product(
            ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    ),
    Layer("GridSample", VOLUME, reals(1, 2, 3, 4, 3), padding_mode="reflection"),
]


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_layer(layer, tmp_path):
    layer.check(tmp_path)


def test_grids_far_outside_sample_nothing():
    grid = np.float32([np.nan, 0, np.inf, 0, 0, -1e30]).reshape(1, 1, 3, 2)
    for optimize in (0, 1):
        assert not Layer("GridSample", IMAGE[:1], grid).run(optimize=optimize)["y0"].any()


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "InstanceNormalization"])
def test_an_input_of_unknown_rank(op):
    rest = {"MaxPool": [], "InstanceNormalization": CHANNELS[:2]}.get(op, [reals(4, 4, 3, 3)])
    layer = Layer(op, IMAGE, *rest, **({} if rest else {"kernel_shape": [2, 2]}))
    assert_close(layer.run(1, None), layer.peer())
    assert "reference" not in kernels(load(layer.build(1, None)[0]).describe())


@pytest.mark.parametrize(
    "layer",
    [
        transposed(IMAGE[:0], 3, 2, 2),
        Layer("GroupNormalization", IMAGE[:0], *CHANNELS[:2], num_groups=2),
        Layer("GridSample", IMAGE, reals(2, 0, 3, 2)),
        Layer("LRN", IMAGE[:, :, :0], size=3),
    ],
    ids=repr,
)
def test_empty_tensors_flow_through(layer, tmp_path):
    shapes = {"ConvTranspose": (0, 3, 6, 7), "GridSample": (2, 4, 0, 3)}
    layer.check(tmp_path, {"y0": reals(*shapes.get(layer.op, layer.operands[0].shape))})


def test_same_padding_gives_the_strided_length_even_with_a_short_kernel():
    layer = Layer("ConvTranspose", LINE, reals(4, 1, 1), strides=[3], auto_pad="SAME_UPPER")
    y = layer.run()["y0"]
    np.testing.assert_allclose(y[..., ::3], layer.operands[1][..., 0].T @ LINE, atol=1e-5)
    assert y.shape == (2, 1, 21) and not y[..., 1::3].any() and not y[..., 2::3].any()


def test_lrn_of_even_size_leans_to_later_channels(tmp_path):
    squares = np.pad(IMAGE**2, [(0, 0), (0, 1), (0, 0), (0, 0)])
    wanted = IMAGE / (1 + 0.25 * (squares[:, :-1] + squares[:, 1:])) ** 0.75
    Layer("LRN", IMAGE, size=2, alpha=0.5).check(tmp_path, {"y0": wanted})


def test_sums_of_squares_do_not_overflow_float16():
    x = (IMAGE * 300).astype(np.float16)
    layer = Layer("RMSNormalization", x, np.ones(6, np.float16), opset=23)
    model, feeds = Layer("RMSNormalization", np.float32(x), np.ones(6, "f"), opset=23).build()
    wanted = ReferenceEvaluator(model).run(None, feeds)[0].astype(np.float16)
    assert_close(layer.run(optimize=0), {"y0": wanted}, 1e-3)


def aligned(mode):
    scales = np.float32([1, 1, 1.7, 0.8])
    options = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    return Layer("Resize", IMAGE, None, scales, **options)


UNPOOLING = Layer(
    "MaxUnpool", POOLED, PLACES, ints([2, 2, 5, 5]), kernel_shape=[2, 2], strides=[2, 2]
)


@pytest.mark.parametrize("layer", [aligned("linear"), aligned("cubic"), UNPOOLING], ids=repr)
def test_where_onnx_releases_disagree_only_constants_are_taken(layer):
    for optimize in (0, 1):
        assert_close(layer.run(1, False, optimize=optimize), layer.peer())
    with pytest.raises(IngotError, match="releases disagree") as refusal:
        layer.run(3)
    assert refusal.value.code == UNSUPPORTED


BAD = [
    ("do not fit", Layer("ConvTranspose", IMAGE, reals(3, 2, 2, 2))),
    ("'B' has shape", Layer("ConvTranspose", IMAGE, reals(4, 2, 2, 2), reals(4))),
    ("padding of axis 2 is longer", transposed(LINE, 1, 2, pads=[5, 5])),
    ("'output_shape' has 1 elements", transposed(IMAGE, 1, 2, 2, output_shape=[5])),
    ("'scale' has shape", Layer("InstanceNormalization", IMAGE, reals(1), reals(4))),
    ("3 equal groups", Layer("GroupNormalization", IMAGE, *CHANNELS[:2], num_groups=3)),
    ("'num_groups' is missing", Layer("GroupNormalization", IMAGE, *CHANNELS[:2])),
    ("not in training mode", Layer("BatchNormalization", IMAGE, *CHANNELS, outputs=3)),
    ("names image 2", Layer("RoiAlign", IMAGE, REGIONS, IMAGES + 1)),
    ("samples in each bin", Layer("RoiAlign", IMAGE, REGIONS * np.float32(1e30), IMAGES)),
    ("'batch_indices' has shape", Layer("RoiAlign", IMAGE, REGIONS, IMAGES[:3])),
    ("names image nan", Layer("MaxRoiPool", IMAGE, reals(1, 5) * np.nan, pooled_shape=[1, 1])),
    ("outside 0 to 1", suppression(5, 1.5)),
    ("'boxes' has shape", suppression(5, boxes=BOXES[:, :9])),
    ("index 64 is outside", Layer("MaxUnpool", POOLED, PLACES * 0 + 64, kernel_shape=[3, 3])),
    ("'input' has shape", Layer("Col2Im", reals(2, 6, 4), ints([7]), ints([3]))),
    ("'offset' has shape", Layer("DeformConv", IMAGE, reals(1, 4, 1, 1), reals(2, 2, 5, 5))),
    ("does not fit", Layer("GridSample", IMAGE, reals(2, 3, 3, 3))),
    ("'theta' has shape", Layer("AffineGrid", reals(2, 2, 3), ints([3, 1, 4, 3]))),
    ("'p' cannot be 0", Layer("LpPool", LINE, kernel_shape=[2], p=0)),
]


@pytest.mark.parametrize(("words", "layer"), BAD, ids=[words for words, _ in BAD])
def test_bad_input(words, layer):
    layer.check_refused(words)
