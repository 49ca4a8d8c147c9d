"""What the tests of CUDA's tactics share: products at odd sizes, and their check."""

from device_checks import check_on_device

TOLERANCES = {"fp32": 5e-6, "tf32": 2e-3, "fp16": 4e-3, "bf16": 3e-2}


def inner(g, *shape):
    """Only inner values are stored in 16 bits."""
    return g.Neg(g.input(*shape))


def check(g, outputs, precision="fp16", **options):
    outputs = [g.Neg(y) for y in outputs]
    return check_on_device(
        g, *outputs, tolerance=TOLERANCES[precision], precision=precision, **options
    )


def products_of(report):
    return [layer for layer in report["layers"] if layer["kernel"] in ("conv", "matmul")]


def windows(g):
    cases = [
        ((2, 16, 9, 7), 72, (3, 3), {}),
        ((1, 8, 8, 9), 8, (3, 2), {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 2, 1, 0]}),
        ((1, 16, 6, 6), 16, (2, 2), {"group": 2, "auto_pad": "SAME_LOWER", "bias": False}),
        ((3, 8, 19), 8, (4,), {"strides": [3]}),
        ((1, 8, 4, 3, 5), 8, (3, 2, 3), {"strides": [1, 2, 1]}),
        ((1, 24, 5, 5), 16, (1, 1), {"strides": [2, 2]}),
    ]
    return [g.conv(inner(g, *x), x[1], filters, k, **more) for x, filters, k, more in cases]


def matrices(g):
    wide = inner(g, 5, 48)
    return [
        g.Add(g.dense(inner(g, 2, 70, 24), 24, 72), g.normal(72)),
        g.Gemm(inner(g, 3, 400), g.normal(40, 400) / 20, g.normal(40), transB=1),
        g.Add(g.dense(g.Slice(wide, [8], [24], [1]), 16, 8), g.Slice(wide, [32], [40], [1])),
        g.conv(inner(g, 2, 16, 3, 5), 16, 24, (1, 1)),
    ]


def misfits(g):
    """Products that no library is offered."""
    return [
        g.conv(inner(g, 1, 6, 7, 5), 6, 9, (3, 3), group=3),
        g.dense(inner(g, 35, 17), 17, 65),
        g.dense(inner(g, 9), 9, 3),
    ]


def endings(g):
    """Results that lie in a Concat, with a residual before or after the activation."""
    x = g.conv(inner(g, 2, 8, 5, 4), 8, 16, (1, 1))
    other = g.conv(x, 16, 8, (1, 1))

    def layer():
        return g.conv(x, 16, 8, (1, 1))

    def silu(y):
        return g.Mul(y, g.Sigmoid(y))

    parts = [
        other,
        g.Relu(g.Add(layer(), other)),
        g.Add(silu(layer()), other),
        g.Add(g.Relu(layer()), other),
        g.Clip(layer(), 0.0, 0.5),
        g.LeakyRelu(layer(), alpha=0.2),
        g.Gelu(layer()),
        g.HardSwish(layer()),
    ]
    return [g.Concat(*parts, axis=1)]
