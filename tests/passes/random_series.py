"""Random models of a signal, made of the blocks from which such models are built."""

import math

from tests.kernels.layers import Layers


class SeriesBlocks(Layers):
    axis = 1
    """That of time."""

    def pair(self, along_time, across):
        return (along_time, across) if self.axis == 1 else (across, along_time)

    def rows(self, x):
        return x.shape[self.axis]

    def with_rows(self, x, rows):
        return self.like(x, shape=(*x.shape[: self.axis], rows, *x.shape[self.axis + 1 :]))

    def along_time(self, value, others):
        return [value if axis == self.axis else others for axis in range(4)]

    def padded(self, x, before, after):
        amounts = self.along_time([before, after], [0, 0])
        return self.add("PAD", [x, amounts], self.with_rows(x, before + self.rows(x) + after))

    def cropped(self, x, first, rows):
        return self.add("SLICE", [x, self.along_time(first, 0), self.along_time(rows, -1)], self.with_rows(x, rows))

    def filtered(self, x, taps=None, stride=None, dilation=None, padding=None, channels=None):
        taps, padding = taps or self.pick([1, 2, 3, 5]), padding or self.pick(["SAME", "VALID"])
        stride, dilation = (stride, dilation) if stride else self.pick([(1, 1), (1, 1), (2, 1), (1, 3)])
        across = self.pick([1, 3]) if padding == "SAME" else 1
        window = self.pair(taps, across), self.pair(stride, 1), self.pair(dilation, 1), padding
        if self.pick([True, False]) and channels in (None, x.shape[3]):
            return self.depthwise(x, *window)
        return self.convolution(x, channels or self.pick([4, 6, 8]), *window)

    def pooled(self, x):
        taps, stride = (self.pair(each, 1) for each in self.pick([(2, 2), (3, 1), (5, 2), (4, 1)]))
        x = self.padded(x, 2, 1) if self.pick([True, False, False]) else x
        return self.pool(self.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), x, taps, stride, self.pick(["SAME", "VALID"]))

    def causal(self, x):
        """PyTorch's way is to pad both ends, and to cut off the last rows."""
        dilation, is_cut = self.pick([1, 2, 4]), self.pick([True, False])
        y = self.filtered(self.padded(x, 2 * dilation, 2 * dilation * is_cut), 3, 1, dilation, "VALID", x.shape[3])
        return self.binary("ADD", x, self.cropped(y, 0, self.rows(x)) if is_cut else y)

    def residual(self, x):
        y = self.filtered(x, None, 1, self.pick([1, 2]), None, x.shape[3])
        first = int(self.random.integers(self.rows(x) - self.rows(y) + 1))
        return self.binary("ADD", self.cropped(x, first, self.rows(y)), y)

    def gated(self, x):
        """Two filters side by side, or the halves of one."""
        shared = self.pick([3, 4]), 1, self.pick([1, 3]), self.pick(["SAME", "VALID"])
        if self.pick([True, False]):
            return self.binary("MUL", self.filtered(x, *shared, 4), self.filtered(x, *shared, 4))
        y = self.filtered(x, *shared, 8)
        halves = [self.like(y, shape=(*y.shape[:3], 4)) for _ in range(2)]
        return self.binary("MUL", *self.add("SPLIT", [3, y], halves, num_splits=2))

    def strided(self, x):
        bounds = self.along_time(1, 0), list(x.shape), self.along_time(2, 1)
        return self.add("STRIDED_SLICE", [x, *bounds], self.with_rows(x, self.rows(x) // 2))

    def excited(self, x):
        return self.binary("MUL", x, self.mean(x))

    def mean(self, x):
        return self.add("MEAN", [x, [1, 2]], self.like(x, shape=(1, 1, 1, x.shape[3])), keep_dims=True)

    def maximum(self, x):
        if self.pick([True, False]):
            return self.pool("MAX_POOL_2D", x, x.shape[1:3], (1, 1), "VALID")
        return self.add("REDUCE_MAX", [x, [1, 2]], self.like(x, shape=(1, x.shape[3])))

    def dense(self, x):
        size = math.prod(x.shape)
        return self.fully_connected(self.add("RESHAPE", [x, [1, size]], self.like(x, shape=(1, size))), 5)

    def last_row(self, x):
        return self.cropped(x, self.rows(x) - self.pick([1, 1, 4]), 1)

    def covering(self, x):
        return self.filtered(x, self.rows(x), 1, 1, "VALID")


class RandomSeries(SeriesBlocks):
    """Time is the first long axis, which in a third of the models is the width."""

    def __init__(self, seed):
        super().__init__(seed)
        self.axis, across = self.pick([(1, 1), (1, 3), (2, 1)])
        x = self.source((1, *self.pair(int(self.random.integers(40, 90)), across), self.pick([1, 3, 4])))
        blocks = [*[self.filtered] * 3, self.pooled, self.causal, self.residual, self.gated, self.strided, self.excited]
        for _ in range(self.random.integers(2, 6)):
            x = self.pick(blocks)(x) if self.rows(x) > 16 else x
        self.output(self.pick([self.dense, self.mean, self.maximum, self.last_row, self.covering, lambda x: x])(x))


class FloatSeriesBlocks(SeriesBlocks):
    def tensor(self, shape, type="float32", scale=None, zero_point=0, **settings):
        return super().tensor(shape, "float32" if type == "int8" else type, **settings)

    def _weighted(self, kind, x, weight_shape, axis, shape, options):
        weights, bias = (self.random.normal(0, 0.3, each).astype("float32") for each in (weight_shape, shape[-1]))
        return self.add(kind, [x, weights, bias], self.tensor(shape), **options)
