"""The microkernels in C. Every other back end extends this table, with tile sizes for its own registers."""

from mcuplan.backends.portable.convolution import ScalarConvolution
from mcuplan.backends.portable.dense import ScalarDense
from mcuplan.backends.portable.depthwise import ScalarDepthwise
from mcuplan.backends.portable.elementary import ScalarElementary
from mcuplan.backends.portable.elementwise import ScalarAdd, ScalarLookUp, ScalarMultiply
from mcuplan.backends.portable.float_sigmoid import ScalarFloatSigmoid
from mcuplan.backends.portable.pooling import ScalarPooling
from mcuplan.backends.portable.reduction import ScalarReduction
from mcuplan.backends.portable.rescaled import ScalarRescaled
from mcuplan.backends.portable.sums import CTiles
from mcuplan.backends.portable.winograd import ScalarWinograd
from mcuplan.chips.chip import Chip
from mcuplan.kernels.kernel import KernelTable
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures, TileSizes


def _copy_words(count: int, chip: Chip) -> Routine:
    parameters, cycles = ["const int32_t *from", "void *to"], count * chip.prices.of(load=1, store=1, loop=1)
    return Routine.in_c("portable/copying.copy_words", f"copy_{count}_words", parameters, cycles, 12, count=count)


TABLE = KernelTable(
    tiers=(
        (
            *(ScalarConvolution, ScalarWinograd, ScalarDense, CTiles, ScalarDepthwise, ScalarPooling),
            *(ScalarAdd, ScalarMultiply, ScalarRescaled, ScalarLookUp, ScalarElementary, ScalarFloatSigmoid),
            ScalarReduction,
        ),
    ),
    sizes=TileSizes(
        convolution_pixels=(4,),
        sum_tiles={"int32": ((3, 4), (2, 4), (1, 8)), "int64": ((2, 2), (1, 4))},
        depthwise_pixels=3,
        dense_channels=4,
        unroll=4,
        winograd_blocks=((4, 4), (3, 4)),
        bytes=Measures(load=4, multiply_add=6, step=3, output=36),
    ),
    copy_words=_copy_words,
)
