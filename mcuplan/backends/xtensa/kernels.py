"""Xtensa runs the microkernels in C, with tiles for the 14 registers that a function can work in."""

from mcuplan.backends.portable import kernels as portable
from mcuplan.kernels.sizes import Measures, TileSizes

TABLE = portable.TABLE.extended(
    sizes=TileSizes(
        convolution_pixels=(6, 4, 5, 3),
        sum_tiles={"int32": ((2, 2), (1, 4)), "int64": ((1, 2),)},
        winograd_blocks=((2, 2),),
        depthwise_pixels=6,
        dense_channels=6,
        unroll=48,
        loads_signed_bytes=False,
        bytes=Measures(load=5, multiply_add=5, step=3, output=56),
    ),
)
