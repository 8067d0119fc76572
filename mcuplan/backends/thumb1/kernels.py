"""The microkernels of Thumb-1, and the tiles that its eight working registers hold in C."""

from mcuplan.backends.arm.convolution import ThumbConvolution
from mcuplan.backends.arm.copying import copy_words
from mcuplan.backends.portable import kernels as portable
from mcuplan.backends.thumb1.long_sums import Thumb1LongTiles
from mcuplan.backends.thumb1.strips import Thumb1Strips
from mcuplan.backends.thumb1.sums import Thumb1Tiles
from mcuplan.kernels.sizes import Measures, TileSizes

TABLE = portable.TABLE.extended(
    ThumbConvolution,
    Thumb1Strips,
    Thumb1Tiles,
    Thumb1LongTiles,
    sizes=TileSizes(
        convolution_pixels=(4, 5, 3),
        sum_tiles={"int32": ((1, 2),), "int64": ((1, 1),)},
        depthwise_pixels=3,
        dense_channels=4,
        unroll=48,
        loads_signed_bytes=False,
        bytes=Measures(load=6, multiply_add=7.5, step=3, output=62),
    ),
    copy_words=copy_words,
)
