"""Grows a random graph from choices that hypothesis makes, and can therefore shrink.

Every step is continuous and amplifies rounding only mildly, so engines must agree closely."""

from math import prod

import numpy as np
from hypothesis import strategies

from graphs import Graph

LENGTHS = (3, 1, 2, 4, 5, 7, 8, 16, 17, 33)
MOST_ELEMENTS = 20000
WIDEST = 300  # Weights and attention scores grow with the square of such a length.
UNARY = ["Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Gelu", "HardSwish", "LeakyRelu", "Erf", "Elu"]
UNARY += ["HardSigmoid", "Softplus", "Softsign", "Identity"]


class RandomGraph:
    """Each step takes a value and its shape, and gives another pair, or None if it cannot apply."""

    def __init__(self, data):
        self.data, self.depth = data, 0
        self.g = Graph(self.below(1 << 16))
        self.values = []
        for _ in range(self.pick(1, 1, 2)):
            shape = [self.pick(*LENGTHS) for _ in range(self.pick(4, 4, 4, 3, 3, 2, 5, 1))]
            shape[0] = self.pick(1, 2, shape[0])
            while prod(shape) > MOST_ELEMENTS:
                shape[shape.index(max(shape))] = 3
            self.values.append((self.g.input(*shape), tuple(shape)))

    def below(self, limit):
        return self.data.draw(strategies.integers(0, limit - 1))

    def pick(self, *options):
        return options[self.below(len(options))]

    def order(self, count):
        return self.data.draw(strategies.permutations(range(count)))

    def grow(self):
        x, shape = self.pick(*self.values[:-3:-1] * 5, *self.values)
        made = getattr(self, self.pick(*STEPS))(self.g, x, list(shape))
        if made and 0 < len(made[1]) <= 6 and 0 < prod(made[1]) <= MOST_ELEMENTS:
            self.values.append((made[0], tuple(made[1])))

    def partner(self, shape, free_axis=None):
        def fits(other):
            return len(other) == len(shape) and all(
                axis == free_axis or length == shape[axis] for axis, length in enumerate(other)
            )

        return self.pick(*(value for value in self.values if fits(value[1])))

    def narrower(self, shape):
        return [self.pick(1, length) for length in shape][self.below(len(shape) + 1) :]

    def operand(self, shape):
        """A value or a constant that broadcasts to the shape."""

        def fits(other):
            pairs = zip(other[::-1], shape[::-1], strict=False)
            return len(other) <= len(shape) and all(a in (1, b) for a, b in pairs)

        if self.pick(True, False):
            return self.g.constant(self.g.normal(*self.narrower(shape)))
        return self.pick(*(name for name, other in self.values if fits(other)))

    def window(self, lengths):
        """Attributes of a sliding window, and the lengths of its result."""
        kernel = [self.pick(3, 1, 2, 5) for _ in lengths] if self.below(3) else [3] * len(lengths)
        stride, gap = self.pick(1, 1, 2, 3), self.pick(1, 1, 1, 2)
        pads = [self.pick(k // 2, k // 2, 0, k - 1) for k in kernel * 2]
        padded = [n + pads[i] + pads[i + len(lengths)] for i, n in enumerate(lengths)]
        result = [
            max(0, (n - (k - 1) * gap - 1) // stride + 1)
            for n, k in zip(padded, kernel, strict=True)
        ]
        every = {"strides": [stride] * len(kernel), "dilations": [gap] * len(kernel)}
        return kernel, every | {"pads": pads}, result

    def step_conv(self, g, x, s):
        if not 3 <= len(s) <= 5 or s[1] > WIDEST:
            return None
        kernel, attributes, lengths = self.window(s[2:])
        group = self.pick(1, 1, s[1], 2 - s[1] % 2)
        filters = self.pick(s[1], s[1], 3 * group, 20 * group)
        y = g.conv(x, s[1], filters, kernel, group, self.pick(True, False), **attributes)
        return y, [s[0], filters, *lengths]

    def step_conv_transpose(self, g, x, s):
        if not 3 <= len(s) <= 5 or s[1] > WIDEST:
            return None
        rank, group = len(s) - 2, self.pick(1, 1, s[1])
        k, stride, gap, each = (
            self.pick(2, 3, 4, 1),
            self.pick(2, 1, 3),
            self.pick(1, 1, 2),
            self.pick(1, 3, 20),
        )
        pad, extra = self.below(k), self.below(stride)
        weights = g.normal(s[1], each, *[k] * rank) / (s[1] // group * k**rank) ** 0.5
        y = g.ConvTranspose(
            *(x, weights, self.pick("", g.normal(each * group))),
            group=group,
            strides=[stride] * rank,
            dilations=[gap] * rank,
            pads=[pad] * rank + [0] * rank,
            output_padding=[extra] * rank,
        )
        return y, [
            s[0],
            each * group,
            *((n - 1) * stride + (k - 1) * gap + 1 - pad + extra for n in s[2:]),
        ]

    def step_pool(self, g, x, s):
        if not 3 <= len(s) <= 5:
            return None
        if not self.below(4):
            return g.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), x), s[:2] + [1] * len(
                s[2:]
            )
        kernel, attributes, lengths = self.window(s[2:])
        if max(attributes["dilations"]) > 1:
            return None  # A window could hold nothing but padding.
        y = g.node(self.pick("MaxPool", "AveragePool"), x, kernel_shape=kernel, **attributes)
        return y, s[:2] + lengths

    def step_dense(self, g, x, s):
        columns = self.pick(min(s[-1], WIDEST), 1, 18, 70)
        if len(s) == 2 and self.pick(True, False):
            weights = g.normal(columns, s[1]) / s[1] ** 0.5
            return g.Gemm(x, weights, g.normal(columns), transB=1, alpha=0.5), [s[0], columns]
        return g.dense(x, s[-1], columns), [*s[:-1], columns]

    def step_attention(self, g, x, s):
        if len(s) < 2 or s[-2] > WIDEST:
            return None
        swapped = [*range(len(s) - 2), len(s) - 1, len(s) - 2]
        keys = g.Transpose(g.Tanh(self.partner(s)[0]), perm=swapped)
        scores = g.Div(g.MatMul(x, keys), float(s[-1]))
        if self.pick(False, True):
            scores = g.Add(scores, g.normal(*self.narrower([*s[:-1], s[-2]])))
        return g.MatMul(g.Softmax(scores), self.partner(s)[0]), s

    def step_unary(self, g, x, s):
        return g.node(self.pick(*UNARY), x), s

    def step_curve(self, g, x, s):
        return self.pick(
            lambda: g.Mul(x, g.Sigmoid(x)),
            lambda: g.Clip(x, -0.5, 0.75),
            lambda: g.Exp(g.Tanh(x)),
            lambda: g.node(self.pick("Sqrt", "Log", "Reciprocal"), g.Add(g.Abs(x), 1.0)),
            lambda: g.Pow(g.Tanh(x), self.pick(2.0, 3.0)),
            lambda: g.node(self.pick("Sin", "Cos"), g.Tanh(x)),
        )(), s

    def step_arithmetic(self, g, x, s):
        op, other = self.pick("Add", "Add", "Sub", "Mul", "Max", "Min", "Div"), self.operand(s)
        if op == "Div":
            return g.Div(x, g.Add(g.Abs(other), 1.0)), s
        if op == "Mul" and not other.startswith("c"):
            other = g.Tanh(other)
        return g.node(op, *self.pick((x, other), (other, x))), s

    def step_where(self, g, x, s):
        other = self.operand(s)
        if self.pick(True, False):
            return g.Where(g.normal(*self.narrower(s)) > 0, x, other), s
        larger = g.node(self.pick("Greater", "GreaterOrEqual", "Less"), x, other)
        if self.pick(True, False):
            return g.Where(g.Not(larger), x, other), s
        return g.Mul(g.Cast(larger, to=1), g.Sub(x, other)), s

    def step_batch_norm(self, g, x, s):
        if len(s) < 2:
            return None
        scale, shift, mean, root = g.normal(4, s[1])
        return g.BatchNormalization(x, scale, shift, mean, root**2 + 1), s

    def step_normalise(self, g, x, s):
        axis, kind = self.below(len(s)), self.below(4)
        if kind < 2:
            return g.node(["Softmax", "LogSoftmax"][kind], x, axis=axis), s
        if kind == 2 and len(s) > 2:
            return g.InstanceNormalization(x, g.normal(s[1]), g.normal(s[1]), epsilon=0.5), s
        axis = self.pick(len(s) - 1, axis)
        return g.LayerNormalization(x, g.normal(*s[axis:]), axis=axis, epsilon=0.5), s

    def step_reduce(self, g, x, s):
        axes, keep = self.order(len(s))[: self.pick(1, 1, 2)], self.pick(1, 1, 0)
        op = self.pick("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")
        y = g.node(op, x, [axis - self.pick(0, len(s)) for axis in axes], keepdims=keep)
        if op == "ReduceSum":
            y = g.Div(y, float(prod(s[axis] for axis in axes)))
        return y, [1 if a in axes else n for a, n in enumerate(s) if keep or a not in axes]

    def step_concat(self, g, x, s):
        axis = self.pick(min(1, len(s) - 1), self.below(len(s)))
        parts = [self.partner(s, axis) for _ in range(self.pick(1, 2, 0))]
        parts.insert(self.pick(0, len(parts)), (x, tuple(s)))
        s[axis] = sum(shape[axis] for _, shape in parts)
        return g.Concat(*(name for name, _ in parts), axis=axis), s

    def step_split(self, g, x, s):
        axis = self.below(len(s))
        if s[axis] == 1:
            s[axis] = 3
            return g.Expand(x, s), s
        lengths = [s[axis] // 2, s[axis] - s[axis] // 2]
        first, second = g.Split(x, lengths, axis=axis, outputs=2)
        self.values.append((first, (*s[:axis], lengths[0], *s[axis + 1 :])))
        s[axis] = lengths[1]
        return second, s

    def step_slice(self, g, x, s):
        axis, step = self.below(len(s)), self.pick(1, 2, -1, -2)
        start = self.below(s[axis])
        s[axis] = len(range(s[axis])[start::step])
        return g.Slice(x, [start], [step * 99999], [axis], [step]), s

    def step_gather(self, g, x, s):
        axis, shape = self.below(len(s)), self.pick([3], [], [2, 2], [1])
        indices = np.array(g.random.integers(-s[axis], s[axis], shape))
        return g.Gather(x, indices, axis=axis), [*s[:axis], *shape, *s[axis + 1 :]]

    def step_transpose(self, g, x, s):
        order = self.order(len(s))
        return g.Transpose(x, perm=order), [s[axis] for axis in order]

    def step_reshape(self, g, x, s):
        axis, kind = self.below(len(s)), self.below(4)
        if kind == 0:
            return g.Flatten(x, axis=axis), [prod(s[:axis]), prod(s[axis:])]
        if kind == 1:
            if s[axis] == 1:
                return g.Squeeze(x, [axis]), s[:axis] + s[axis + 1 :]
            return g.Unsqueeze(x, [axis]), [*s[:axis], 1, *s[axis:]]
        span = prod(s[axis : axis + 2])
        first = self.pick(*(n for n in range(min(span, 64), 0, -1) if span % n == 0))
        s[axis : axis + 2] = self.pick([span], [first, span // first])
        if kind == 2 or not axis:
            return g.Reshape(x, [self.pick(0, n) for n in s[:axis]] + [-1, *s[axis + 1 :]]), s
        return g.Reshape(x, g.Concat(g.Shape(x, end=axis), s[axis:], axis=0)), s

    def step_reindex(self, g, x, s):
        for _ in range(self.pick(2, 3, 4)):
            if 0 < len(s) <= 6:
                x, s = self.pick(self.step_transpose, self.step_reshape)(g, x, s)
        return x, s

    def step_pad(self, g, x, s):
        mode = self.pick("constant", "constant", "edge", "reflect", "wrap")
        pads = [min(self.pick(0, 0, 1, 2), n - 1 if mode != "constant" else 2) for n in s * 2]
        y = g.Pad(x, pads, *self.pick([], [0.5]) * (mode == "constant"), mode=mode)
        return y, [n + pads[axis] + pads[axis + len(s)] for axis, n in enumerate(s)]

    def step_tile(self, g, x, s):
        repeats = [self.pick(1, 1, 2) for _ in s]
        return g.Tile(x, repeats), [n * times for n, times in zip(s, repeats, strict=True)]

    def step_resize(self, g, x, s):
        if len(s) != 4:
            return None
        if self.pick(True, False):
            return g.Resize(x, "", [1.0, 1, 2, 1]), [*s[:2], 2 * s[2], s[3]]
        s[2:] = self.pick(*LENGTHS[2:]), self.pick(*LENGTHS[2:])
        mapping = self.pick("half_pixel", "align_corners", "asymmetric")
        return g.Resize(x, "", "", s, mode="linear", coordinate_transformation_mode=mapping), s

    def step_top_k(self, g, x, s):
        axis = self.below(len(s))
        s[axis] = 1 + self.below(s[axis])
        return g.TopK(x, [s[axis]], axis=axis, outputs=2)[0], s

    def within_body(self, x, s):
        """Grows values that only a body sees, and gives one with the shape of x."""
        outer, self.values = self.values, [*self.values, (x, tuple(s))]
        self.depth += 1
        for _ in range(self.pick(1, 2, 4)):
            self.grow()
        result = next(name for name, shape in self.values[::-1] if shape == tuple(s))
        self.values, self.depth = outer, self.depth - 1
        return result

    def step_control(self, g, x, s):
        if self.depth == 2:
            return None
        if self.pick(True, False):
            # The inputs are the same in every engine, so all take the same branch.
            condition = g.Greater(g.ReduceMax("x0", keepdims=0), self.pick(-9.0, 9.0))
            return g.branch(condition, *[lambda: self.within_body(x, s)] * 2), s

        def step(iteration, going, carried):
            return going, g.Tanh(self.within_body(g.Reshape(carried, s), s))

        return g.loop(self.pick(2, 1, 0), True, [x], step), s


STEPS = [name for name in vars(RandomGraph) if name.startswith("step_")]
STEPS += ["step_conv", "step_conv", "step_dense", "step_unary", "step_arithmetic", "step_reindex"]
