"""RISC-V runs the microkernels in C, with tiles for its 32 registers."""

from dataclasses import replace

from mcuplan.backends.portable import kernels as portable

TABLE = replace(
    portable.TABLE,
    sizes=replace(
        portable.TABLE.sizes,
        convolution_pixels=(6, 4, 5, 3),
        convolution_sums=12,
        longest_round=16,
        depthwise_pixels=6,
        dense_channels=8,
        unroll=64,
        loads_ahead=True,
    ),
)
