"""The microkernels of Thumb-2, and the tiles that its registers hold in C."""

from mcuplan.backends.arm.convolution import ThumbConvolution
from mcuplan.backends.arm.copying import copy_words
from mcuplan.backends.arm.winograd import ThumbWinograd
from mcuplan.backends.portable import kernels as portable
from mcuplan.kernels.sizes import Measures, TileSizes

TABLE = portable.TABLE.extended(
    ThumbConvolution,
    ThumbWinograd,
    sizes=TileSizes(
        convolution_pixels=(4, 5, 6, 3),
        sum_tiles={"int32": ((2, 2), (1, 4)), "int64": ((1, 2),)},
        depthwise_pixels=6,
        dense_channels=8,
        unroll=64,
        bytes=Measures(load=4, multiply_add=4.2, step=2.5, output=24),
    ),
    copy_words=copy_words,
)
