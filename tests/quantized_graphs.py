"""Builds graphs with QuantizeLinear and DequantizeLinear pairs, whose scales are powers of two."""

import numpy as np
from onnx import TensorProto
from onnxruntime import quantization

from graphs import Graph


class QuantizedGraph(Graph):
    """Activations have type `codes`. Weights are "symmetric", or "unsigned" with zero points."""

    def __init__(self, codes=np.uint8, weights="symmetric"):
        super().__init__(opset=21)
        self.codes, self.weights = codes, weights

    def coding(self, scale, zero):
        return np.float32(scale), self.codes(zero + np.iinfo(self.codes).min)

    def quantize(self, x, scale=2**-5, zero=121):
        return self.QuantizeLinear(x, *self.coding(scale, zero))

    def pair(self, x, scale=2**-5, zero=121):
        return self.DequantizeLinear(self.quantize(x, scale, zero), *self.coding(scale, zero))

    def pair_by_rows(self, x, length):
        """As `--precision int8` quantises a transformer's tokens."""
        low, high = self.Min(self.ReduceMin(x, [-1]), 0.0), self.Max(self.ReduceMax(x, [-1]), 0.0)
        scale = self.Max(self.Div(self.Sub(high, low), 255.0), np.finfo(np.float32).tiny)
        zero = self.Cast(self.Round(self.Div(self.Neg(low), scale)), to=TensorProto.UINT8)
        rows = {"axis": -1, "block_size": length}
        return self.DequantizeLinear(
            self.QuantizeLinear(x, scale, zero, **rows), scale, zero, **rows
        )

    def coded_weights(self, shape, axis):
        filters = shape[axis]
        exponent = np.round(np.log2(74 * (np.prod(shape) / filters) ** 0.5))
        scales = np.float32(2.0 ** -(exponent + self.random.integers(0, 2, filters)))
        codes = self.random.integers(-128, 128, shape)
        if self.weights == "symmetric":
            return self.DequantizeLinear(codes.astype(np.int8), scales, axis=axis)
        zeros = self.random.integers(100, 156, filters).astype(np.uint8)
        return self.DequantizeLinear((codes + 128).astype(np.uint8), scales, zeros, axis=axis)

    def bias(self, count):
        return self.random.integers(-32, 32, count) / 64

    def coded_conv(self, x, channels, filters, kernel=(3, 3), group=1, **attributes):
        attributes.setdefault("pads", [k // 2 for k in kernel] * 2)
        weights = self.coded_weights((filters, channels // group, *kernel), 0)
        return self.Conv(x, weights, self.bias(filters), group=group, **attributes)

    def coded_dense(self, x, depth, columns):
        return self.MatMul(x, self.coded_weights((depth, columns), 1))


class Samples(quantization.CalibrationDataReader):
    """Feeds for ONNX Runtime's quantiser."""

    def __init__(self, feeds):
        self.rest = iter(feeds)

    def get_next(self):
        return next(self.rest, None)
