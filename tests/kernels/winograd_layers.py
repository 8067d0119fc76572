"""Convolutions that Winograd's kernel takes."""

import numpy as np

from tests.kernels.layers import Layers

AMPLE = {"flash_limit": "8M", "ram_limit": "1M"}


def paying():
    """One layer for each transform, with enough channels for it to be the fastest kernel."""
    net = Layers(seed=2)
    net.convolution((1, 7, 8, 32), 16, (3, 3))
    net.convolution((1, 1, 32, 64), 32, (1, 3))
    return net


def shapes(net):
    """Each shape comes several times, so that it meets blocks and groups of several sizes, and both transforms."""
    for _ in range(4):
        net.convolution((1, 5, 7, 4), 5, (3, 3))
        net.convolution((1, 8, 6, 8), 4, (3, 3), padding="VALID", per_channel=False)
    net.convolution((1, 2, 2, 12), 1, (3, 3))
    net.convolution((2, 3, 4, 4), 3, (3, 3))
    net.convolution((1, 6, 7, 4), 6, (5, 5))
    net.convolution((1, 9, 8, 4), 2, (7, 6), padding="VALID")
    net.convolution((1, 4, 9, 8), 3, (3, 2), (1, 2))
    net.convolution((1, 5, 9, 4), 3, (3, 3), dilation=(1, 3))
    net.convolution((1, 3, 1, 4), 2, (9, 1))  # The filter is longer than the series.
    for taps in (3, 5, 8):
        net.convolution((1, 1, 18 + taps, 12), 4, (1, taps), padding=net.pick(["SAME", "VALID"]))
    for depth in (36, 100, 148):  # These need a loop over the depth, or slices of it.
        net.convolution((1, 4, 6, depth), 3, (3, 3))
    net.convolution((1, 3, 3, 4), 3, (3, 3), gains=[0.3, 0.7, 1.0, 2.5], weights=(-1, 1))
    net.convolution((1, 3, 3, 4), 3, (3, 3), gains=[2**-9, 2**-26.5], biases=[2**30, -(2**30), 50])


def chain(net):
    """Layers that overlap their inputs, in bands that run both ways."""
    x = net.convolution((1, 21, 7, 8), 8, (3, 3))
    y = net.convolution(net.convolution(x, 8, (3, 3)), 8, (5, 3))
    net.convolution(net.binary("ADD", x, y), 12, (3, 3), padding="VALID")


def extreme_inputs(shape):
    """Whole images of either end of the range, and the stripes and squares that make the differences largest."""
    rows, columns = np.indices(shape)[1:3]
    patterns = [rows * 0, rows * 0 + 1, rows % 2, rows // 2 % 2, (rows + columns) % 2, (rows // 2 + columns // 2) % 2]
    return np.where(patterns, 127, -128).astype(np.int8)
